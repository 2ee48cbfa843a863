/* Steps through a batch's flow from one stack op to the next, beside a visitor's paired ops. */
#ifndef PTSCOPE_VIEW_MODEL_OP_FLOW_H
#define PTSCOPE_VIEW_MODEL_OP_FLOW_H

#include "analysis/stacks/visitor.h"

/* Returns the moment after so many of a batch's instructions, which must end in the interval. */
static inline struct cost moment_in(const struct batch_clock *clock,
                                    const struct interval *interval, uint32_t count)
{
    uint32_t done = count - interval->first;
    uint64_t time = interval->stamped + (done ? time_at_pace(interval_pace(interval), done) : 0);
    struct cost moment = interval_moment(clock, interval, time);
    moment.instructions = count;
    return moment;
}

/*
 * The instructions between two ops all ran in one frame. A visitor gets an op after its events, so
 * that frame is on the stack that was last shown. All zeros is ready for any batch.
 */
struct op_flow {
    const struct stack_op *from;
    const struct stack_op *to;
    uint32_t skipped; /* An op's position plus this counts all the batch's instructions. */
};

/* Takes each op in turn. Returns false if no selected instruction follows it. */
static ALWAYS_INLINE bool op_flow_after(struct op_flow *flow, const struct op_list *list,
                                        const struct stack_op *op)
{
    if (op->kind == OP_STEP)
        return false;
    if (op->kind == OP_START)
        flow->skipped = op_instructions(list, op) - op->position;
    const struct stack_op *end = list->ops.items + list->ops.count;
    flow->from = op;
    for (flow->to = op + 1; flow->to < end && flow->to->kind == OP_STEP;)
        flow->to++;
    return flow->to < end && flow->to->position > op->position;
}

#endif
