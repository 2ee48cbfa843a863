/*
 * Errands: the batches that a pass has taken from the feeds, on their way to the visitor.
 *
 * An errand lives in its batch's digest. A worker fills in the ops, the calling thread the
 * log, and another worker then delivers both.
 */
#ifndef PTSCOPE_ANALYSIS_PASS_ERRAND_H
#define PTSCOPE_ANALYSIS_PASS_ERRAND_H

#include "analysis/stacks/delivery.h"
#include "analysis/stacks/sites.h"
#include "pipeline/batch_source.h"

struct errand {
    struct task task;
    struct shared_batch *batch;
    struct batch_view view;
    struct op_list list;
    struct stack_log log;
    struct delivery delivery;
    struct error *error;
};

struct errands {
    const struct visitor *visitor;
    struct batch_view view; /* what all have in common */
    struct pool *pool;
    struct batch_source *source;
    struct site_table *sites; /* by worker */
    unsigned workers;
    struct lead_in *lead_ins; /* by stream */

    struct errand **sent; /* a ring */
    size_t sent_count;
    size_t finished_count;
    uint64_t last_serial;
};

/* Set the first four first. Becomes the feeds' digester. */
MUST_USE struct error *errands_init(struct errands *errands, unsigned workers,
                                    struct function_table *functions);

/* Releases those that were sent. Before the feeds are destroyed. */
void errands_cancel(struct errands *errands);

/* After the feeds are destroyed. Also after a failure. */
void errands_deinit(struct errands *errands);

/* The stream's next, or NULL after its last. It must be sent, or its batch released. */
MUST_USE struct error *errands_next(struct errands *errands, size_t stream, struct errand **errand);

/* Has a worker deliver what is left of it. Takes it over even if it fails. */
MUST_USE struct error *errands_send(struct errands *errands, struct errand *errand);

/* Returns once all that were sent are delivered. */
MUST_USE struct error *errands_finish(struct errands *errands);

#endif
