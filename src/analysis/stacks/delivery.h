/* Turns a batch's ops, and what the resolver has decided of them, into a visitor's events. */
#ifndef PTSCOPE_ANALYSIS_STACKS_DELIVERY_H
#define PTSCOPE_ANALYSIS_STACKS_DELIVERY_H

#include "analysis/stacks/stack.h"
#include "analysis/stacks/stack_op.h"
#include "analysis/stacks/visitor.h"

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
