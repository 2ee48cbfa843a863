#include "record/binaries.h"

#include <assert.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/monotonic.h"
#include "base/pool.h"
#include "image/catalog.h"
#include "image/kernel_image.h"
#include "machine/sideband.h"
#include "machine/tasks.h"
#include "record/proc_status.h"

enum {
    MAX_OPEN_FILES = 256,
    /* A file is copied, since a mapping faults if the file is truncated, unless it is this large.
     */
    MAX_COPIED_SIZE = 256 << 20,
    CLOCK_SLACK_NS = 1000000,
    FILE_CLOCK_SLACK_NS = 20000000, /* Files are dated by a coarse clock. */
    STAT_FIELDS_BEFORE_START = 20,  /* in /proc/PID/stat, after the name */
};

struct recorded_file {
    struct task task; /* reads and caches it; first, so that it leads back here */
    enum {
        KIND_UNREAD, /* it could not be opened, or is not ELF */
        KIND_ELF,
        KIND_VDSO,
        KIND_KERNEL,
        KIND_PERF_MAP,
    } kind;
    struct perf_file_version version;
    struct file_identity identity; /* from its MMAP record */
    struct stat status;            /* from when it was opened; all zeros if it never was */
    struct recorded_file *earlier; /* the version before this one */
    bool follows_elf;              /* one of the earlier versions is an ELF file */
    bool is_dated;                 /* `valid_from` is set */
    int fd;                        /* holds the file until the task has read it; or -1 */
    const char *cache;             /* NULL if there is none to save it in */
    int map_folder;  /* the /tmp of a process in a container, which outlives it; or -1 */
    int32_t own_pid; /* the number that the process has there */
    struct error *cache_error;
    atomic_bool is_done; /* Until then, the task owns `fd`, `cache_error` and the hashes. */
};

struct binaries {
    const struct record_request *request;
    struct path cache;
    int64_t start_ns; /* of the recording, on the real-time clock */
    /* A time of the kernel's records, and a real time that is no earlier than that moment. */
    uint64_t record_time;
    int64_t record_time_seen_ns;

    VEC(struct recorded_file *) files;
    struct map latest; /* the last version of each path, by the path's hash */
    struct arena arena;
    struct pool *pool; /* NULL until there is a task for it */
    size_t ids_written;
    size_t versions_written;
    bool has_cache_failed;
};

struct error *binaries_create(const struct record_request *request, struct binaries **binaries)
{
    struct binaries *created = *binaries = calloc(1, sizeof(*created));
    if (!created)
        return error_no_memory();
    created->request = request;
    created->start_ns = clock_ns(CLOCK_REALTIME);
    if (request->output.cache_folder)
        path_format(&created->cache, "%s", request->output.cache_folder);
    else
        search_default_cache(&created->cache);
    return NULL;
}

static bool is_same_inode(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool has_same_date(const struct stat *a, const struct stat *b)
{
    return a->st_size == b->st_size && timespec_ns(a->st_mtim) == timespec_ns(b->st_mtim);
}

static const char *descriptor_path(int fd, struct path *path)
{
    return path_format(path, "/proc/self/fd/%d", fd);
}

static struct error *read_binary(const struct recorded_file *file, struct binary *binary)
{
    struct path path;
    size_t size = (size_t)file->status.st_size;
    uint8_t *copy = size <= MAX_COPIED_SIZE ? malloc(size) : NULL;
    if (!copy)
        return binary_open(descriptor_path(file->fd, &path), &(struct build_id){0}, binary);
    struct error *error = read_all(file->fd, copy, size, file->version.path, &size);
    binary_init((struct code_bytes){copy, size}, binary);
    binary->copy = copy;
    return error;
}

/* Leaves the version without contents if the file has changed since it was first opened. */
static struct error *hash_and_cache(struct recorded_file *file)
{
    if (file->fd < 0)
        error_destroy(open_regular_file(file->version.path, &file->fd));
    if (file->fd < 0)
        return NULL;
    struct binary binary = {0};
    struct error *error = read_binary(file, &binary);
    struct stat status;
    if (!error && binary.elf && fstat(file->fd, &status) == 0 &&
        is_same_inode(&status, &file->status) && has_same_date(&status, &file->status)) {
        file->version.contents = binary_contents_id(&binary);
        file->version.fingerprint = binary_fingerprint(&binary);
        error = file->cache ? cache_save_binary(file->cache, &file->version, &binary) : NULL;
    }
    binary_close(&binary);
    close(file->fd);
    return error;
}

static void run_task(struct task *task, unsigned worker)
{
    (void)worker;
    struct recorded_file *file = (struct recorded_file *)task;
    const struct build_id *id = &file->version.build_id;
    if (file->kind == KIND_ELF)
        file->cache_error = hash_and_cache(file);
    else if (file->kind == KIND_VDSO && file->cache && id->size)
        file->cache_error = cache_save_vdso(file->cache, id);
    else if (file->kind == KIND_KERNEL && file->cache && id->size)
        file->cache_error = cache_save_kallsyms(file->cache, id);
    file->is_done = true;
}

/* The kernel's rings overflow while a file is read, so there a thread does it. A tracer waits. */
static struct error *start_task(struct binaries *binaries, struct recorded_file *file)
{
    file->task.run = run_task;
    if (binaries->request->source != RECORD_SOURCE_KERNEL) {
        run_task(&file->task, 0);
        return NULL;
    }
    if (file->fd >= 0 && binaries->files.count - binaries->versions_written > MAX_OPEN_FILES) {
        close(file->fd);
        file->fd = -1;
    }
    if (!binaries->pool)
        TRY(pool_create(2, &binaries->pool));
    pool_submit(binaries->pool, &file->task);
    return NULL;
}

/*
 * Opens the file that a record maps, or returns -1. Its path may lead to another file by now, or be
 * of another mount namespace, but a process that still runs has links to the right one.
 */
static int open_mapped_file(const struct mmap_record *map)
{
    struct path places[4];
    path_format(&places[0], "%s", map->path);
    path_format(&places[1], "/proc/%d/root%s", map->pid, map->path);
    path_format(&places[2], "/proc/%d/exe", map->pid);
    path_format(&places[3], "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, map->pid, map->start,
                map->end);
    size_t found = 0;
    while (found < ARRAY_SIZE(places) && !file_has_identity(places[found].text, &map->identity))
        found++;
    if (found == ARRAY_SIZE(places)) {
        /* Some file systems show stat() other numbers than the record has. */
        struct file_identity actual = file_identity_of(map->path);
        if (file_identities_conflict(&actual, &map->identity))
            return -1;
        found = 0;
    }
    int fd;
    error_destroy(open_regular_file(places[found].text, &fd));
    return fd;
}

static void open_elf_file(const struct mmap_record *map, struct recorded_file *file)
{
    int fd = open_mapped_file(map);
    if (fd < 0)
        return;
    struct path path;
    struct binary binary = {0};
    if (fstat(fd, &file->status) == 0)
        error_destroy(binary_open(descriptor_path(fd, &path), &(struct build_id){0}, &binary));
    if (binary.elf) {
        file->kind = KIND_ELF;
        file->fd = fd;
        file->version.build_id = binary_build_id(&binary);
        file->version.time_ns = timespec_ns(file->status.st_mtim);
    } else {
        close(fd);
    }
    binary_close(&binary);
}

/* Returns when a process started, on the real-time clock, or `otherwise` if it has ended. */
static int64_t process_start_ns(int32_t pid, int64_t otherwise)
{
    struct path path;
    struct text status = {0};
    error_destroy(lines_read(path_format(&path, "/proc/%d/stat", pid), &status));
    const char *field = strrchr(text_string(&status), ')');
    for (int i = 0; field && i < STAT_FIELDS_BEFORE_START; i++)
        field = strchr(field + 1, ' ');
    int64_t ticks = field ? strtoll(field, NULL, 10) : 0;
    text_deinit(&status);
    int64_t boot_ns = clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME);
    return field ? boot_ns + ticks * (1000000000 / sysconf(_SC_CLK_TCK)) : otherwise;
}

/* A process names its perf map by its own number, and puts it into its own /tmp. */
static void find_map_folder(int32_t pid, struct recorded_file *file)
{
    struct path path;
    file->own_pid = procfs_own_id(pid);

    struct stat ours, theirs;
    path_format(&path, "/proc/%d/root/tmp", pid);
    if (stat("/tmp", &ours) == 0 && stat(path.text, &theirs) == 0 && !is_same_inode(&ours, &theirs))
        file->map_folder = open(path.text, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static void identify(const struct binaries *binaries, const struct mmap_record *map,
                     struct recorded_file *file)
{
    if (has_prefix(map->path, KERNEL_NAME)) {
        file->kind = KIND_KERNEL;
        file->version.build_id = host_kernel_id();
    } else if (strcmp(map->path, VDSO_NAME) == 0) {
        struct binary vdso;
        binary_init(host_vdso(), &vdso);
        file->kind = KIND_VDSO;
        file->version.build_id = binary_build_id(&vdso);
        binary_close(&vdso);
    } else if (user_map_is_anonymous(map)) {
        file->kind = KIND_PERF_MAP;
        find_map_folder(map->pid, file);
        file->version.time_ns = process_start_ns(map->pid, binaries->start_ns);
    } else {
        open_elf_file(map, file);
    }
}

/* Returns whether the file at the version's path has been written since the version was opened. */
static bool is_overwritten(const struct recorded_file *file)
{
    struct stat now;
    return file->kind == KIND_ELF && stat(file->version.path, &now) == 0 &&
           is_same_inode(&now, &file->status) &&
           (!has_same_date(&now, &file->status) ||
            timespec_ns(now.st_ctim) != timespec_ns(file->status.st_ctim));
}

/* Returns whether both are known, and are of different files. */
static bool identities_differ(const struct file_identity *a, const struct file_identity *b)
{
    return a->inode && b->inode && (a->device != b->device || file_identities_conflict(a, b));
}

/* Sets `file` to the version of a path that a record maps, which is added if it is new. */
static struct error *find_version(struct binaries *binaries, const char *path,
                                  const struct mmap_record *map, struct recorded_file **file)
{
    uint64_t key = hash_bytes(path, strlen(path));
    struct recorded_file *latest = map_get(&binaries->latest, key), *known = latest;
    while (known && identities_differ(&known->identity, &map->identity))
        known = known->earlier;
    *file = known ?: latest;
    /* Only a record with an inode has room for the number of a version. */
    if (latest && (!map->identity.inode || latest->version.number == UINT16_MAX ||
                   (known && !is_overwritten(known))))
        return NULL;

    struct recorded_file *added = *file = arena_alloc(&binaries->arena, sizeof(*added));
    path = arena_strndup(&binaries->arena, path, PATH_MAX);
    if (!added || !path)
        return error_no_memory();
    *added = (struct recorded_file){
        .version = {.path = path, .number = latest ? latest->version.number + 1 : 0},
        .identity = map->identity,
        .earlier = latest,
        .follows_elf = latest && (latest->kind == KIND_ELF || latest->follows_elf),
        .fd = -1,
        .map_folder = -1,
        .cache = binaries->request->output.build_id_cache ? binaries->cache.text : NULL,
    };
    if (!vec_push(&binaries->files, added) || !map_put(&binaries->latest, key, added))
        return error_no_memory();
    identify(binaries, map, added);
    return start_task(binaries, added);
}

/* FORK and EXIT have their time in a fixed place, and an EXIT is usually read at once. */
static void note_time(struct binaries *binaries, const struct perf_record *record)
{
    struct cursor body = perf_record_body(record);
    cursor_bytes(&body, sizeof(struct perf_task));
    uint64_t time = cursor_u64(&body);
    if (time > binaries->record_time) {
        binaries->record_time = time;
        binaries->record_time_seen_ns = clock_ns(CLOCK_REALTIME);
    }
}

/*
 * perf looks only in the cache for a vDSO that its table of build ids names, and otherwise uses its
 * own. So the id of one that is not cached goes into its records, if they are ours to shape.
 */
static bool has_id_in_records(const struct binaries *binaries, const struct recorded_file *file)
{
    return file->kind == KIND_VDSO && !file->cache &&
           binaries->request->source == RECORD_SOURCE_SOFTWARE;
}

struct error *binaries_note(struct binaries *binaries, const struct perf_record *record,
                            uint8_t *bytes)
{
    if (record->type == PERF_RECORD_FORK || record->type == PERF_RECORD_EXIT)
        note_time(binaries, record);
    struct mmap_record map;
    if (!mmap_record_parse(record, &map) || (record->misc & PERF_RECORD_MISC_MMAP_DATA))
        return NULL;

    struct path perf_map;
    struct recorded_file *file;
    if (user_map_is_anonymous(&map)) {
        map.identity = (struct file_identity){0};
        return find_version(binaries, path_format(&perf_map, PERF_MAP_PATH, map.pid), &map, &file);
    }
    if (has_prefix(map.path, KERNEL_NAME))
        return find_version(binaries, KERNEL_NAME, &map, &file);
    if ((map.path[0] != '/' || map.path[1] == '/') && strcmp(map.path, VDSO_NAME) != 0)
        return NULL;

    TRY(find_version(binaries, map.path, &map, &file));
    bool is_later_version =
        file->version.number && map.identity.inode && (file->kind == KIND_ELF || file->follows_elf);
    if (is_later_version || has_id_in_records(binaries, file))
        mmap_record_set_version(bytes, file->version.number, &file->version.build_id);
    return NULL;
}

/*
 * A file may have been overwritten between its mapping and our look at it. Returns a time of the
 * records before which its present contents cannot have been mapped, or 0. Only the kernel's clock
 * is known to keep pace with the one that dates files.
 */
static uint64_t time_of_last_write(const struct binaries *binaries,
                                   const struct recorded_file *file)
{
    int64_t written = file->version.time_ns;
    if (binaries->request->source != RECORD_SOURCE_KERNEL || file->kind != KIND_ELF ||
        written <= binaries->start_ns || written != timespec_ns(file->status.st_ctim) ||
        written > clock_ns(CLOCK_REALTIME))
        return 0;
    uint64_t age = (uint64_t)MAX(binaries->record_time_seen_ns - written, 0) + CLOCK_SLACK_NS;
    return binaries->record_time - MIN(age, binaries->record_time);
}

/* The recording is whole without the cache, so a failure to save is a note, and only the first. */
static void report_cache_error(struct binaries *binaries, struct recorded_file *file)
{
    if (file->cache_error && !binaries->has_cache_failed) {
        notes_add(binaries->request->notes, "%s is not saved in the build-id cache: %s",
                  file->version.path, error_message(file->cache_error));
        binaries->has_cache_failed = true;
    }
}

struct error *binaries_write_ids(struct binaries *binaries, struct perf_writer *writer)
{
    /* perf's table has one build id for each path, so those of later versions are in the records.
     */
    while (binaries->ids_written < binaries->files.count) {
        struct recorded_file *file = binaries->files.items[binaries->ids_written++];
        struct perf_file_version *version = &file->version;
        struct perf_build_id entry = {
            .path = version->path, .id = version->build_id, .is_kernel = file->kind == KIND_KERNEL};
        if (!file->is_dated)
            version->valid_from = time_of_last_write(binaries, file);
        file->is_dated = true;
        if (entry.id.size && version->number == 0 && !has_id_in_records(binaries, file))
            TRY(perf_writer_add_build_id(writer, &entry));
    }
    for (; binaries->versions_written < binaries->files.count; binaries->versions_written++) {
        struct recorded_file *file = binaries->files.items[binaries->versions_written];
        if (!file->is_done)
            break;
        report_cache_error(binaries, file);
        if (file->kind == KIND_ELF || file->kind == KIND_PERF_MAP)
            TRY(perf_writer_add_version(writer, &file->version));
    }
    return NULL;
}

/* Anyone may put a link into /tmp, and what that leads to must not get into the recording. */
static struct error *embed_perf_map(const struct recorded_file *file, struct perf_writer *writer)
{
    const struct perf_file_version *process = &file->version;
    struct path own;
    path_format(&own, PERF_MAP_PATH, file->own_pid);
    int fd = openat(file->map_folder, file->map_folder < 0 ? own.text : basename(own.text),
                    O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    struct stat status;
    struct text map = {0};
    struct error *error = NULL;
    if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_size <= MAX_COPIED_SIZE &&
        timespec_ns(status.st_mtim) >= process->time_ns - FILE_CLOCK_SLACK_NS) {
        size_t size = (size_t)status.st_size;
        char *room = text_reserve(&map, size);
        error = room ? read_all(fd, room, size, process->path, &size) : error_no_memory();
        if (!error)
            error = perf_writer_add_file(
                writer, &(struct perf_embedded_file){process->path, (uint8_t *)room, size});
    }
    text_deinit(&map);
    close(fd);
    return error;
}

struct error *binaries_embed_perf_maps(struct binaries *binaries, struct perf_writer *writer)
{
    vec_for_each (file, &binaries->files) {
        if ((*file)->kind == KIND_PERF_MAP)
            TRY(embed_perf_map(*file, writer));
    }
    return NULL;
}

void binaries_wait(struct binaries *binaries)
{
    for (size_t i = 0; binaries->pool && i < binaries->files.count; i++)
        pool_wait(binaries->pool, &binaries->files.items[i]->task);
}

void binaries_rewind(struct binaries *binaries)
{
    assert(binaries->versions_written == binaries->files.count);
    binaries->ids_written = binaries->versions_written = 0;
}

void binaries_destroy(struct binaries *binaries)
{
    if (!binaries)
        return;
    binaries_wait(binaries);
    pool_destroy(binaries->pool);
    vec_for_each (file, &binaries->files)
        error_destroy((*file)->cache_error);
    vec_for_each (file, &binaries->files) {
        if ((*file)->map_folder >= 0)
            close((*file)->map_folder);
    }
    vec_deinit(&binaries->files);
    map_deinit(&binaries->latest);
    arena_deinit(&binaries->arena);
    free(binaries);
}
