#include "record/kernel/census.h"

#include <stdio.h>
#include <sys/mman.h>

#include "base/file.h"
#include "base/map.h"
#include "base/order.h"
#include "base/path.h"
#include "image/kernel_image.h"

/* Appends the names in a folder of /proc that are numbers. */
static struct error *list_numbers(const char *path, int_list *numbers)
{
    struct arena arena = {0};
    name_list names = {0};
    bool ok = true;
    sysfs_list(&arena, &names, "%s", path);
    vec_for_each (name, &names) {
        uint64_t number;
        if (parse_u64(*name, &number))
            ok = ok && vec_push(numbers, (int)number);
    }
    vec_deinit(&names);
    arena_deinit(&arena);
    return ok ? NULL : error_no_memory();
}

struct error *census_threads(int pid, int_list *threads)
{
    struct path path;
    return list_numbers(path_format(&path, "/proc/%d/task", pid), threads);
}

/* Reads a number, and steps over the character after it. */
static uint64_t take_number(char **text, int base)
{
    uint64_t number = strtoull(*text, text, base);
    *text += **text != '\0';
    return number;
}

/* A line is "START-END rwxp OFFSET MAJOR:MINOR INODE   PATH". */
bool census_parse_map(char *line, struct perf_mmap *map)
{
    *map = (struct perf_mmap){.misc = PERF_RECORD_MISC_USER, .start = take_number(&line, 16)};
    map->size = take_number(&line, 16) - map->start;
    if (strlen(line) < strlen("rwxp "))
        return false;
    map->protection = (line[0] == 'r' ? PROT_READ : 0) | (line[1] == 'w' ? PROT_WRITE : 0) |
                      (line[2] == 'x' ? PROT_EXEC : 0);
    map->flags = line[3] == 's' ? MAP_SHARED : MAP_PRIVATE;
    map->misc |= line[2] == 'x' ? 0 : PERF_RECORD_MISC_MMAP_DATA;
    line += strlen("rwxp ");
    map->offset = take_number(&line, 16);
    map->major = (uint32_t)take_number(&line, 16);
    map->minor = (uint32_t)take_number(&line, 16);
    map->inode = take_number(&line, 10);
    line += strspn(line, " ");
    map->path = *line ? line : "//anon";
    return true;
}

uint64_t census_filter_floor(int tid, const struct code_range *code)
{
    struct text maps = {0};
    uint64_t floor = code->offset;
    size_t position = 0;
    sysfs_read(&maps, "/proc/%d/maps", tid);
    for (char *line; (line = lines_next(&maps, &position));) {
        struct perf_mmap map;
        /* The kernel counts the offset just after a mapping as a part of it. */
        if (!census_parse_map(line, &map) || strcmp(map.path, code->path) != 0 ||
            floor > map.offset + map.size)
            continue;
        if (map.protection & PROT_EXEC)
            break;
        floor = map.offset + map.size + 1;
    }
    text_deinit(&maps);
    return floor;
}

uint64_t census_find_code(int tid, const struct code_range *code)
{
    struct text maps = {0};
    uint64_t address = 0;
    size_t position = 0;
    sysfs_read(&maps, "/proc/%d/maps", tid);
    for (char *line; !address && (line = lines_next(&maps, &position));) {
        struct perf_mmap map;
        if (census_parse_map(line, &map) && (map.protection & PROT_EXEC) &&
            code_range_is_in(code, map.path, map.inode) && code->offset - map.offset < map.size)
            address = map.start + (code->offset - map.offset);
    }
    text_deinit(&maps);
    return address;
}

/* Time 0 and id 0, as in perf. */
static struct perf_sample origin_of(const struct perf_event *first, int pid, int tid)
{
    return (struct perf_sample){.event = first, .pid = pid, .tid = tid};
}

void census_name(int pid, int tid, const struct perf_event *first, struct text *records)
{
    struct arena arena = {0};
    struct perf_sample origin = origin_of(first, pid, tid);
    const char *name = sysfs_string(&arena, "/proc/%d/task/%d/comm", pid, tid);
    if (name && tid != pid)
        build_fork(records, &origin, &(struct perf_task){pid, pid, tid, pid});
    if (name)
        build_comm(records, &origin, name, false);
    arena_deinit(&arena);
}

static void add_maps(int pid, int tid, const struct perf_event *first, bool with_data_maps,
                     struct text *records)
{
    struct text maps = {0};
    struct perf_sample origin = origin_of(first, pid, pid);
    size_t position = 0;
    sysfs_read(&maps, "/proc/%d/task/%d/maps", pid, tid);
    for (char *line; (line = lines_next(&maps, &position));) {
        struct perf_mmap map;
        if (!census_parse_map(line, &map) || !(with_data_maps || (map.protection & PROT_EXEC)))
            continue;
        map.pid = map.tid = pid;
        build_mmap2(records, &origin, &map);
    }
    text_deinit(&maps);
}

int census_process_of(int tid)
{
    struct arena arena = {0};
    const char *status = sysfs_string(&arena, "/proc/%d/status", tid);
    const char *field = status ? strstr(status, "\nTgid:") : NULL;
    int pid = field ? (int)strtol(field + strlen("\nTgid:"), NULL, 10) : 0;
    arena_deinit(&arena);
    return pid;
}

static struct error *add_threads(const int_list *threads, const struct perf_event *first,
                                 bool with_data_maps, struct text *records)
{
    struct map seen = {0};
    bool ok = true;
    vec_for_each (tid, threads) {
        int pid = census_process_of(*tid);
        if (pid && !map_get(&seen, (uint64_t)pid)) {
            ok = ok && map_put(&seen, (uint64_t)pid, &seen);
            census_name(pid, pid, first, records);
            add_maps(pid, *tid, first, with_data_maps, records);
        }
        if (pid && *tid != pid)
            census_name(pid, *tid, first, records);
    }
    map_deinit(&seen);
    return ok ? NULL : error_no_memory();
}

struct error *census_tasks(const int_list *threads, const struct perf_event *first,
                           bool with_data_maps, struct text *records)
{
    if (threads->count)
        return add_threads(threads, first, with_data_maps, records);

    int_list processes = {0};
    int_list all = {0};
    struct error *error = list_numbers("/proc", &processes);
    vec_for_each (pid, &processes)
        error = error ? error : census_threads(*pid, &all);
    if (!error)
        error = add_threads(&all, first, with_data_maps, records);
    vec_deinit(&processes);
    vec_deinit(&all);
    return error;
}

/* The kernel formats this file slowly, so it is read only as far as the end of the text. */
static bool find_kernel_text(uint64_t *start, uint64_t *end)
{
    FILE *file = fopen("/proc/kallsyms", "re");
    *start = *end = 0;
    if (!file)
        return false;
    struct kallsyms_line line;
    for (char text[1024]; !*end && fgets(text, sizeof(text), file);) {
        if (!kallsyms_parse_line(text, &line))
            continue;
        if (strcmp(line.name, "_text\n") == 0)
            *start = line.address;
        else if (strcmp(line.name, "_etext\n") == 0)
            *end = line.address;
    }
    fclose(file);
    return *start && *end > *start;
}

/* A line is "NAME SIZE USES USERS STATE ADDRESS", and perhaps more. */
struct module_range {
    const char *line; /* It starts with the name. */
    uint64_t start;
    uint64_t size;
};

static int compare_modules(const void *first, const void *second)
{
    const struct module_range *a = first, *b = second;
    return COMPARE(a->start, b->start);
}

/* Since Linux 6.4 a module's size includes data that lies elsewhere, so it is cut at the next. */
static void add_modules(const struct perf_sample *origin, struct perf_mmap map,
                        struct text *records)
{
    struct text listing = {0};
    VEC(struct module_range) modules = {0};
    size_t position = 0;
    sysfs_read(&listing, "/proc/modules");
    for (char *line; (line = lines_next(&listing, &position));) {
        const char *address = strstr(line, " 0x");
        struct module_range module = {line, address ? strtoull(address, NULL, 16) : 0,
                                      strtoull(line + strcspn(line, " "), NULL, 10)};
        records->failed |= module.start && !vec_push(&modules, module);
    }
    vec_sort(&modules, compare_modules);
    vec_for_each (module, &modules) {
        struct path name;
        map.path = path_format(&name, "[%.*s]", (int)strcspn(module->line, " "), module->line);
        map.start = module->start;
        map.size = module == vec_last(&modules) ? module->size
                                                : MIN(module->size, module[1].start - map.start);
        build_mmap(records, origin, &map);
    }
    vec_deinit(&modules);
    text_deinit(&listing);
}

bool census_kernel(const struct perf_event *first, struct text *records)
{
    struct perf_sample origin = origin_of(first, 0, 0);
    struct perf_mmap map = {.misc = PERF_RECORD_MISC_KERNEL, .pid = -1};
    uint64_t start;
    uint64_t end;
    if (!find_kernel_text(&start, &end))
        return false;

    /* The name ends with a symbol, and the offset is its address: that tells the relocation. */
    struct perf_mmap kernel = map;
    kernel.path = KERNEL_NAME "_text";
    kernel.start = kernel.offset = start;
    kernel.size = end - start;
    build_mmap(records, &origin, &kernel);
    add_modules(&origin, map, records);
    return true;
}
