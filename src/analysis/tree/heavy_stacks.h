/*
 * The call stacks with the most instructions, in bounded memory.
 *
 * Up to its limit of stacks, it is exact. Beyond that, the lighter half are dropped from time to
 * time, and their costs go to their callers. One that comes back has lost at most the weight at
 * which stacks were last dropped, and is credited with that when the next are chosen. So no heavy
 * stack is missed for having begun late: this is Manku and Motwani's lossy counting. What is
 * dropped depends on the order in which tallies are added.
 */
#ifndef PTSCOPE_ANALYSIS_TREE_HEAVY_STACKS_H
#define PTSCOPE_ANALYSIS_TREE_HEAVY_STACKS_H

#include "analysis/tree/call_tally.h"

struct heavy_stacks;

MUST_USE struct error *heavy_stacks_create(size_t limit, struct heavy_stacks **stacks);

/* Accepts NULL. */
void heavy_stacks_destroy(struct heavy_stacks *stacks);

/* Any thread may call this. False if memory ran out, as for the next. */
MUST_USE bool heavy_stacks_add(struct heavy_stacks *stacks, const struct call_tally *tally);

/* Once for each tally, after the pass. */
MUST_USE bool heavy_stacks_add_links(struct heavy_stacks *stacks, const struct call_tally *tally);

/* How many instructions a node's total may lack, for each root of its thread. 0 if it is exact. */
uint64_t heavy_stacks_shortfall(const struct heavy_stacks *stacks);

/* As tree_fold_finish(). Each thread's total and greatest depth are exact. */
MUST_USE struct error *heavy_stacks_finish(struct heavy_stacks *stacks, struct call_tree *tree);

#endif
