/* The inside of a profile, which flattens call stacks into edges from caller to callee. */
#ifndef PTSCOPE_ANALYSIS_PROFILE_EDGE_TABLE_H
#define PTSCOPE_ANALYSIS_PROFILE_EDGE_TABLE_H

#include "analysis/profile/profile.h"
#include "analysis/tree/call_tally.h"

/* How often each function is on the current stack, by its index. All zeros is an empty stack. */
struct activity {
    VEC(uint32_t) counts;
};

/* Returns the function's count, or NULL if memory ran out. */
uint32_t *activity_of(struct activity *activity, const struct function *function);

/* Returns an edge, which starts without calls or costs, or NULL if memory ran out. */
struct profile_edge *edge_table_get(struct edge_table *table, const struct function *caller,
                                    const struct function *callee, uint32_t root);

void edge_table_deinit(struct edge_table *table);

struct open_edge {
    struct profile_edge *edge;
    struct cost spent_before;
};

/* The edges of one table that lead to the node at hand. */
struct edge_stack {
    struct edge_table *table;
    VEC(struct open_edge) open;
    struct activity activity;
    struct cost spent; /* All that has been charged so far. */
    bool failed;
};

/* A flattener adds stacks to tables of edges. Set the tables, and leave the rest as zeros. */
struct flattener {
    struct edge_stack compiled; /* Here a scope is a part of its host. */
    struct edge_stack source;   /* Here it is its inlined functions. The table may be NULL. */
    uint32_t root;
    uint64_t calls;
};

/* These also add the calls and the cost of the stacks to `sum`. False if memory ran out. */
MUST_USE bool flattener_add_origin(struct flattener *flattener, const struct node_store *store,
                                   const struct node_links *links,
                                   const struct stack_origin *origin, struct tally_sum *sum);
MUST_USE bool flattener_add_thread(struct flattener *flattener, const struct call_tree *tree,
                                   uint32_t top, struct tally_sum *sum);

void flattener_deinit(struct flattener *flattener);

/* A thread may be added several times, and settling then adds up its entries. */
MUST_USE bool profile_add_thread(struct profile *profile, const struct traced_thread *thread,
                                 const struct tally_sum *sum);
void profile_settle_threads(struct profile *profile);

/* The links of a pass. Each chain of them is one stack, from the outside in. All zeros is empty. */
struct root_chains {
    struct map by_outer;
    struct map by_inner;
    VEC(const struct root_link *) firsts; /* The outermost link of each chain. */
    struct map equal_roots;
    bool failed;
};

/* Adds one worker's links, which must outlive the chains. Settling follows the last worker. */
void root_chains_add(struct root_chains *chains, const struct call_tally *tally);
MUST_USE struct error *root_chains_settle(struct root_chains *chains);
void root_chains_deinit(struct root_chains *chains);

/* Returns one root for all that have the same place in equal chains, or 0 for one in no chain. */
uint32_t root_chains_unite(const struct root_chains *chains, uint32_t root);

static inline struct root_link *root_chains_next(const struct root_chains *chains,
                                                 const struct root_link *link)
{
    return map_get(&chains->by_outer, link->inner);
}

/* An edge with a copy of its root, so that sorting need not follow the pointer. */
struct rooted_edge {
    uint32_t root;
    const struct profile_edge *edge;
};

/* A root joiner unites the edges of roots that proved to be one stack. A caller found late gets the
 * whole cost of what ran above it, where calls of it become recursive. */
struct root_joiner {
    const struct root_chains *chains;
    VEC(struct rooted_edge) edges;
    struct activity activity;
    bool failed;
};

/* Adds one worker's edges, which must outlive the joiner. */
void root_joiner_add(struct root_joiner *joiner, const struct edge_table *table);

/* Adds every edge to the table, with no root, and deinitialises the joiner. */
MUST_USE struct error *root_joiner_finish(struct root_joiner *joiner, struct edge_table *table);

#endif
