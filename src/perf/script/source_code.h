/*
 * The srccode field: a line of source each time that a thread comes to another. It must see the
 * samples in order. All zeros is a fresh state.
 */
#ifndef PTSCOPE_PERF_SCRIPT_SOURCE_CODE_H
#define PTSCOPE_PERF_SCRIPT_SOURCE_CODE_H

#include "render/source_files.h"

struct source_code {
    struct source_files files;
    struct map threads; /* to the line that each has shown last */
};

void source_code_deinit(struct source_code *code);

void source_code_write(struct source_code *code, const struct recording *recording,
                       const struct thread_view *thread, struct source_line line, struct text *out);

#endif
