#include "perfdata/file.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/order.h"
#include "perfdata/input.h"
#include "perfdata/reader.h"

/* Takes over the bytes of the file that `reader->name` names. */
static struct error *read_source(struct reader *reader, struct mapped_file input, bool has_header)
{
    if (!vec_push(&reader->sources, (struct reader_source){reader->name, input, 0})) {
        mapped_file_deinit(&input);
        return error_no_memory();
    }
    struct cursor records = cursor_over(input.data, input.size);
    reader->ending = (struct perf_damage){.what = has_header ? NULL : CUT_SHORT};
    reader->is_cut = false;
    if (has_header)
        TRY(reader_parse_header(reader, &input, &records));
    TRY(reader_scan(reader, &input, records));
    vec_last(&reader->sources)->record_end = reader->records.count;
    return NULL;
}

/* The path of a file in the recording's directory. NULL if memory ran out. */
static const char *member_path(struct reader *reader, const char *member)
{
    size_t size = strlen(reader->file.directory) + strlen("/") + strlen(member) + 1;
    char *path = arena_alloc(&reader->arena, size);
    if (path)
        snprintf(path, size, "%s/%s", reader->file.directory, member);
    return path;
}

/* `perf record --threads` leaves bare records in data.0, data.1 and so on. */
static struct error *read_thread_files(struct reader *reader)
{
    for (unsigned number = 0;; number++) {
        char member[32];
        snprintf(member, sizeof(member), "data.%u", number);
        const char *path = member_path(reader, member);
        if (!path)
            return error_no_memory();
        if (access(path, F_OK) != 0)
            return NULL;

        struct mapped_file input;
        TRY(mapped_file_init(path, &input));
        reader->name = path;
        TRY(read_source(reader, input, false));
        reader->name = reader->sources.items[0].name;
    }
}

static struct error *read_main_file(struct reader *reader, int fd, const char *path)
{
    struct mapped_file input;
    TRY(fd < 0 ? perf_input_map(path, reader->name, &input)
               : perf_input_map_on(fd, reader->name, &input));
    return read_source(reader, input, true);
}

static struct error *read_directory(struct reader *reader)
{
    reader->file.directory = reader->file.path;
    const char *path = member_path(reader, "data");
    if (!path)
        return error_no_memory();
    if (access(reader->file.directory, X_OK) == 0 && access(path, F_OK) != 0)
        return error_create("%s is a directory with no recording in it", reader->name);
    reader->name = path;
    TRY(read_main_file(reader, -1, path));
    return read_thread_files(reader);
}

/* With a descriptor, `path` is only a name. */
static struct error *read_recording(struct reader *reader, int fd, const char *path)
{
    struct perf_file *file = &reader->file;
    file->path = arena_strndup(&reader->arena, path, SIZE_MAX);
    if (!file->path)
        return error_no_memory();

    struct stat status;
    bool is_stdin = strcmp(path, "-") == 0;
    reader->name = is_stdin ? "standard input" : file->path;
    if (fd < 0 && !is_stdin && stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        TRY(read_directory(reader));
    else
        TRY(read_main_file(reader, fd, path));
    if (reader->events.count == 0)
        return error_create("%s is damaged or cut short: it describes no events", reader->name);

    TRY(reader_parse_features(reader));
    TRY(reader_complete_events(reader));
    return reader_divide_trace(reader);
}

static void report_unknown(const struct reader *reader, const struct notes *notes)
{
    if (reader->unknown_records || reader->unknown_features) {
        notes_add(notes,
                  "%s: skipping what this version does not know (records: %zu, features: %zu)",
                  reader->name, reader->unknown_records, reader->unknown_features);
    }
}

struct error *perf_file_open_on(int fd, const char *name, const struct notes *notes,
                                struct perf_file **file)
{
    *file = NULL;
    struct reader *reader = calloc(1, sizeof(*reader));
    if (!reader)
        return error_no_memory();

    struct error *error = read_recording(reader, fd, name);
    if (!error)
        error = reader_report_damage(reader, notes);
    if (error) {
        perf_file_destroy(&reader->file);
        return error;
    }
    report_unknown(reader, notes);
    *file = &reader->file;
    return NULL;
}

struct error *perf_file_open(const char *path, const struct notes *notes, struct perf_file **file)
{
    return perf_file_open_on(-1, path, notes, file);
}

void perf_file_destroy(struct perf_file *file)
{
    struct reader *reader = (struct reader *)file;
    if (!reader)
        return;
    vec_for_each (source, &reader->sources)
        mapped_file_deinit(&source->bytes);
    vec_deinit(&reader->sources);
    vec_deinit(&reader->damage);
    vec_deinit(&reader->pieces);
    vec_deinit(&reader->events);
    vec_deinit(&reader->records);
    vec_deinit(&reader->build_ids);
    map_deinit(&reader->ids);
    arena_deinit(&reader->arena);
    free(reader);
}

const struct perf_id *perf_file_find_id(const struct perf_file *file, uint64_t id)
{
    return map_get(&((const struct reader *)file)->ids, id);
}

struct perf_group perf_file_group_at(const struct perf_file *file, size_t event)
{
    const struct perf_group *groups = file->features.groups;
    size_t count = file->features.group_count;
    size_t found = PARTITION_POINT(i, count, groups[i].leader < event);
    bool leads = found < count && groups[found].leader == event;
    return leads ? groups[found] : (struct perf_group){NULL, (uint32_t)event, 1};
}

/* Only a mapped file can be read again; what was decompressed or swapped would be lost. */
void perf_file_release(const struct perf_file *file, const uint8_t *data, size_t size)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    vec_for_each (source, &((const struct reader *)file)->sources) {
        const struct mapped_file *mapping = &source->bytes;
        size_t offset = (uintptr_t)data - (uintptr_t)mapping->data;
        if (offset >= mapping->size)
            continue;
        size_t start = ROUND_UP(offset, page);
        size_t end = (offset + MIN(size, mapping->size - offset)) / page * page;
        if (start < end)
            madvise((void *)(mapping->data + start), end - start, MADV_DONTNEED);
    }
}

const struct perf_record *perf_file_find_record(const struct perf_file *file, uint32_t type)
{
    for (size_t i = 0; i < file->record_count; i++) {
        if (file->records[i].type == type)
            return &file->records[i];
    }
    return NULL;
}
