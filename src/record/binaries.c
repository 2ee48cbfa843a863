#include "record/binaries.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/output_file.h"
#include "image/folder.h"
#include "image/host.h"
#include "image/kernel_image.h"
#include "image/search.h"
#include "machine/sideband.h"

enum {
    MOST_HELD_FILES = 256,
};

struct error *binaries_note(struct binaries *binaries, const struct perf_record *record)
{
    struct mmap_record map;
    if (!mmap_record_parse(record, &map) || (record->misc & PERF_RECORD_MISC_MMAP_DATA))
        return NULL;

    const char *path = map.path;
    bool is_kernel = strncmp(path, KERNEL_NAME, strlen(KERNEL_NAME)) == 0;
    bool is_file = path[0] == '/' && path[1] != '/';
    uint64_t hash = hash_bytes(path, strlen(path));
    if ((!is_kernel && !is_file && strcmp(path, VDSO_NAME) != 0) || map_get(&binaries->paths, hash))
        return NULL;

    struct recorded_binary file = {.entry.is_kernel = is_kernel, .fd = -1};
    file.entry.path = is_kernel ? KERNEL_NAME : arena_strndup(&binaries->arena, path, PATH_MAX);
    if (!file.entry.path || !map_put(&binaries->paths, hash, binaries) ||
        !vec_push(&binaries->files, file))
        return error_no_memory();
    if (is_file && binaries->files.count <= MOST_HELD_FILES)
        vec_last(&binaries->files)->fd = open(path, O_PATH | O_CLOEXEC);
    return NULL;
}

static const char *source_path(const struct recorded_binary *file, struct path *path)
{
    return file->fd >= 0 ? path_format(path, "/proc/self/fd/%d", file->fd) : file->entry.path;
}

static struct error *open_binary(const struct recorded_binary *file, struct binary *binary)
{
    struct path path;
    if (file->entry.path[0] == '/')
        return binary_open(source_path(file, &path), &file->entry.id, binary);
    binary_init(host_vdso(), binary);
    return NULL;
}

static struct build_id read_id(const struct recorded_binary *file)
{
    if (file->entry.is_kernel)
        return host_kernel_id();
    struct binary binary = {0};
    error_destroy(open_binary(file, &binary));
    struct build_id id = binary_build_id(&binary);
    binary_close(&binary);
    return id;
}

struct error *binaries_write_ids(struct binaries *binaries, struct perf_writer *writer)
{
    elf_version(EV_CURRENT);
    vec_for_each (file, &binaries->files) {
        if (!file->is_read)
            file->entry.id = read_id(file);
        file->is_read = true;
        if (file->entry.id.size)
            TRY(perf_writer_add_build_id(writer, &file->entry));
    }
    return NULL;
}

/* A package's files are replaced and never rewritten, so for those a link is as good as a copy. */
static struct error *store(const struct recorded_binary *file, const char *destination)
{
    struct path source;
    if (file->entry.is_kernel)
        return folder_copy_file("/proc/kallsyms", destination);
    if (strncmp(file->entry.path, "/usr/", 5) == 0 &&
        linkat(AT_FDCWD, source_path(file, &source), AT_FDCWD, destination, AT_SYMLINK_FOLLOW) == 0)
        return NULL;

    struct binary binary;
    TRY(open_binary(file, &binary));
    struct error *error = output_file_replace(destination, binary.bytes.data, binary.bytes.size);
    binary_close(&binary);
    return error;
}

/* The file goes in CACHE/PATH/ID/, to which CACHE/.build-id/I/D links. */
static struct error *save(const struct recorded_binary *file, const char *cache)
{
    const char *name = file->entry.path + (file->entry.path[0] == '/');
    const char *kind = file->entry.is_kernel      ? "kallsyms"
                       : name == file->entry.path ? "vdso"
                                                  : "elf";
    struct build_id_text id = build_id_to_text(&file->entry.id);
    struct path link;
    struct path path;
    path_format(&link, "%s/.build-id/%.2s/%s", cache, id.hex, id.hex + 2);
    if (access(path_format(&path, "%s/%s", link.text, kind), F_OK) == 0)
        return NULL;

    TRY(folder_create(path_format(&path, "%s/%s/%s", cache, name, id.hex)));
    TRY(store(file, path_format(&path, "%s/%s/%s/%s", cache, name, id.hex, kind)));
    TRY(folder_create(path_format(&path, "%s/.build-id/%.2s", cache, id.hex)));
    unlink(link.text);
    if (symlink(path_format(&path, "../../%s/%s", name, id.hex), link.text) != 0 && errno != EEXIST)
        return error_from_errno(errno, "cannot create %s", link.text);
    return NULL;
}

void binaries_save(struct binaries *binaries, const char *cache, const struct notes *notes)
{
    struct path default_cache;
    if (!cache)
        cache = search_default_cache(&default_cache);
    bool has_failed = false;
    vec_for_each (file, &binaries->files) {
        struct error *error = file->entry.id.size && !file->is_saved ? save(file, cache) : NULL;
        file->is_saved = true;
        if (error && !has_failed) {
            notes_add(notes, "%s is not saved in the build-id cache: %s", file->entry.path,
                      error_message(error));
        }
        has_failed |= error != NULL;
        error_destroy(error);
    }
}

void binaries_deinit(struct binaries *binaries)
{
    vec_for_each (file, &binaries->files) {
        if (file->fd >= 0)
            close(file->fd);
    }
    vec_deinit(&binaries->files);
    map_deinit(&binaries->paths);
    arena_deinit(&binaries->arena);
}
