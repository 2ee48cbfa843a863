/* Copies of stacks as they stood at a fork, which wait for the child to begin. */
#ifndef PTSCOPE_ANALYSIS_STACKS_FORK_STACKS_H
#define PTSCOPE_ANALYSIS_STACKS_FORK_STACKS_H

#include "analysis/stacks/stack_set.h"

/* All zeros is none. */
struct fork_stacks {
    struct map by_child;
    size_t frame_count; /* of those that wait; bounded, since a child may never be traced */
    struct arena arena;
};

void fork_stacks_deinit(struct fork_stacks *fork_stacks);

/*
 * For the thread with the key `child`, unless it has had one. The parent is on `stack`, and both
 * will go on at `address`. False if memory ran out.
 */
MUST_USE bool fork_stacks_add(struct fork_stacks *fork_stacks, uint64_t child,
                              const struct stack *stack, uint64_t address);

/* Puts its frames on the seat's empty stack. False if none waits for that thread and address. */
bool fork_stacks_claim(struct fork_stacks *fork_stacks, struct stack_set *set,
                       const struct stack_owner *owner, uint64_t address);

#endif
