/*
 * A branch walk follows a batch's flow beside its events, and charges each branch to the open call.
 *
 * The walk remembers the part of each entry's branch. Addresses are needed only for a branch that
 * is new to it, so they are worked out only then.
 */
#ifndef PTSCOPE_ANALYSIS_LATENCY_BRANCH_WALK_H
#define PTSCOPE_ANALYSIS_LATENCY_BRANCH_WALK_H

#include "analysis/latency/call_costs.h"
#include "analysis/latency/parts.h"
#include "analysis/stacks/stack_op.h"

/* An indirect jump from one block to another. */
struct walked_jump {
    uint64_t key;
    uint32_t part;
};

enum {
    RECENT_JUMP_BITS = 12
};

/* Start with the two tables set, and the rest as zeros. */
struct branch_walk {
    struct part_table *parts;
    struct function_table *functions;
    VEC(uint32_t) states; /* For each entry, an `enum entry_state`. */
    struct map jumps;     /* Holds parts by the key of a jump. */

    const struct batch_view *view;
    size_t next_mark;
    const uint32_t *next;       /* The next entry of the flow. */
    struct flow_cursor located; /* The last place in this span whose address is known. */
    uint32_t instructions;      /* How many of the batch's come before `next`. */
    const struct stack_op *op;  /* The last that it has gone to, or NULL. */
    uint32_t system_calls;      /* Counts those that it charges, for its owner to take. */
    bool failed;

    struct walked_jump recent_jumps[1 << RECENT_JUMP_BITS];
};

void branch_walk_deinit(struct branch_walk *walk);

void branch_walk_begin(struct branch_walk *walk, const struct batch_view *view);

/* Goes on up to an op, which must be the batch's. Without `costs` it only skips the branches.
 * All of a walk's calls that give `costs` must give the same. */
void branch_walk_advance(struct branch_walk *walk, const struct stack_op *op,
                         struct call_costs *costs);

#endif
