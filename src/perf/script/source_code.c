#include "perf/script/printer.h"

enum {
    NUMBER_WIDTH = 8
};

void source_code_deinit(struct source_code *code)
{
    source_files_deinit(&code->files);
    map_deinit(&code->threads);
}

void source_code_write(struct source_code *code, const struct recording *recording,
                       const struct thread_view *thread, struct dso *dso, struct source_line line,
                       struct text *out)
{
    const char *text = source_files_find(&code->files, recording, dso, line);
    out->failed |= code->files.failed;
    if (!text || map_get(&code->threads, thread_key(thread)) == text)
        return;

    out->failed |= !map_put(&code->threads, thread_key(thread), (void *)text);
    text_add_char(out, '|');
    text_add_unsigned(out, line.line, -NUMBER_WIDTH);
    text_add_char(out, ' ');
    text_add_lines(out, text, strcspn(text, "\n"));
    text_add_char(out, '\n');
}
