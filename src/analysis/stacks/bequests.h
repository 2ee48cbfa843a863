/* Copies of stacks as they stood at a fork, which wait for the child to begin. */
#ifndef PTSCOPE_ANALYSIS_STACKS_BEQUESTS_H
#define PTSCOPE_ANALYSIS_STACKS_BEQUESTS_H

#include "analysis/stacks/yard.h"

/* All zeros is none. */
struct bequests {
    struct map by_child;
    size_t frame_count; /* of those that wait; bounded, since a child may never be traced */
    struct arena arena;
};

void bequests_deinit(struct bequests *bequests);

/*
 * For the thread with the key `child`, unless it has had one. The parent is on `stack`, and both
 * will go on at `address`. False if memory ran out.
 */
MUST_USE bool bequests_add(struct bequests *bequests, uint64_t child, const struct stack *stack,
                           uint64_t address);

/* Puts its frames on the seat's empty stack. False if none waits for that thread and address. */
bool bequests_claim(struct bequests *bequests, struct yard *yard, const struct seat *seat,
                    uint64_t address);

#endif
