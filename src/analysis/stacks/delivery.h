/* Turns a piece's moves, and what the resolver has decided of them, into a visitor's events. */
#ifndef PTSCOPE_ANALYSIS_STACKS_DELIVERY_H
#define PTSCOPE_ANALYSIS_STACKS_DELIVERY_H

#include "analysis/stacks/visitor.h"
#include "analysis/stacks/moves.h"
#include "analysis/stacks/stack.h"

/* Set the first three, and leave the rest as zeros. `list` is NULL where there is no piece. */
struct delivery {
    const struct visitor *visitor;
    const struct move_list *list;
    struct call_event event; /* the last; set its `piece` */

    const struct frame *top;
    struct cost base;
    struct cost last_moment;
    uint32_t next_move;
};

/* Delivers all of the ledger's entries, and the moves before `end`. Then it may be emptied. */
MUST_USE struct error *deliver(struct delivery *delivery, unsigned worker,
                               const struct ledger *ledger, uint32_t end);

#endif
