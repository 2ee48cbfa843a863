/*
 * Range totals say what each function and each stack cost in the whole trace or in a range of time.
 * The page shows them as a table and as a flame graph.
 */
#ifndef PTSCOPE_VIEW_MODEL_RANGE_TOTALS_H
#define PTSCOPE_VIEW_MODEL_RANGE_TOTALS_H

#include "analysis/profile/profile.h"
#include "analysis/tree/call_tree.h"

/* A flame graph is the call tree with the threads of one name added up. */

enum {
    MAX_FLAME_NODES = 50000
};

struct flame_node {
    const struct function *function; /* NULL at depth 0. */
    const char *thread_name;         /* Only at depth 0. */
    uint32_t depth;
    uint64_t calls;
    uint64_t instructions; /* This and the time include the callees'. */
    uint64_t busy;
};

/* The nodes are in preorder. */
struct flame {
    VEC(struct flame_node) nodes;
    struct arena names;
    uint64_t threshold; /* The nodes with fewer instructions are left out. */
};

/* Keeps at most `limit` nodes: those with the most instructions. `flame` starts with no nodes. */
MUST_USE struct error *flame_build(const struct call_tree *tree, size_t limit, struct flame *flame);

/* Returns the flame's own threshold, or a higher one that no more than `limit` nodes reach. */
uint64_t flame_threshold(const struct flame *flame, size_t limit);

void flame_deinit(struct flame *flame);

/* Start with `max_stacks` set, and the rest as zeros. */
struct range_totals {
    size_t max_stacks; /* How many to hold during the pass. See struct heavy_stacks. */
    struct cost whole;
    struct profile_functions functions; /* They are exact, and the costliest comes first. */
    struct flame flame;
    uint64_t shortfall; /* How many instructions each node of the flame graph may lack. */
};

/*
 * `also` is as profile_add_recording() takes it. Where there are too many stacks a second pass
 * follows, of which it sees nothing. `tree` gets the stacks that the flame graph is made
 * of, and must be deinitialised even if this fails.
 */
MUST_USE struct error *
range_totals_add_recording(struct range_totals *range_totals, const struct recording *recording,
                           const struct pass_options *options, const struct visitor *also,
                           struct pass_totals *totals, struct call_tree *tree);

void range_totals_deinit(struct range_totals *range_totals);

#endif
