#include "render/source_files.h"

#include "base/vec.h"

/* A file that cannot be read has no lines. */
struct source_file {
    const char *path;
    struct dso *checked; /* the binary that `is_stale` is about */
    bool is_stale;
    struct text contents;
    VEC(const char *) lines;
};

void source_files_deinit(struct source_files *files)
{
    for (size_t i = 0; i < files->by_path.capacity; i++) {
        struct source_file *file = files->by_path.slots[i].value;
        if (file) {
            text_deinit(&file->contents);
            vec_deinit(&file->lines);
        }
    }
    map_deinit(&files->by_path);
    arena_deinit(&files->arena);
}

static bool read_file(const struct recording *recording, struct source_file *file)
{
    error_destroy(recording_read_source(recording, file->path, &file->contents));
    const char *next = text_string(&file->contents);
    for (const char *end = next + file->contents.size; next < end; next++) {
        if (!vec_push(&file->lines, next))
            return false;
        next = memchr(next, '\n', (size_t)(end - next));
        if (!next)
            break;
    }
    return true;
}

/* Returns NULL if memory ran out. */
static struct source_file *find_file(struct source_files *files, const struct recording *recording,
                                     const char *path)
{
    uint64_t key = hash_bytes(path, strlen(path));
    struct source_file *file;
    for (; (file = map_get(&files->by_path, key)); key++) {
        if (strcmp(file->path, path) == 0)
            return file;
    }
    file = arena_copy(&files->arena, &(struct source_file){.path = path}, sizeof(*file));
    return file && map_put(&files->by_path, key, file) && read_file(recording, file) ? file : NULL;
}

const char *source_files_find(struct source_files *files, const struct recording *recording,
                              struct dso *dso, struct source_line line)
{
    if (!line.file || !line.line)
        return NULL;
    struct source_file *file = find_file(files, recording, line.file);
    files->failed |= !file;
    if (!file)
        return NULL;
    if (file->checked != dso) {
        file->checked = dso;
        file->is_stale = dso && dso_predates_source(dso, line.file);
    }
    return !file->is_stale && line.line <= file->lines.count ? file->lines.items[line.line - 1]
                                                             : NULL;
}

void source_text_add(struct text *out, const char *line)
{
    line += strspn(line, " \t");
    size_t size = strcspn(line, "\r\n");
    size_t start = out->size;
    text_add_lines(out, line, size);
    for (size_t i = start; i < out->size; i++)
        out->data[i] = (char)(out->data[i] == '\t' ? ' ' : out->data[i]);
}
