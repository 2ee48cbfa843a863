/*
 * A stack op is something in a batch's flow that can change a call stack.
 *
 * A scan finds the ops, and pairs each call with its return, and a pause with the next start, where
 * nothing else could be meant. The resolver decides the rest, which need the real stack. Deciding a
 * paired op too would change nothing, so the result does not depend on where the batches are cut.
 *
 * A stub, such as a PLT entry, gets no frame. A transfer into one is completed where the flow comes
 * out, and the stub's instructions are charged to that target.
 */
#ifndef PTSCOPE_ANALYSIS_STACKS_STACK_OP_H
#define PTSCOPE_ANALYSIS_STACKS_STACK_OP_H

#include "analysis/core/inlined.h"

/* Partial results store the values of these kinds and of the flags below. */
enum op_kind {
    OP_CALL,      /* `address` is where the call will return to. */
    OP_INTERRUPT, /* `address` is where the interrupted code will go on. */
    OP_TAIL_CALL,
    OP_RETURN,     /* A scan can pair the transfers up to here. */
    OP_JUMP,       /* A jump into the middle of another function, or to another stack. */
    OP_STUB_ENTER, /* The flow breaks off in a stub, so the transfer into it must wait. */
    OP_STUB_LEAVE, /* The flow leaves a stub that it was not seen to enter. */

    OP_START, /* The flow starts. `function` is NULL if its thread is not selected. */
    OP_END,   /* The flow is not seen to go on, as at the end of a batch. */
    OP_PAUSE, /* Tracing ends. `address` is where it should begin again, or 0. */
    OP_GAP,
    OP_STEP,
};

enum op_flag {
    OP_TO_ENTRY = 1 << 0,
    OP_TO_KERNEL = 1 << 1,
    OP_INDIRECT = 1 << 2,
    OP_BEGINS_TRACE = 1 << 3,  /* An OP_START at which tracing begins. */
    OP_BY_CALL = 1 << 4,       /* An OP_STUB_ENTER by a call that returns to `address`. */
    OP_BY_RETURN = 1 << 5,     /* An OP_PAUSE or OP_STUB_LEAVE by a return instruction. */
    OP_STILL_IN_STUB = 1 << 6, /* An OP_STUB_ENTER in a stub that was entered earlier. */
    OP_LEAVES_KERNEL = 1 << 7, /* An OP_RETURN from the kernel to user space. */
    OP_ASYNCHRONOUS = 1 << 8,  /* An OP_PAUSE by no instruction, as at a fault at address 0. */
    OP_DECIDED = 1 << 9,       /* The resolver gets a copy, which lacks this flag. */
};

struct stack_op {
    const struct function *function; /* The function that the flow goes to. */
    uint64_t address;                /* The target, unless the kind says otherwise. */
    uint32_t position;               /* How many of the batch's instructions come before it. */
    uint32_t stub_instructions;      /* For the two stub ops, how many of those are in the stub. */
    uint32_t mark;
    uint8_t kind;
    uint16_t flags;
    const struct function *call_scope; /* For a call from inlined code, that scope. Or NULL. */
    const uint32_t *entry; /* The entry of the flow that runs next, or NULL if that is not known. */
};

/* Where an op lies on its batch's clock. */
struct op_time {
    uint64_t time; /* The interval's `stamped`, and the time of its instructions before the op. */
    uint32_t interval;
    uint32_t instructions; /* How many of the batch's, selected or not, come before it. */
};

struct op_list {
    VEC(struct stack_op) ops;
    VEC(struct op_time) times; /* One for each op. */
    VEC(uint32_t) unpaired;    /* Indexes of ops, in order. An OP_STEP is never listed. */
    struct batch_clock clock;
    bool has_inlined; /* The worker has met inlined code, in this batch or before. */
    bool has_paired_pauses;
    uint32_t nesting; /* The greatest depth of paired calls. */
    uint32_t instructions;
    uint32_t gaps;
    uint64_t first_time; /* These span what is selected, and are 0 if nothing is. */
    uint64_t last_time;
};

/* Whether it is a call, a tail call or a return that the resolver has not seen. */
static ALWAYS_INLINE bool op_is_paired_transfer(const struct stack_op *op)
{
    return likely(!(op->flags & OP_DECIDED) && op->kind <= OP_RETURN);
}

/* Returns where an op lies in its batch. A stack's moments differ from these by a constant. */
static ALWAYS_INLINE struct cost op_moment(const struct op_list *list, const struct stack_op *op)
{
    struct op_time time = list->times.items[op - list->ops.items];
    struct cost moment =
        interval_moment(&list->clock, &list->clock.intervals.items[time.interval], time.time);
    moment.instructions = op->position;
    return moment;
}

/* Returns how many of the batch's instructions, selected or not, ran before the op took place. */
static inline uint32_t op_instructions(const struct op_list *list, const struct stack_op *op)
{
    return list->times.items[op - list->ops.items].instructions;
}

static inline const struct interval *op_interval(const struct op_list *list,
                                                 const struct stack_op *op)
{
    return &list->clock.intervals.items[list->times.items[op - list->ops.items].interval];
}

/* Returns the time, in ticks, that orders an op among those of other streams. */
static inline uint64_t op_merge_time(const struct batch_view *view, const struct stack_op *op)
{
    return MAX(view->batch->marks.items[op->mark].merge_time, op_interval(view->ops, op)->unmarked);
}

/* Moves a walk on to where an op took place, unless it is there or further. */
static inline void op_skip_inlined(const struct op_list *list, const struct stack_op *op,
                                   struct inlined_walk *walk)
{
    /* The walk may be far behind, so it first jumps to the last op whose entry is known. */
    const struct stack_op *known = op;
    while (!known->entry && known > list->ops.items &&
           op_instructions(list, known) > walk->instructions)
        known--;
    if (known->entry && op_instructions(list, known) > walk->instructions &&
        op_instructions(list, known) <= op_instructions(list, op))
        inlined_walk_jump(walk, op_instructions(list, known), known->entry,
                          &walk->view->batch->marks.items[known->mark], op_interval(list, known));
    if (walk->instructions < op_instructions(list, op))
        inlined_walk_skip(walk, op_instructions(list, op));
}

/* Whether the code from an op to the next is sure not to be inlined. */
static inline bool op_precedes_no_inlined(const struct stack_op *op)
{
    return op->entry && op->function && !function_has_run_inlined(op->function);
}

/*
 * Hashes a call or a tail call with a number for the stack that it is made on. That comes from the
 * lookup before, so it takes only an addition.
 */
static ALWAYS_INLINE uint64_t op_hash(const struct stack_op *op, uint32_t stack)
{
    return (((uintptr_t)op->function + op->address) * 0x9e3779b97f4a7c15 >> 32) + stack;
}

/* Returns the flags of a call's frame. A call to a local subroutine starts no function. */
static inline uint32_t flags_of_call(const struct stack_op *op, const struct function *caller)
{
    if (op->kind == OP_INTERRUPT)
        return FRAME_INTERRUPTS;
    if (function_continues(caller, op->function))
        return FRAME_FOUND | FRAME_COPIED;
    bool is_local =
        op->function == caller && !(op->flags & OP_TO_ENTRY) && caller->entry != NO_ENTRY;
    return is_local ? FRAME_FOUND : 0;
}

#endif
