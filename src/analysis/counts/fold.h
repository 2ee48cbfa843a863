/*
 * The parts of a counts fold.
 *
 * A transfer fold is one worker's count of branches and ranges. It counts each range by its
 * addresses in a hash table of bounded size. When that fills up, its entries are named by module
 * and moved to lists, which grow only with the code that ran.
 */
#ifndef PTSCOPE_ANALYSIS_COUNTS_FOLD_H
#define PTSCOPE_ANALYSIS_COUNTS_FOLD_H

#include "analysis/counts/counts.h"

/* Start with `functions` set, and the rest as zeros. */
struct transfer_fold {
    struct function_table *functions;
    struct range_count *slots;
    size_t capacity;
    size_t used;
    struct transfer_counts branches;
    struct transfer_counts ranges;
    size_t settled; /* How long the lists were when they last held no duplicates. */
    bool failed;    /* Memory ran out. */
};

MUST_USE struct error *transfer_fold_batch(struct transfer_fold *fold,
                                           const struct batch_view *view);

/* Appends what has been counted, unsettled, and starts afresh. */
MUST_USE struct error *transfer_fold_finish(struct transfer_fold *fold, struct counts *counts);

void transfer_fold_deinit(struct transfer_fold *fold);

/* A row writer appends instructions to counts, with all that their binaries know of them. Set its
 * first three fields. The others cache the last lookups, since rows come in runs. */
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
