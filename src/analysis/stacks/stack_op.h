/*
 * Ops: what a batch's flow does that can change a call stack.
 *
 * A scan finds them, and pairs each call with its return where nothing else could be meant. The
 * resolver decides the rest, which need the real stack. Deciding a paired op too would change
 * nothing, so the result does not depend on where the batches are cut.
 *
 * Stubs make no ops. A transfer into one is completed where it comes out, and the stub's
 * instructions are a debt that the target pays.
 */
#ifndef PTSCOPE_ANALYSIS_STACKS_STACK_OP_H
#define PTSCOPE_ANALYSIS_STACKS_STACK_OP_H

#include "analysis/core/calls.h"

/* Partial results hold the values of both of these. */
enum op_kind {
    OP_CALL,      /* `address` is where it will return */
    OP_INTERRUPT, /* likewise */
    OP_TAIL_CALL,
    OP_RETURN,
    OP_JUMP,       /* into the middle of another function, or out of a switch of stacks */
    OP_STUB_ENTER, /* the flow breaks off in a stub, whose transfer must wait */
    OP_STUB_LEAVE, /* it comes out of a stub that it was not seen to go into */

    OP_START, /* the flow starts; there is no `function` if its thread is not selected */
    OP_END,   /* the flow is not seen to go on */
    OP_PAUSE, /* tracing ends; `address` is where it should begin again, or 0 */
    OP_GAP,
    OP_STEP,
};

enum op_flag {
    OP_TO_ENTRY = 1 << 0,
    OP_TO_KERNEL = 1 << 1,
    OP_INDIRECT = 1 << 2,
    OP_BEGINS_TRACE = 1 << 3,  /* for OP_START */
    OP_BY_CALL = 1 << 4,       /* for OP_STUB_ENTER, with `address` as for a call */
    OP_BY_RETURN = 1 << 5,     /* for OP_PAUSE and OP_STUB_LEAVE */
    OP_HELD_AGAIN = 1 << 6,    /* for OP_STUB_ENTER, where a release was due */
    OP_LEAVES_KERNEL = 1 << 7, /* for OP_RETURN */
    OP_DECIDED = 1 << 8,       /* by the resolver */
};

struct stack_op {
    const struct function *function; /* that the flow goes to */
    uint64_t address;                /* that it goes to, unless the kind says otherwise */
    uint32_t position;               /* the instructions before it */
    uint32_t stub_instructions; /* for OP_STUB_ENTER and OP_STUB_LEAVE: those of them in the stub */
    uint32_t mark;
    uint8_t kind;
    uint16_t flags;
};

struct mark_clock {
    uint64_t time;
    uint64_t millicycles; /* since the batch's first mark */
};

struct op_list {
    VEC(struct stack_op) ops;
    VEC(uint32_t) unpaired;        /* indexes, in order; never of a OP_STEP */
    VEC(struct mark_clock) clocks; /* by mark */
    uint32_t nesting;              /* the paired calls go no deeper than this */
    uint32_t instructions;
    uint32_t gaps;
    uint64_t first_time; /* of what is selected; 0 if nothing is */
    uint64_t last_time;
};

/* Where an op lies in its batch. A stack's moments differ from these by a constant. */
static inline struct cost op_moment(const struct op_list *list, const struct stack_op *op)
{
    struct mark_clock clock = list->clocks.items[op->mark];
    return (struct cost){op->position, clock.time, clock.millicycles, clock.time};
}

/* Whether a call that goes there starts a function, as opposed to a local subroutine. */
static inline uint32_t flags_of_call(const struct stack_op *op, const struct function *caller)
{
    if (op->kind == OP_INTERRUPT)
        return FRAME_INTERRUPTS;
    bool is_local =
        op->function == caller && !(op->flags & OP_TO_ENTRY) && caller->entry != NO_ENTRY;
    return is_local ? FRAME_FOUND : 0;
}

#endif
