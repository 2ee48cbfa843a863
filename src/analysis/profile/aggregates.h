/*
 * The sums that `profile` and the counting exports are written from: a flat profile, a call tree
 * and instruction counts. One pass gathers those that are asked for. They add up over recordings
 * and shards, and need no binary once they have been gathered.
 */
#ifndef PTSCOPE_ANALYSIS_PROFILE_AGGREGATES_H
#define PTSCOPE_ANALYSIS_PROFILE_AGGREGATES_H

#include "analysis/counts/counts.h"
#include "analysis/profile/profile.h"

enum call_detail {
    CALLS_NONE,
    CALLS_BY_CALLER, /* Gathers the flat profile. */
    CALLS_BY_STACK,  /* Gathers the call tree. */
};

struct aggregate_needs {
    enum call_detail calls;
    bool inlined;                        /* The calls also have the inlined functions. */
    const struct counts_options *counts; /* NULL if no counts are needed. */
    /* If set, says for which modules the counts also list the code that did not run. */
    bool (*lists_unrun)(const struct module *module, const void *context);
    const void *context;
};

/* All zeros is empty. */
struct aggregates {
    struct profile profile;
    struct call_tree tree;
    struct counts counts;
};

/* Passes over a recording. What it finds goes to `part` if that is set, and else is added up. */
MUST_USE struct error *aggregates_add(struct aggregates *sums, const struct aggregate_needs *needs,
                                      const struct recording *recording,
                                      const struct pass_options *options,
                                      struct pass_totals *totals, struct text *part);

/* Adds the parts that aggregates_add() wrote for each shard of a recording, given in order. */
MUST_USE struct error *aggregates_merge(struct aggregates *sums,
                                        const struct aggregate_needs *needs, struct wire *shards,
                                        size_t count);

void aggregates_deinit(struct aggregates *sums);

/* These two write and read the calls in a part. `also` is NULL, or a visitor of batches alone. */
MUST_USE struct error *tree_part_write(const struct recording *recording,
                                       const struct pass_options *options,
                                       const struct visitor *also, struct pass_totals *totals,
                                       struct text *out);
MUST_USE struct error *tree_part_merge(struct wire *shards, size_t count, struct call_tree *tree);

/* A call graph has a profile's edges in order, each with the instruction that made its calls. */
struct call_edge {
    const struct function *caller;
    const struct function *callee;
    uint64_t calls;
    /* A recursive call adds nothing, so the edges into a function add up to its total. */
    struct cost cost;
    /* The instruction that made all the calls, or NULL if there is no single one. */
    const struct instruction_count *site;
};

struct call_graph {
    VEC(struct call_edge) edges; /* Indexed by caller, then by callee. */
    struct cost *selves;         /* Each function's own cost, by its index. */
};

/* The caller must deinitialise the result even if this fails. */
MUST_USE struct error *call_graph_init(const struct aggregates *sums, struct function_table *table,
                                       struct call_graph *graph);

const struct call_edge *call_graph_callees(const struct call_graph *graph,
                                           const struct function *caller, size_t *count);

void call_graph_deinit(struct call_graph *graph);

#endif
