/* A visitor is what an analysis gives to a pass, to be told of the flow and of the call stacks. */
#ifndef PTSCOPE_ANALYSIS_STACKS_VISITOR_H
#define PTSCOPE_ANALYSIS_STACKS_VISITOR_H

#include "analysis/stacks/stack_op.h"
#include "base/text.h"

struct stack_log;

/* Some of a batch's ops. The paired transfers among them are calls that return within them. */
struct paired_ops {
    const struct op_list *list;
    uint32_t first;
    uint32_t end;
    struct cost reached; /* The moment of the batch up to which all costs have been reported. */
    struct cost base;    /* Added to an op's moment, this gives the stack's. */
    const struct call_event *last; /* The event before them. */
    const struct frame *top;       /* The frame that they start and end in. */
};

/* Any function may be NULL. Each worker runs one at a time, and an error ends the pass. */
struct visitor {
    void *context;
    /* Gets each batch before its events, and on the same worker. */
    struct error *(*batch)(void *context, unsigned worker, const struct batch_view *view);
    /* Gets a batch's events in order, with no other batch's in between. */
    struct error *(*event)(void *context, unsigned worker, const struct call_event *event);
    /* The kinds of step that are wanted in the batches and among the events, besides errors. */
    uint32_t steps;
    /*
     * Everything goes to worker 0, in order of time and then of stream, so the events of several
     * batches mingle. That order is the same in every run. Only decoding is then parallel.
     */
    bool in_order;
    /* It takes the times of the flow from the marks, so each new time needs one, which is slow. */
    bool reads_mark_times;
    bool ignores_lead_in; /* The calling thread then need not work it out for each batch. */
    /* If set, only the events of a shard's segments are visited, and the rest goes here. */
    struct text *journal;
    /* If set, this gets the paired ops in bulk, in place of their events and those of steps. They
     * start and end on the stack of the last event. It must advance `reached`. */
    struct error *(*pairs)(void *context, unsigned worker, struct paired_ops *ops);
    /*
     * `pairs` then gets only whole calls in which no watched function is entered, and paired
     * pauses. Steps and all other ops come as events, and so do those calls if fast paths are off.
     */
    bool watches;
    /* Without `pairs`: whole calls that end before this cost_clock() may get no events at all. */
    uint64_t skips_until;
};

/* A delivery turns a batch's ops and its log into a visitor's events. Start with `visitor`, `list`
 * and `event.view` set, and the rest as zeros. Without a batch, the last two are NULL. */
struct delivery {
    const struct visitor *visitor;
    const struct op_list *list;
    struct call_event event; /* The last event that was sent. */

    const struct frame *top;
    struct cost base;
    struct cost last_moment;
    uint32_t next_op;
};

/* Delivers all of the log's entries, and the ops before `end`. The entries may then be dropped. */
MUST_USE struct error *deliver(struct delivery *delivery, unsigned worker,
                               const struct stack_log *log, uint32_t end);

#endif
