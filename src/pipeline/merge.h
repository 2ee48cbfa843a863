/*
 * Puts the spans of all streams, and the recording's own records, in perf's order.
 *
 * The stream that is furthest behind runs until it passes the next one, or reaches the next
 * record. On a tie it keeps running, so this is not a sort by time and CPU.
 */
#ifndef PTSCOPE_PIPELINE_MERGE_H
#define PTSCOPE_PIPELINE_MERGE_H

#include "pipeline/batch_source.h"

/* Consecutive spans of one batch or, without a batch, consecutive records. */
struct slice {
    struct shared_batch *batch; /* held */
    uint32_t stream;
    uint32_t first;
    uint32_t end;
    size_t weight; /* about how many samples it can give */
};

struct merge;

MUST_USE struct error *merge_create(const struct decode_setup *setup, struct batch_source *source,
                                    struct merge **merge);

/* Accepts NULL. */
void merge_destroy(struct merge *merge);

/* Before the first slice, in order of stream. */
MUST_USE struct error *merge_add_stream(struct merge *merge, size_t stream);

/* The next slice, which stops growing at `max_weight`. After the last, its weight is 0. */
MUST_USE struct error *merge_next(struct merge *merge, size_t max_weight, struct slice *slice);

#endif
