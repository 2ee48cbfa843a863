/*
 * A branch walk follows a batch's flow beside its events, and charges each branch to the open call.
 *
 * A branch gets its item when the call first comes to it, which keeps the items in that order. Its
 * runs are at first only counted beside its entry of the flow, and are owed to the call until the
 * walk is settled. Addresses are needed only for a branch that is new to the walk, so they are
 * worked out only then.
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
    uint32_t runs; /* Those that it is owed. */
};

struct owed_entry {
    uint32_t entry;
    uint32_t item; /* An index into the items of the costs. */
};

enum {
    RECENT_JUMP_BITS = 12
};

/* Start with the two tables set, and the rest as zeros. */
struct branch_walk {
    struct part_table *parts;
    struct function_table *functions;
    VEC(uint32_t) states;      /* For each entry, an `enum entry_state`. */
    VEC(uint32_t) entry_parts; /* For each block and edge, the part of its conditional branch. */
    uint32_t greatest_part;    /* Among those. */
    VEC(struct owed_entry) owed_entries;
    VEC(struct walked_jump *) owed_jumps;
    struct map jumps; /* Holds parts by the key of a jump. */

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

/* Goes on up to an op, which must be the batch's. Without `costs` it only skips the branches. */
void branch_walk_advance(struct branch_walk *walk, const struct stack_op *op,
                         struct call_costs *costs);

/* Charges what is owed. Call it before a call opens or closes, and before the next batch begins. */
void branch_walk_settle(struct branch_walk *walk, struct call_costs *costs);

#endif
