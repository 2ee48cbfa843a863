/*
 * Writes perf's build-id cache. A file goes in CACHE/PATH/ID/, to which CACHE/.build-id/I/D links.
 *
 * An entry is never replaced, since earlier recordings rely on it. It is always a copy, because a
 * hard link would change when its original is overwritten.
 */
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "image/kernel_image.h"
#include "image/search.h"
#include "record/binaries.h"

struct cache_entry {
    const char *cache;
    const char *name; /* of the file, as the recording has it */
    const char *kind; /* "elf", "vdso" or "kallsyms" */
    const struct build_id *id;
};

static const char *entry_path(struct cache_entry entry, struct path *path)
{
    return search_cache_path(&(struct search){.cache = entry.cache}, entry.id, entry.kind, path);
}

static bool entry_exists(struct cache_entry entry)
{
    struct path path;
    return access(entry_path(entry, &path), F_OK) == 0;
}

static struct error *save(struct cache_entry entry, struct code_bytes bytes)
{
    if (entry_exists(entry))
        return NULL;
    const char *cache = entry.cache, *name = entry.name + (entry.name[0] == '/');
    struct build_id_text id = build_id_to_text(entry.id);
    struct path path, link;
    TRY(folder_create(path_format(&path, "%s/%s/%s", cache, name, id.hex)));
    TRY(output_file_replace(path_format(&path, "%s/%s/%s/%s", cache, name, id.hex, entry.kind),
                            bytes.data, bytes.size));
    TRY(folder_create(path_format(&path, "%s/.build-id/%.2s", cache, id.hex)));
    unlink(path_format(&link, "%s/.build-id/%.2s/%s", cache, id.hex, id.hex + 2));
    if (symlink(path_format(&path, "../../%s/%s", name, id.hex), link.text) != 0 && errno != EEXIST)
        return error_from_errno(errno, "cannot create %s", link.text);
    return NULL;
}

/* Returns whether the entry has these bytes, and is not a hard link such as perf makes. */
static bool is_copy_of(struct cache_entry entry, struct code_bytes bytes)
{
    struct path path;
    struct stat status;
    if (stat(entry_path(entry, &path), &status) != 0 || status.st_nlink != 1 ||
        (size_t)status.st_size != bytes.size)
        return false;
    struct mapped_file file;
    error_destroy(mapped_file_init(path.text, &file));
    bool is_equal =
        file.data && file.size == bytes.size && memcmp(file.data, bytes.data, bytes.size) == 0;
    mapped_file_deinit(&file);
    return is_equal;
}

/* A file goes under the hash of its contents if it has no build id, or another file has taken that.
 */
struct error *cache_save_binary(const char *cache, const struct perf_file_version *version,
                                const struct binary *binary)
{
    struct cache_entry entry = {
        .cache = cache, .name = version->path, .kind = "elf", .id = &version->build_id};
    if (!entry.id->size || (entry_exists(entry) && !is_copy_of(entry, binary->bytes)))
        entry.id = &version->contents;
    return save(entry, binary->bytes);
}

struct error *cache_save_vdso(const char *cache, const struct build_id *id)
{
    return save((struct cache_entry){.cache = cache, .name = VDSO_NAME, .kind = "vdso", .id = id},
                host_vdso());
}

struct error *cache_save_kallsyms(const char *cache, const struct build_id *id)
{
    struct cache_entry entry = {.cache = cache, .name = KERNEL_NAME, .kind = "kallsyms", .id = id};
    if (entry_exists(entry))
        return NULL;
    struct text symbols = {0};
    struct error *error = lines_read("/proc/kallsyms", &symbols);
    if (!error)
        error = save(entry, (struct code_bytes){(const uint8_t *)symbols.data, symbols.size});
    text_deinit(&symbols);
    return error;
}
