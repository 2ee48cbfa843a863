/*
 * A batch on its way to a visitor, kept as the batch's attachment. One worker finds its ops, the
 * calling thread writes the log of what they do to the stacks, and another worker delivers both.
 */
#ifndef PTSCOPE_ANALYSIS_PASS_BATCH_JOB_H
#define PTSCOPE_ANALYSIS_PASS_BATCH_JOB_H

#include "analysis/pass/function_runs.h"
#include "analysis/stacks/scan.h"
#include "analysis/stacks/stack.h"
#include "analysis/stacks/visitor.h"
#include "pipeline/pipeline.h"

/* All that the resolver needs of an op. */
struct placed_op {
    struct stack_op op;
    struct cost moment;
    uint64_t merge_time;
};

struct batch_job {
    struct shared_batch *batch;
    struct batch_view view;
    struct op_list list;
    VEC(struct placed_op) placed; /* One for each unpaired op, or none. */
    unmarked_functions unmarked;  /* The ops' functions that were not yet known to have run. */
    struct stack_log log;
    struct delivery delivery;
    bool has_hole;
};

struct job_scan {
    struct batch_view view; /* It lacks only the batch and its ops. */
    struct scan_options options;
    struct site_table *sites;
    const struct function_runs *runs;
    bool has_other_workers;
};

/* Attaches a job to a batch that has just been decoded, and finds its ops. */
MUST_USE struct error *batch_job_scan(struct shared_batch *batch, const struct job_scan *scan);

void batch_job_destroy(void *attachment);

/* Hands an op over to the resolver. */
static ALWAYS_INLINE void batch_job_place(struct batch_job *job, uint32_t index,
                                          struct placed_op *placed)
{
    struct stack_op *op = &job->list.ops.items[index];
    placed->op = *op;
    placed->moment = op_moment(&job->list, op);
    placed->merge_time = op_merge_time(&job->view, op);
    op->flags |= OP_DECIDED;
}

static inline const struct mark *batch_job_mark(const struct batch_job *job, size_t index)
{
    return &job->batch->batch.marks.items[index];
}

/* Returns the batch's last mark but the one that closes it, or NULL if there is none. */
static inline const struct mark *batch_job_last_mark(const struct batch_job *job)
{
    size_t count = job->batch->batch.marks.count;
    return count > 1 ? batch_job_mark(job, count - 2) : NULL;
}

static inline bool mark_is_hole(const struct mark *mark)
{
    return mark->step && step_is_break(mark->step);
}

#endif
