#include "analysis/profile/edge_table.h"

#include "base/order.h"

void root_joiner_add(struct root_joiner *joiner, const struct edge_table *table)
{
    vec_for_each (edge, &table->edges)
        joiner->failed |= !vec_push(&joiner->edges, (struct rooted_edge){(*edge)->root, *edge});
}

static int compare_roots(const void *a, const void *b)
{
    return COMPARE(((const struct rooted_edge *)a)->root, ((const struct rooted_edge *)b)->root);
}

/* Returns the index of the first edge whose root is that one or a later one. */
static size_t first_edge(const struct root_joiner *joiner, uint64_t root)
{
    return PARTITION_POINT(i, joiner->edges.count, joiner->edges.items[i].root < root);
}

static struct cost cost_of_root(const struct root_joiner *joiner, uint64_t root)
{
    struct cost cost = {0};
    for (size_t i = first_edge(joiner, root), end = first_edge(joiner, root + 1); i < end; i++)
        cost = cost_plus(cost, joiner->edges.items[i].edge->sum.self);
    return cost;
}

static void add_edge(struct root_joiner *joiner, struct profile_edge edge, struct edge_table *table)
{
    const uint32_t *active = activity_of(&joiner->activity, edge.callee);
    if (active && *active)
        edge.sum.total = (struct cost){0};
    struct profile_edge *joined = edge_table_get(table, edge.caller, edge.callee, 0);
    if (joined)
        tally_sum_add(&joined->sum, &edge.sum);
    joiner->failed |= !active || !joined;
}

static void add_root(struct root_joiner *joiner, uint64_t root, const struct function *caller,
                     struct edge_table *table)
{
    for (size_t i = first_edge(joiner, root), end = first_edge(joiner, root + 1); i < end; i++) {
        struct profile_edge edge = *joiner->edges.items[i].edge;
        edge.caller = edge.caller ? edge.caller : caller;
        add_edge(joiner, edge, table);
    }
}

/* Adds the edges of an outermost root, and then of each root that is linked inside it. */
static void add_chain(struct root_joiner *joiner, const struct root_link *first,
                      struct edge_table *table)
{
    const struct root_chains *chains = joiner->chains;
    uint32_t outermost = first->outer;
    struct cost inside = {0};
    for (const struct root_link *link = first; link; link = root_chains_next(chains, link)) {
        inside = cost_plus(inside, cost_of_root(joiner, link->inner));
        joiner->failed |= !activity_of(&joiner->activity, link->caller);
    }
    if (joiner->failed)
        return;

    const struct function *caller = NULL;
    add_root(joiner, outermost, caller, table);
    for (const struct root_link *link = first; link; link = root_chains_next(chains, link)) {
        add_edge(joiner, (struct profile_edge){caller, link->caller, .sum.total = inside}, table);
        caller = link->caller;
        joiner->activity.counts.items[caller->index]++;
        add_root(joiner, link->inner, caller, table);
        inside = cost_minus(inside, cost_of_root(joiner, link->inner));
    }
    for (const struct root_link *link = first; link; link = root_chains_next(chains, link))
        joiner->activity.counts.items[link->caller->index]--;
}

struct error *root_joiner_finish(struct root_joiner *joiner, struct edge_table *table)
{
    vec_sort(&joiner->edges, compare_roots);
    vec_for_each (first, &joiner->chains->firsts)
        add_chain(joiner, *first, table);
    for (size_t i = 0; i < joiner->edges.count;) {
        uint32_t root = joiner->edges.items[i].root;
        if (!map_get(&joiner->chains->equal_roots, root))
            add_root(joiner, root, NULL, table);
        i = first_edge(joiner, root + 1ULL);
    }
    vec_deinit(&joiner->edges);
    vec_deinit(&joiner->activity.counts);
    return joiner->failed ? error_no_memory() : NULL;
}
