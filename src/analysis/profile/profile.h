/*
 * A flat profile: the exact calls and costs of each function, and of each pair of caller and
 * callee.
 *
 * A total counts each instruction once, however often its function is on the stack. So a call made
 * while the callee is already active adds to the calls of its edge, and nothing to the total.
 */
#ifndef PTSCOPE_ANALYSIS_PROFILE_PROFILE_H
#define PTSCOPE_ANALYSIS_PROFILE_PROFILE_H

#include "analysis/tree/call_tree.h"
#include "base/map.h"

struct tally_sum {
    uint64_t calls;
    struct cost self;
    struct cost total;
};

struct profile_edge {
    const struct function *caller; /* NULL for the bottom of a stack. */
    const struct function *callee;
    struct tally_sum sum; /* The callee's calls and costs. */
    uint32_t root;        /* It keeps edges apart during a pass, and is 0 in a profile. */
    bool has_fine_time;
    struct profile_edge *same_hash;
};

/* All zeros is empty. */
struct edge_table {
    bool has_fine_time;
    VEC(struct profile_edge *) edges; /* In no order. */
    struct map by_hash;
    struct arena arena;
};

struct profile_thread {
    const struct traced_thread *thread;
    struct tally_sum sum;
};

/* All zeros is empty. Recordings add up in it. */
struct profile {
    struct edge_table table;            /* Of the functions as they were compiled. */
    struct edge_table source_table;     /* With the inlined ones, if followed. See cost_round(). */
    VEC(struct profile_thread) threads; /* In the order of traced_thread_compare(). */
    struct arena arena;
    struct heavy_stacks *stacks; /* If the caller sets this, it gets the stacks of one pass. */
};

struct profile_function {
    const struct function *function;
    struct tally_sum sum;
};

struct profile_functions {
    VEC(struct profile_function) list;
};

static inline void tally_sum_add(struct tally_sum *sum, const struct tally_sum *more)
{
    sum->calls += more->calls;
    sum->self = cost_plus(sum->self, more->self);
    sum->total = cost_plus(sum->total, more->total);
}

/* Returns the table that has the inlined functions, if there were any. */
static inline const struct edge_table *profile_source_table(const struct profile *profile)
{
    return profile->source_table.edges.count ? &profile->source_table : &profile->table;
}

/* Returns an edge's sum, from either table, in whole nanoseconds. */
static inline struct tally_sum profile_edge_sum(const struct profile_edge *edge)
{
    return edge->has_fine_time ? (struct tally_sum){edge->sum.calls, cost_round(edge->sum.self),
                                                    cost_round(edge->sum.total)}
                               : edge->sum;
}

MUST_USE struct error *profile_add_tree(struct profile *profile, const struct call_tree *tree,
                                        bool follows_inlined);

/* Passes over a recording and adds it, in memory that does not grow with the number of stacks.
 * `also` may be NULL. If it takes events it must take pairs too, and leave their `reached`
 * alone. */
MUST_USE struct error *profile_add_recording(struct profile *profile,
                                             const struct recording *recording,
                                             const struct pass_options *options,
                                             const struct visitor *also,
                                             struct pass_totals *totals);

/* Lists each function's sum over its callers, in the order of function_compare(). */
MUST_USE struct error *profile_list_functions(const struct edge_table *table,
                                              struct profile_functions *functions);

void profile_deinit(struct profile *profile);

#endif
