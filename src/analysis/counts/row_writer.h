/* Appends instructions to counts, with all that their binaries know of them. */
#ifndef PTSCOPE_ANALYSIS_COUNTS_ROW_WRITER_H
#define PTSCOPE_ANALYSIS_COUNTS_ROW_WRITER_H

#include "analysis/counts/counts.h"

/* The rest starts as zeros. It remembers the last answers, since rows come in runs. */
struct row_writer {
    struct counts *counts;
    struct function_table *functions;
    bool wants_lines;

    const struct dso *dso;
    const struct function *function;
    uint64_t from;
    uint64_t until;
    const char *found_file;
    const char *kept_file;
};

/* Completes the row's function, address and line. It leaves the counts unsettled. */
MUST_USE struct error *row_writer_add(struct row_writer *writer, struct dso *dso,
                                      struct instruction_count row);

#endif
