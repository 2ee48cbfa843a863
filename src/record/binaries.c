#include "record/binaries.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/output_file.h"
#include "base/text.h"
#include "image/host.h"
#include "image/kernel_image.h"
#include "image/search.h"
#include "machine/sideband.h"

enum {
    MOST_HELD_FILES = 256,
};

static bool is_kernel_map(const struct mmap_record *map)
{
    return has_prefix(map->path, KERNEL_NAME);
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

static void read_id(struct recorded_binary *file)
{
    if (file->is_read)
        return;
    file->is_read = true;
    if (file->entry.is_kernel) {
        file->entry.id = host_kernel_id();
        return;
    }
    /* The path may have got another file before we came, or be of another mount namespace. */
    struct path path;
    struct file_identity actual = file_identity_of(source_path(file, &path));
    if (file_identities_conflict(&actual, &file->identity))
        return;

    struct binary binary = {0};
    error_destroy(open_binary(file, &binary));
    file->entry.id = binary_build_id(&binary);
    binary_close(&binary);
}

/* NULL if memory ran out. */
static struct recorded_binary *find_or_add(struct binaries *binaries, uint64_t key,
                                           const struct mmap_record *map)
{
    struct recorded_binary *file =
        map_get_or_add(&binaries->by_key, key, &binaries->arena, sizeof(*file));
    if (!file || file->entry.path)
        return file;

    *file = (struct recorded_binary){.identity = map->identity, .fd = -1};
    file->entry.is_kernel = is_kernel_map(map);
    file->entry.path =
        file->entry.is_kernel ? KERNEL_NAME : arena_strndup(&binaries->arena, map->path, PATH_MAX);
    if (!file->entry.path || !vec_push(&binaries->files, file))
        return NULL;
    if (map->path[0] == '/' && binaries->files.count <= MOST_HELD_FILES)
        file->fd = open(map->path, O_PATH | O_CLOEXEC);
    return file;
}

struct error *binaries_note(struct binaries *binaries, const struct perf_record *record,
                            uint8_t *bytes)
{
    struct mmap_record map;
    if (!mmap_record_parse(record, &map) || (record->misc & PERF_RECORD_MISC_MMAP_DATA))
        return NULL;
    bool is_file = map.path[0] == '/' && map.path[1] != '/';
    if (!is_file && !is_kernel_map(&map) && strcmp(map.path, VDSO_NAME) != 0)
        return NULL;

    uint64_t key = hash_bytes(map.path, strlen(map.path));
    struct recorded_binary *file = find_or_add(binaries, key, &map);
    if (!file)
        return error_no_memory();
    if (!file_identities_conflict(&file->identity, &map.identity))
        return NULL;

    key ^= hash_u64(map.identity.inode) ^ map.identity.generation;
    file = find_or_add(binaries, key, &map);
    if (!file)
        return error_no_memory();
    file->is_namesake = true;
    read_id(file);
    if (file->entry.id.size)
        mmap_record_set_build_id(bytes, &file->entry.id);
    return NULL;
}

struct error *binaries_write_ids(struct binaries *binaries, struct perf_writer *writer)
{
    while (binaries->written < binaries->files.count) {
        struct recorded_binary *file = binaries->files.items[binaries->written++];
        read_id(file);
        if (file->entry.id.size && !file->is_namesake)
            TRY(perf_writer_add_build_id(writer, &file->entry));
    }
    return NULL;
}

/* A package's files are replaced and never rewritten, so for those a link is as good as a copy. */
static struct error *store(const struct recorded_binary *file, const char *destination)
{
    struct path source;
    if (file->entry.is_kernel) {
        struct text symbols = {0};
        struct error *error = lines_read("/proc/kallsyms", &symbols)
                                  ?: output_file_replace(destination, symbols.data, symbols.size);
        text_deinit(&symbols);
        return error;
    }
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
    for (size_t i = 0; i < binaries->files.count; i++) {
        struct recorded_binary *file = binaries->files.items[i];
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
        if ((*file)->fd >= 0)
            close((*file)->fd);
    }
    vec_deinit(&binaries->files);
    map_deinit(&binaries->by_key);
    arena_deinit(&binaries->arena);
}
