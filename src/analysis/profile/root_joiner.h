/*
 * Joins the edges of roots that turned out to be one stack. A caller that was found late gets the
 * whole cost of what ran above it, and the calls of it that were made there become recursive.
 */
#ifndef PTSCOPE_ANALYSIS_PROFILE_ROOT_JOINER_H
#define PTSCOPE_ANALYSIS_PROFILE_ROOT_JOINER_H

#include "analysis/profile/edge_table.h"
#include "analysis/tree/call_tally.h"

/* The root is beside it so that sorting need not follow the pointer. */
struct rooted_edge {
    uint32_t root;
    const struct profile_edge *edge;
};

/* All zeros is an empty one. */
struct root_joiner {
    VEC(struct rooted_edge) edges;
    struct map links; /* by outer root */
    struct map inner_roots;
    struct activity activity;
    VEC(const struct root_link *) chain;
    bool failed;
};

/* One worker's edges and links, which must outlive the joiner. */
void root_joiner_add(struct root_joiner *joiner, const struct edge_table *table,
                     const struct call_tally *tally);

/* Adds every edge to the table, with no root, and deinitialises the joiner. */
MUST_USE struct error *root_joiner_finish(struct root_joiner *joiner, struct edge_table *table);

#endif
