/*
 * The rules say what an op does to a stack. docs/users/call-stacks.md has them in prose.
 *
 * After each rule, the top frame is of the function that the op went to, unless that is a stub.
 */
#ifndef PTSCOPE_ANALYSIS_STACKS_RULES_H
#define PTSCOPE_ANALYSIS_STACKS_RULES_H

#include "analysis/stacks/stack_op.h"
#include "analysis/stacks/stack_set.h"

/* Follows a call, a return, a jump or a stub op. The stack must have a frame. */
void rules_follow(struct stack_set *set, struct stack_owner *owner, const struct stack_op *op);

/* Follows a jump to a landing pad. Returns false if no frame is in a call that throws there. */
bool rules_catch(struct stack_set *set, struct stack_owner *owner, const struct stack_op *op,
                 struct call_sites throwers);

/* Follows the end of tracing. Returns the address at which it should begin again, or 0. */
uint64_t rules_pause(struct stack_set *set, struct stack_owner *owner, const struct stack_op *op);

/*
 * Takes the op at which tracing begins again, before any time passes. If a frame has jumped out of
 * a filter and will return to untraced code, its end cannot be seen, so it is left unfinished.
 * Returns what to expect in place of `expected`.
 */
uint64_t rules_give_up_jump(struct stack_set *set, struct stack_owner *owner,
                            const struct stack_op *op, uint64_t expected);

/* Follows the flow's return from untraced code, which should have come back to `expected`. */
void rules_resume(struct stack_set *set, struct stack_owner *owner, const struct stack_op *op,
                  uint64_t expected);

/* Finds a frame for flow that appears after missing trace. */
void rules_rejoin(struct stack_set *set, struct stack_owner *owner, const struct stack_op *op);

/* Finds a frame for flow on a stack that was restored or inherited, so that nothing is missing. */
void rules_take_up(struct stack_set *set, struct stack_owner *owner, const struct stack_op *op);

/* Empties the stack and starts it with the op's function, as after an exec. */
void rules_start_afresh(struct stack_set *set, struct stack_owner *owner,
                        const struct stack_op *op);

/* Whether the op goes where the top frame should return to. */
bool rules_expect(const struct stack *stack, const struct stack_op *op);

/*
 * The rest are the steps that the rules are made of. rule_steps.c has those on one stack, and
 * switching.c those from one stack to another. v8_frames.c has those for frames that V8 rewrites.
 * rules.c decides which of them an op takes.
 */

/* An op, and everything that applying it can change. */
struct rule_input {
    struct stack_set *set;
    struct stack_log *log;
    struct stack_owner *owner;
    const struct stack_op *op;
};

static inline struct live_frame *top_frame(const struct rule_input *in)
{
    return stack_top(in->owner->stack);
}

static inline size_t stack_depth(const struct rule_input *in)
{
    return in->owner->stack->frames.count;
}

static inline struct frame_exit plain_exit(const struct rule_input *in)
{
    return (struct frame_exit){.in_kernel = in->op->flags & OP_TO_KERNEL};
}

static inline void pop_frame(const struct rule_input *in, uint32_t flags)
{
    stack_pop(in->log, in->owner->stack, flags);
}

static inline void unwind_to(const struct rule_input *in, size_t depth, uint32_t flags)
{
    stack_unwind(in->log, in->owner->stack, depth, flags);
}

/* These three push a frame of the function that the op goes to. */
void push_frame(const struct rule_input *in, uint64_t return_address, uint32_t flags,
                struct frame_exit exit);
void push_handler_frame(const struct rule_input *in, uint64_t interrupted);
void replace_top_frame(const struct rule_input *in, uint32_t flags);

/* Adds the function that the op goes to as the caller of all that the empty stack has run. */
void find_caller_frame(const struct rule_input *in);

/* The op has led into the top frame, so this replaces that frame if it is of another function. */
void settle_top_frame(const struct rule_input *in);

enum likeness {
    BY_LANDING,
    BY_RETURN_ADDRESS,
    BY_FUNCTION
};

/* These return false if no frame fits the op. Otherwise they unwind to the nearest that does. */
bool unwinds_by(const struct rule_input *in, enum likeness likeness, uint32_t flags);
bool returns_plainly(const struct rule_input *in);

bool switches_to_parked(const struct rule_input *in);
bool switches_by_exchange(const struct rule_input *in);
void switch_to_new(const struct rule_input *in, uint64_t return_address, uint32_t flags);
void switch_to_unknown(const struct rule_input *in);

/* Follows an op that leaves a function whose name says that it switches stacks. */
void switch_by_name(const struct rule_input *in);

/* Follows an indirect jump into the middle of another function, if V8's ways explain it. */
bool jumps_in_v8(const struct rule_input *in);

/*
 * Follows a return that the top frame does not expect, if V8's ways explain it. If they do not, it
 * may still have left a rebuilt frame, but never the last frame of the stack.
 */
bool returns_in_v8(const struct rule_input *in);

#endif
