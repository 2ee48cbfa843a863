/*
 * A call tree: the exact cost of every call stack of every thread.
 *
 * It is a visitor's accumulator. Trees from several workers, shards and recordings add up.
 */
#ifndef PTSCOPE_ANALYSIS_TREE_CALL_TREE_H
#define PTSCOPE_ANALYSIS_TREE_CALL_TREE_H

#include "analysis/pass/pass.h"

/* The top level has one node for each thread, which has no function and no cost of its own. */
struct call_node {
    const struct function *function;
    const struct traced_thread *thread;
    uint32_t parent; /* An index. A thread's node is its own parent. */
    uint32_t end;    /* The index after its last descendant. */
    uint64_t calls;
    struct cost self;
    struct cost total;
};

/* The nodes are in preorder. Threads are sorted by their ids, and callees by function_compare(). */
struct call_tree {
    VEC(struct call_node) nodes;
    struct arena threads;
};

struct tree_fold;

MUST_USE struct error *tree_fold_create(unsigned workers, struct tree_fold **fold);

void tree_fold_destroy(struct tree_fold *fold);

/*
 * Passes over a recording. `also` is NULL, or a visitor of batches alone that shares the pass.
 * `journal` is NULL except in a shard (see `struct visitor`).
 */
MUST_USE struct error *tree_fold_run(struct tree_fold *fold, const struct recording *recording,
                                     const struct pass_options *options, const struct visitor *also,
                                     struct text *journal, struct pass_totals *totals);

/* Returns what one worker has seen so far. */
struct call_tally *tree_fold_tally(struct tree_fold *fold, unsigned worker);

/* Adds what the fold has seen in a pass to `tree`, which starts as all zeros. */
MUST_USE struct error *tree_fold_finish(struct tree_fold *fold, struct call_tree *tree);

/*
 * Limits the depth of the stacks, for a format that spells each one out and so would grow with the
 * square of a runaway recursion. Each function keeps its calls and its own cost.
 */
MUST_USE struct error *call_tree_limit_depth(struct call_tree *tree,
                                             struct function_table *functions,
                                             const struct notes *notes);

/* Replaces the scopes of a tree to which nothing more will be added by their inlined functions. */
MUST_USE struct error *call_tree_show_inlined(struct call_tree *tree);

void call_tree_deinit(struct call_tree *tree);

/* Some frames are found only when something returns to them, but a format that is written in order
 * of time must open them first. So a quick pass goes ahead of the one that writes, and learns which
 * function each root of a stack stands for. */

struct root {
    uint32_t number; /* The `root` of a call event. */
    uint32_t outer;  /* The root that stands for this one's own callers. */
    uint32_t depth;  /* How many frames are known from here outwards, with this one. */
    const struct function *function;
};

/* All zeros is empty. */
struct roots {
    VEC(struct root) list; /* Sorted by number. */
    struct pass_totals totals;
};

/* `steps` are those that the later pass will ask for. Deinitialise the roots even after an error.
 */
MUST_USE struct error *roots_init(const struct recording *recording,
                                  const struct pass_options *options, uint32_t steps,
                                  struct roots *roots);

/* Returns the root of that number, or NULL if nothing ever returns to it. */
const struct root *roots_find(const struct roots *roots, uint32_t number);

void roots_deinit(struct roots *roots);

#endif
