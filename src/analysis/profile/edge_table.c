#include "analysis/profile/edge_table.h"

uint32_t *activity_of(struct activity *activity, const struct function *function)
{
    while (unlikely(function->index >= activity->counts.count)) {
        if (!vec_push(&activity->counts, 0))
            return NULL;
    }
    return &activity->counts.items[function->index];
}

struct profile_edge *edge_table_get(struct edge_table *table, const struct function *caller,
                                    const struct function *callee, uint32_t root)
{
    uint64_t hash =
        ((uint64_t)(caller ? caller->index : UINT32_MAX) << 32 | callee->index) ^ hash_u64(root);
    struct profile_edge *first = map_get(&table->by_hash, hash);
    for (struct profile_edge *edge = first; edge; edge = edge->same_hash) {
        if (edge->caller == caller && edge->callee == callee && edge->root == root)
            return edge;
    }
    struct profile_edge added = {.caller = caller,
                                 .callee = callee,
                                 .root = root,
                                 .has_fine_time = table->has_fine_time,
                                 .same_hash = first};
    struct profile_edge *edge = arena_copy(&table->arena, &added, sizeof(added));
    return edge && vec_push(&table->edges, edge) && map_put(&table->by_hash, hash, edge) ? edge
                                                                                         : NULL;
}

void edge_table_deinit(struct edge_table *table)
{
    vec_deinit(&table->edges);
    map_deinit(&table->by_hash);
    arena_deinit(&table->arena);
}
