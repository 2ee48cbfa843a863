/* What an analysis gives to a pass, to be told of the flow and of the call stacks. */
#ifndef PTSCOPE_ANALYSIS_STACKS_VISITOR_H
#define PTSCOPE_ANALYSIS_STACKS_VISITOR_H

#include "analysis/stacks/stack_op.h"
#include "base/text.h"

struct stack_log;

/* Some of a batch's ops. Those that the resolver has not decided are whole calls. */
struct paired_ops {
    const struct op_list *list;
    uint32_t first;
    uint32_t end;
    struct cost reached; /* in the batch, up to which all that was spent has been told */
    struct cost base;    /* added to an op's moment, gives the stack's */
};

/* Any function may be NULL. A worker is in one at a time, and an error ends the pass. */
struct visitor {
    void *context;
    /* Before the batch's events, and on the same worker. */
    struct error *(*batch)(void *context, unsigned worker, const struct batch_view *view);
    /* A batch's events come in order, with no other batch's in between. */
    struct error *(*event)(void *context, unsigned worker, const struct call_event *event);
    /* The kinds of step to put in the batches and among the events, beside errors. */
    uint32_t steps;
    /*
     * Everything goes to worker 0, in order of time and then of stream, so the events of several
     * batches mingle. That order is the same in every run. Only decoding is then parallel.
     */
    bool in_order;
    /* If set, a shard's events are those of its segments; this gets the rest (shard/journal.h). */
    struct text *journal;
    /*
     * A short cut for sums, which takes the place of the events of nearly all calls, and of every
     * step. The stack is that of the last event, and is again at the end. It ops `reached` on.
     */
    struct error *(*pairs)(void *context, unsigned worker, struct paired_ops *ops);
};

/* Turns a batch's ops, and what the resolver has decided of them, into a visitor's events. */

/* Set the first three, and leave the rest as zeros. `list` is NULL where there is no batch. */
struct delivery {
    const struct visitor *visitor;
    const struct op_list *list;
    struct call_event event; /* the last; set its `view` */

    const struct frame *top;
    struct cost base;
    struct cost last_moment;
    uint32_t next_op;
};

/* Delivers all of the log's entries, and the ops before `end`. Then it may be emptied. */
MUST_USE struct error *deliver(struct delivery *delivery, unsigned worker,
                               const struct stack_log *log, uint32_t end);

#endif
