/*
 * Moves: what a piece's flow does that can change a call stack.
 *
 * A scan finds them, and pairs each call with its return where nothing else could be meant. The
 * resolver decides the rest, which need the real stack. Deciding a paired move too would change
 * nothing, so the result does not depend on where the pieces are cut.
 *
 * Stubs make no moves. A transfer into one is completed where it comes out, and the stub's
 * instructions are a debt that the target pays.
 */
#ifndef PTSCOPE_ANALYSIS_STACKS_MOVES_H
#define PTSCOPE_ANALYSIS_STACKS_MOVES_H

#include "analysis/core/calls.h"

/* Partial results hold the values of both of these. */
enum move_kind {
    MOVE_CALL,      /* `address` is where it will return */
    MOVE_INTERRUPT, /* likewise */
    MOVE_TAIL_CALL,
    MOVE_RETURN,
    MOVE_JUMP,    /* into the middle of another function, or out of a switch of stacks */
    MOVE_HOLD,    /* the flow breaks off in a stub, whose transfer must wait */
    MOVE_RELEASE, /* it comes out of a stub that it was not seen to go into */

    MOVE_ARRIVE, /* the flow starts; there is no `function` if its thread is not selected */
    MOVE_END,    /* the flow is not seen to go on */
    MOVE_PAUSE,  /* tracing ends; `address` is where it should begin again, or 0 */
    MOVE_GAP,
    MOVE_STEP,
};

enum move_flag {
    MOVE_TO_ENTRY = 1 << 0,
    MOVE_TO_KERNEL = 1 << 1,
    MOVE_INDIRECT = 1 << 2,
    MOVE_BEGINS_TRACE = 1 << 3,  /* for MOVE_ARRIVE */
    MOVE_BY_CALL = 1 << 4,       /* for MOVE_HOLD, with `address` as for a call */
    MOVE_BY_RETURN = 1 << 5,     /* for MOVE_PAUSE and MOVE_RELEASE */
    MOVE_HELD_AGAIN = 1 << 6,    /* for MOVE_HOLD, where a release was due */
    MOVE_LEAVES_KERNEL = 1 << 7, /* for MOVE_RETURN */
    MOVE_DECIDED = 1 << 8,       /* by the resolver */
};

struct move {
    const struct function *function; /* that the flow goes to */
    uint64_t address;                /* that it goes to, unless the kind says otherwise */
    uint32_t position;               /* the instructions before it */
    uint32_t debt;                   /* for MOVE_HOLD and MOVE_RELEASE: those of them in the stub */
    uint32_t mark;
    uint8_t kind;
    uint16_t flags;
};

struct mark_clock {
    uint64_t time;
    uint64_t millicycles; /* since the piece's first mark */
};

struct move_list {
    VEC(struct move) moves;
    VEC(uint32_t) unpaired;        /* indexes, in order; never of a MOVE_STEP */
    VEC(struct mark_clock) clocks; /* by mark */
    uint32_t nesting;              /* the paired calls go no deeper than this */
    uint32_t instructions;
    uint32_t gaps;
    uint64_t first_time; /* of what is selected; 0 if nothing is */
    uint64_t last_time;
};

/* Where a move lies in its piece. A stack's moments differ from these by a constant. */
static inline struct cost move_moment(const struct move_list *list, const struct move *move)
{
    struct mark_clock clock = list->clocks.items[move->mark];
    return (struct cost){move->position, clock.time, clock.millicycles, clock.time};
}

/* Whether a call that goes there starts a function, as opposed to a local subroutine. */
static inline uint32_t flags_of_call(const struct move *move, const struct function *caller)
{
    if (move->kind == MOVE_INTERRUPT)
        return FRAME_INTERRUPTS;
    bool is_local =
        move->function == caller && !(move->flags & MOVE_TO_ENTRY) && caller->entry != NO_ENTRY;
    return is_local ? FRAME_FOUND : 0;
}

#endif
