/*
 * The inside of the rules: the steps that they are made of.
 *
 *   turn.c       on one stack
 *   switching.c  from one stack to another
 *   rules.c      which of those a move takes
 */
#ifndef PTSCOPE_ANALYSIS_STACKS_TURN_H
#define PTSCOPE_ANALYSIS_STACKS_TURN_H

#include "analysis/stacks/rules.h"

/* A move, and the seat that makes it. */
struct turn {
    struct yard *yard;
    struct ledger *ledger;
    struct seat *seat;
    const struct move *move;
};

static inline struct live_frame *turn_top(const struct turn *turn)
{
    return stack_top(turn->seat->stack);
}

static inline size_t turn_depth(const struct turn *turn)
{
    return turn->seat->stack->frames.count;
}

static inline struct frame_exit turn_plain_exit(const struct turn *turn)
{
    return (struct frame_exit){.in_kernel = turn->move->flags & MOVE_TO_KERNEL};
}

static inline void turn_pop(const struct turn *turn, uint32_t flags)
{
    stack_pop(turn->ledger, turn->seat->stack, flags);
}

static inline void turn_unwind(const struct turn *turn, size_t depth, uint32_t flags)
{
    stack_unwind(turn->ledger, turn->seat->stack, depth, flags);
}

/* These push a frame of the function that the move goes to. */
void turn_push(const struct turn *turn, uint64_t return_address, uint32_t flags,
               struct frame_exit exit);
void turn_push_handler(const struct turn *turn, uint64_t interrupted);
void turn_replace_top(const struct turn *turn, uint32_t flags);

/* The stack is empty, and the move has gone to its caller. */
void turn_find_caller(const struct turn *turn);

/* The move has led to the top frame's place, so that had better be its function. */
void turn_settle(const struct turn *turn);

enum likeness {
    BY_LANDING,
    BY_RETURN_ADDRESS,
    BY_FUNCTION
};

/* These return false if no frame fits the move. The first unwinds to the nearest that does. */
bool turn_unwinds_by(const struct turn *turn, enum likeness likeness, uint32_t flags);
bool turn_returns_plainly(const struct turn *turn);

bool switches_to_parked(const struct turn *turn);
bool switches_by_exchange(const struct turn *turn);
void switch_to_new(const struct turn *turn, uint64_t return_address, uint32_t flags);
void switch_to_unknown(const struct turn *turn);

/* Out of a function that is known to switch stacks. */
void switch_by_name(const struct turn *turn);

#endif
