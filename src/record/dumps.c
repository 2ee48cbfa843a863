#include "record/dumps.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/map.h"
#include "base/path.h"

#define STAMP_NAME "recording"

struct error *dumps_add(struct dumps *dumps, const char *path)
{
    const char *copy = arena_strndup(&dumps->arena, path, SIZE_MAX);
    TRY_ALLOC(copy && vec_push(&dumps->paths, copy));
    return NULL;
}

struct error *dumps_embed(const struct dumps *dumps, struct perf_writer *writer)
{
    vec_for_each (path, &dumps->paths) {
        struct mapped_file dump;
        struct error *error = mapped_file_init(*path, &dump);
        /* Someone has removed the dump. The reader will say so, and the trace is still of use. */
        if (error) {
            error_destroy(error);
            continue;
        }
        error =
            perf_writer_add_file(writer, &(struct perf_embedded_file){*path, dump.data, dump.size});
        mapped_file_deinit(&dump);
        TRY(error);
    }
    return NULL;
}

/* A file system soon gives an inode to another file, so the date is a part of the stamp. */
static uint64_t stamp_of(const struct stat *status)
{
    return hash_u64(hash_u64(hash_u64(status->st_ino) + (uint64_t)status->st_mtim.tv_sec) +
                    (uint64_t)status->st_mtim.tv_nsec);
}

void dumps_stamp(const struct dumps *dumps, int recording)
{
    struct stat status;
    if (fstat(recording, &status) != 0)
        return;
    uint64_t stamp = stamp_of(&status);
    vec_for_each (dump, &dumps->paths) {
        struct path path;
        path_format(&path, "%.*s" STAMP_NAME, (int)(basename(*dump) - *dump), *dump);
        if (access(path.text, F_OK) != 0)
            error_destroy(output_file_replace(path.text, &stamp, sizeof(stamp)));
    }
}

void dumps_deinit(struct dumps *dumps)
{
    vec_deinit(&dumps->paths);
    arena_deinit(&dumps->arena);
}

/* Adds the stamp of each regular file in a folder. Returns false if memory ran out. */
static bool list_stamps(DIR *folder, struct map *stamps)
{
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct stat status;
        if (fstatat(dirfd(folder), entry->d_name, &status, 0) == 0 && S_ISREG(status.st_mode) &&
            !map_put(stamps, stamp_of(&status), stamps))
            return false;
    }
    return true;
}

static bool read_stamp(int folder, uint64_t *stamp)
{
    int fd = openat(folder, STAMP_NAME, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    bool is_read = fd >= 0 && fstat(fd, &status) == 0 && status.st_uid == geteuid() &&
                   status.st_size == sizeof(*stamp) &&
                   read(fd, stamp, sizeof(*stamp)) == sizeof(*stamp);
    if (fd >= 0)
        close(fd);
    return is_read;
}

/* The files that `inject --jit` has put into the folder belong to another recording, and stay. */
static void remove_if_orphan(int parent, const char *name, const struct map *stamps)
{
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    uint64_t stamp;
    bool is_orphan = fd >= 0 && read_stamp(fd, &stamp) && !map_get(stamps, stamp);
    DIR *folder = is_orphan ? fdopendir(fd) : NULL;
    if (!folder) {
        if (fd >= 0)
            close(fd);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (fnmatch("jit-*.dump", entry->d_name, 0) == 0)
            unlinkat(fd, entry->d_name, 0);
    }
    unlinkat(fd, STAMP_NAME, 0);
    closedir(folder);
    unlinkat(parent, name, AT_REMOVEDIR);
}

static int is_dump_folder(const struct dirent *entry)
{
    return fnmatch("*" DUMP_FOLDER_SUFFIX "??????", entry->d_name, 0) == 0;
}

void dumps_remove_orphans(const char *recording_path)
{
    struct path path;
    path_format(&path, "%.*s.", (int)(basename(recording_path) - recording_path), recording_path);
    struct dirent **entries = NULL;
    int count = scandir(path.text, &entries, is_dump_folder, NULL);
    DIR *parent = count > 0 ? opendir(path.text) : NULL;
    struct map stamps = {0};
    bool is_listed = parent && list_stamps(parent, &stamps);
    for (int i = 0; i < count; i++) {
        if (is_listed)
            remove_if_orphan(dirfd(parent), entries[i]->d_name, &stamps);
        free(entries[i]);
    }
    free(entries);
    map_deinit(&stamps);
    if (parent)
        closedir(parent);
}
