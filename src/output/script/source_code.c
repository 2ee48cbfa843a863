#include "output/script/source_code.h"

#include "base/vec.h"

enum {
    NUMBER_WIDTH = 8
};

/* One that cannot be read has no lines. */
struct source_file {
    const char *path;
    struct text contents;
    VEC(const char *) lines;
};

struct shown_line {
    const struct source_file *file;
    unsigned line;
};

void source_code_deinit(struct source_code *code)
{
    for (size_t i = 0; i < code->files.capacity; i++) {
        struct source_file *file = code->files.slots[i].value;
        if (file) {
            text_deinit(&file->contents);
            vec_deinit(&file->lines);
        }
    }
    map_deinit(&code->files);
    map_deinit(&code->threads);
    arena_deinit(&code->arena);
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

/* NULL if memory ran out. */
static const struct source_file *find_file(struct source_code *code,
                                           const struct recording *recording, const char *path)
{
    uint64_t key = hash_bytes(path, strlen(path));
    struct source_file *file;
    for (; (file = map_get(&code->files, key)); key++) {
        if (strcmp(file->path, path) == 0)
            return file;
    }
    file = arena_copy(&code->arena, &(struct source_file){.path = path}, sizeof(*file));
    return file && map_put(&code->files, key, file) && read_file(recording, file) ? file : NULL;
}

void source_code_write(struct source_code *code, const struct recording *recording,
                       const struct thread_view *thread, struct source_line line, struct text *out)
{
    if (!line.file || !line.line)
        return;
    const struct source_file *file = find_file(code, recording, line.file);
    struct shown_line *shown =
        map_get_or_add(&code->threads, thread_key(thread), &code->arena, sizeof(*shown));
    out->failed |= !file || !shown;
    if (!file || !shown || line.line > file->lines.count ||
        (shown->file == file && shown->line == line.line))
        return;

    *shown = (struct shown_line){file, line.line};
    const char *text = file->lines.items[line.line - 1];
    text_add_char(out, '|');
    text_add_unsigned(out, line.line, -NUMBER_WIDTH);
    text_add_char(out, ' ');
    text_add_lines(out, text, strcspn(text, "\n"));
    text_add_char(out, '\n');
}
