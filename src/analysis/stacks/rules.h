/*
 * The rules say what an op does to a stack. docs/call-stacks.md has them in prose.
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

#endif
