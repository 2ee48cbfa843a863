#include "analysis/edge_table.h"

uint32_t *activity_of(struct activity *activity, const struct function *function)
{
    while (unlikely(function->index >= activity->counts.count)) {
        if (!vec_push(&activity->counts, 0))
            return NULL;
    }
    return &activity->counts.items[function->index];
}

bool edge_table_add(struct edge_table *table, const struct function *caller,
                    const struct function *callee, const struct tally_sum *sum)
{
    uint64_t key = (uint64_t)(caller ? caller->index : UINT32_MAX) << 32 | callee->index;
    struct profile_edge *edge =
        map_get_or_add(&table->by_functions, key, &table->arena, sizeof(*edge));
    if (!edge || (!edge->callee && !vec_push(&table->edges, edge)))
        return false;
    edge->caller = caller;
    edge->callee = callee;
    tally_sum_add(&edge->sum, sum);
    return true;
}

bool edge_table_add_subtree(struct edge_table *table, const struct call_tree *tree, uint32_t top,
                            struct activity *activity, uint64_t *calls)
{
    const struct call_node *nodes = tree->nodes.items;
    uint32_t last = top;
    for (uint32_t i = top + 1; i < nodes[top].end; last = i++) {
        const struct call_node *node = &nodes[i];
        for (; last != node->parent; last = nodes[last].parent)
            activity->counts.items[nodes[last].function->index]--;

        uint32_t *active = activity_of(activity, node->function);
        if (!active)
            return false;
        struct tally_sum sum = {node->calls, node->self,
                                (*active)++ ? (struct cost){0} : node->total};
        if (!edge_table_add(table, nodes[node->parent].function, node->function, &sum))
            return false;
        *calls += node->calls;
    }
    for (; last != top; last = nodes[last].parent)
        activity->counts.items[nodes[last].function->index]--;
    return true;
}

void edge_table_deinit(struct edge_table *table)
{
    vec_deinit(&table->edges);
    map_deinit(&table->by_functions);
    arena_deinit(&table->arena);
}
