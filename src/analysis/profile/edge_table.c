#include "analysis/profile/edge_table.h"

uint32_t *activity_of(struct activity *activity, const struct function *function)
{
    while (unlikely(function->index >= activity->counts.count)) {
        if (!vec_push(&activity->counts, 0))
            return NULL;
    }
    return &activity->counts.items[function->index];
}

bool edge_table_add(struct edge_table *table, const struct profile_edge *like)
{
    uint64_t caller = like->caller ? like->caller->index : UINT32_MAX;
    uint64_t hash = (caller << 32 | like->callee->index) ^ hash_u64(like->root);
    struct profile_edge *first = map_get(&table->by_hash, hash);
    for (struct profile_edge *edge = first; edge; edge = edge->same_hash) {
        if (edge->caller == like->caller && edge->callee == like->callee &&
            edge->root == like->root) {
            tally_sum_add(&edge->sum, &like->sum);
            return true;
        }
    }
    struct profile_edge *edge = arena_copy(&table->arena, like, sizeof(*edge));
    if (edge) {
        edge->same_hash = first;
        edge->has_fine_time = table->has_fine_time;
    }
    return edge && vec_push(&table->edges, edge) && map_put(&table->by_hash, hash, edge);
}

bool edge_table_add_subtree(struct edge_table *table, const struct call_tree *tree, uint32_t top,
                            uint32_t root, struct activity *activity, uint64_t *calls)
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
        struct profile_edge edge = {nodes[node->parent].function, node->function, sum,
                                    .root = root};
        if (!edge_table_add(table, &edge))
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
    map_deinit(&table->by_hash);
    arena_deinit(&table->arena);
}
