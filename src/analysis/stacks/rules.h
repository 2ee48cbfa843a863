/*
 * What an op does to a stack: the rules of docs/call-stacks.md.
 *
 * Afterwards the top frame is that of the function that the op went to, unless that is a stub.
 */
#ifndef PTSCOPE_ANALYSIS_STACKS_RULES_H
#define PTSCOPE_ANALYSIS_STACKS_RULES_H

#include "analysis/stacks/stack_op.h"
#include "analysis/stacks/stack_set.h"

/* For the kinds before OP_START. The stack must have a frame. */
void rules_follow(struct stack_set *set, struct stack_owner *owner, const struct stack_op *op);

/* Follows a jump to a landing pad. False if no frame is in one of the calls that lead there. */
bool rules_catch(struct stack_set *set, struct stack_owner *owner, const struct stack_op *op,
                 struct call_sites throwers);

/* Tracing ends. Returns where it should begin again, or 0. */
uint64_t rules_pause(struct stack_set *set, struct stack_owner *owner, const struct stack_op *op);

/* The flow comes back from code that is not traced, which it left for `expected`. */
void rules_resume(struct stack_set *set, struct stack_owner *owner, const struct stack_op *op,
                  uint64_t expected);

/* The flow appears, and what led there is unknown. */
void rules_rejoin(struct stack_set *set, struct stack_owner *owner, const struct stack_op *op);

/* The same where nothing is missing: the stack was restored as it stood just before. */
void rules_take_up(struct stack_set *set, struct stack_owner *owner, const struct stack_op *op);

/* Nothing that the stack holds is of use any more. */
void rules_start_afresh(struct stack_set *set, struct stack_owner *owner,
                        const struct stack_op *op);

/* Whether the op goes where the top frame should return to. */
bool rules_expect(const struct stack *stack, const struct stack_op *op);

#endif
