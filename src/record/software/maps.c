#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/path.h"
#include "image/identity.h"
#include "image/jitdump.h"
#include "record/kernel/census.h"
#include "record/software/program.h"
#include "record/software/session.h"

#define ANONYMOUS_NAME "//anon"
#define DELETED_SUFFIX " (deleted)"

static bool is_deleted(const char *path)
{
    size_t length = strlen(path), suffix_length = strlen(DELETED_SUFFIX);
    return length >= suffix_length && strcmp(path + length - suffix_length, DELETED_SUFFIX) == 0;
}

/* A deleted program or library, as after an upgrade, lives on in the build-id cache. */
static bool is_saved(const struct session *session, int tid, const struct perf_mmap *map)
{
    const struct output_options *output = &session->request->output;
    struct path path;
    struct stat status;
    if (strstr(map->path, ".so"))
        path_format(&path, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, tid, map->start,
                    map->start + map->size);
    else
        path_format(&path, "/proc/%d/exe", tid);
    return output->build_ids && output->build_id_cache && !strstr(map->path, "/memfd:") &&
           stat(path.text, &status) == 0 && status.st_ino == map->inode;
}

/* Whether a decoder will find the bytes that run, and they cannot change without a system call. */
static bool is_stable(const struct session *session, int tid, const struct perf_mmap *map)
{
    if (map->protection != (PROT_READ | PROT_EXEC) || map->flags != MAP_PRIVATE)
        return false;
    return map->inode ? !is_deleted(map->path) || is_saved(session, tid, map)
                      : strcmp(map->path, "[vdso]") == 0;
}

static struct tracer_range range_of(const struct perf_mmap *map, bool is_stable)
{
    uint32_t flags = map->inode ? TRACER_RANGE_FILE : 0;
    /* The kernel emulates calls of the vsyscall page, whose code does not run. */
    if (map->protection & PROT_EXEC && (int64_t)map->start > 0)
        flags |= TRACER_RANGE_EXECUTABLE | TRACER_RANGE_ANNOUNCED;
    return (struct tracer_range){map->start, map->start + map->size,
                                 flags | (is_stable ? TRACER_RANGE_STABLE : 0)};
}

/* A page of a file that was written to has become the process's own, and differs from the file. */
static bool add_by_pages(range_list *ranges, struct tracer_range range, int pagemap)
{
    const uint64_t present = 1ULL << 63, swapped = 1ULL << 62, of_file = 1ULL << 61;
    uint64_t entries[512];
    for (uint64_t page = 0, at = range.start; at < range.end; page++, at += TRACER_PAGE_SIZE) {
        if (page % ARRAY_SIZE(entries) == 0 &&
            pread(pagemap, entries, sizeof(entries),
                  (off_t)(at / TRACER_PAGE_SIZE * sizeof(*entries))) != sizeof(entries))
            memset(entries, 0, sizeof(entries));
        uint64_t entry = entries[page % ARRAY_SIZE(entries)];
        bool is_patched = entry & (present | swapped) && !(entry & of_file);
        uint32_t flags = is_patched ? range.flags & ~(uint32_t)TRACER_RANGE_STABLE : range.flags;
        if (page && vec_last(ranges)->flags == flags)
            vec_last(ranges)->end += TRACER_PAGE_SIZE;
        else if (!vec_push(ranges, (struct tracer_range){at, at + TRACER_PAGE_SIZE, flags}))
            return false;
    }
    return true;
}

static void find_triggers(const struct record_request *request, const struct perf_mmap *map,
                          struct tracer_triggers *triggers)
{
    vec_for_each (point, &request->snapshot.points) {
        if (map->protection & PROT_EXEC && code_range_is_in(point, map->path, map->inode) &&
            point->offset - map->offset < map->size && triggers->count < TRACER_MAX_TRIGGERS)
            triggers->functions[triggers->count++] =
                (struct tracer_trigger){map->start + (point->offset - map->offset), point->size};
    }
}

/* The process may see other files than we do, as in a container. */
static bool has_rseq(int tid, const struct perf_mmap *map)
{
    struct path path;
    return map->protection & PROT_EXEC && map->inode &&
           program_has_rseq(path_format(&path, "/proc/%d/root%s", tid, map->path));
}

static void find_generation(struct perf_mmap *map)
{
    struct file_identity now = map->inode ? file_identity_of(map->path) : (struct file_identity){0};
    map->inode_generation = now.inode == map->inode ? now.generation : 0;
}

static struct error *announce(struct session *session, struct traced_thread *thread,
                              struct perf_mmap map, uint64_t time)
{
    bool is_code = map.protection & PROT_EXEC;
    if (!is_code && !session->settings.announces_data)
        return NULL;
    find_generation(&map);
    TRY(transcript_add_map(&session->transcript, thread, time, map));
    if (!is_code)
        return NULL;
    placed_filters_add_map(&thread->space->filters, session->request, &map);
    return blocks_note_map(&thread->space->blocks, time);
}

/* Parses the next line of a listing, which it leaves as it was, into `line`. */
static bool next_map(const struct text *listing, size_t *position, struct text *line,
                     struct perf_mmap *map)
{
    while (*position < listing->size) {
        const char *start = listing->data + *position;
        size_t length = strcspn(start, "\n");
        *position += length + 1;
        line->size = 0;
        text_add(line, start, length);
        text_string(line);
        if (!line->failed && census_parse_map(line->data, map))
            return true;
    }
    text_deinit(line);
    return false;
}

struct error *maps_read(struct session *session, int tid, struct text *listing,
                        struct injection *injection, enum software_obstacle *obstacle)
{
    struct text line = {0};
    struct perf_mmap map;
    struct path path;
    int pagemap = open(path_format(&path, "/proc/%d/pagemap", tid), O_RDONLY | O_CLOEXEC);
    bool has_memory = true;
    if (!sysfs_read(listing, "/proc/%d/maps", tid))
        *obstacle = OBSTACLE_PTRACE;
    for (size_t position = 0; next_map(listing, &position, &line, &map);) {
        struct tracer_range range = range_of(&map, is_stable(session, tid, &map));
        if (range.flags & TRACER_RANGE_STABLE && map.inode)
            has_memory &= add_by_pages(&injection->ranges, range, pagemap);
        else
            has_memory &= !range.flags || vec_push(&injection->ranges, range);
        find_triggers(session->request, &map, &injection->boot.triggers);
        if (has_rseq(tid, &map))
            *obstacle = OBSTACLE_RSEQ;
    }
    if (pagemap >= 0)
        close(pagemap);
    return has_memory ? NULL : error_no_memory();
}

struct error *maps_foresee_all(struct session *session, int pid)
{
    struct text listing = {0}, line = {0};
    struct perf_mmap map;
    struct error *error = NULL;
    sysfs_read(&listing, "/proc/%d/maps", pid);
    for (size_t position = 0; next_map(&listing, &position, &line, &map);) {
        if (error || !(map.protection & PROT_EXEC) || !map.inode || jitdump_is_named(map.path))
            continue;
        map.pid = map.tid = pid;
        find_generation(&map);
        error = transcript_foresee_map(&session->transcript, map);
    }
    text_deinit(&listing);
    return error;
}

struct error *maps_announce_all(struct session *session, struct traced_thread *thread,
                                struct text *listing, uint64_t time)
{
    struct text line = {0};
    struct perf_mmap map;
    struct error *error = NULL;
    for (size_t position = 0; next_map(listing, &position, &line, &map);)
        error = error ? error : announce(session, thread, map, time);
    return error;
}

/* Where the descriptor cannot be followed, the map stays anonymous, and its code is saved. */
static void describe_file(int tid, int fd, struct path *name, struct perf_mmap *map)
{
    struct path link;
    struct stat status;
    ssize_t length =
        readlink(path_format(&link, "/proc/%d/fd/%d", tid, fd), name->text, sizeof(name->text) - 1);
    if (length <= 0 || stat(link.text, &status) != 0 || !S_ISREG(status.st_mode))
        return;
    name->text[length] = '\0';
    map->path = name->text;
    map->major = major(status.st_dev);
    map->minor = minor(status.st_dev);
    map->inode = status.st_ino;
}

static bool is_open_for_writing(int tid, int fd)
{
    struct path link;
    struct stat status;
    return lstat(path_format(&link, "/proc/%d/fd/%d", tid, fd), &status) == 0 &&
           status.st_mode & S_IWUSR;
}

static struct error *answer(struct session *session, struct traced_thread *thread,
                            const struct perf_mmap *map, uint64_t time, struct tracer_reply *reply)
{
    reply->range = range_of(map, is_stable(session, thread->task.tid, map));
    reply->obstacle = has_rseq(thread->task.tid, map) ? OBSTACLE_RSEQ : OBSTACLE_NONE;
    find_triggers(session->request, map, &reply->triggers);
    return announce(session, thread, *map, time);
}

struct error *maps_add(struct session *session, struct traced_thread *thread,
                       const struct tracer_message *message, struct tracer_reply *reply)
{
    const struct tracer_map *told = &message->map;
    struct path name;
    struct perf_mmap map = {
        .start = told->start,
        .size = told->size,
        .offset = told->offset,
        .path = ANONYMOUS_NAME,
        .protection = told->protection & (PROT_READ | PROT_WRITE | PROT_EXEC),
        .flags = told->is_shared ? MAP_SHARED : MAP_PRIVATE,
    };
    if (told->fd >= 0)
        describe_file(thread->task.tid, told->fd, &name, &map);
    TRY(answer(session, thread, &map, message->time, reply));
    if (told->fd >= 0 && is_open_for_writing(thread->task.tid, told->fd))
        reply->range.flags &= ~(uint32_t)TRACER_RANGE_STABLE;
    return NULL;
}

struct error *maps_find(struct session *session, struct traced_thread *thread,
                        const struct tracer_message *message, struct tracer_reply *reply)
{
    struct text listing = {0}, line = {0};
    struct perf_mmap map;
    struct error *error = NULL;
    sysfs_read(&listing, "/proc/%d/maps", thread->task.tid);
    for (size_t position = 0; next_map(&listing, &position, &line, &map);) {
        if (message->address - map.start < map.size &&
            range_of(&map, false).flags & TRACER_RANGE_EXECUTABLE)
            error = answer(session, thread, &map, message->time, reply);
    }
    reply->range.flags &= ~(uint32_t)TRACER_RANGE_STABLE; /* it may have been written before */
    text_deinit(&listing);
    return error;
}
