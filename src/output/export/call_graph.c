#include "output/export/call_graph.h"

#include "base/order.h"

static uint64_t edge_key(const struct function *caller, const struct function *callee)
{
    return (uint64_t)caller->index << 32 | callee->index;
}

/* `open_until` holds, for each function, the end of its latest outermost node. */
static bool sum_edges(const struct call_tree *tree, uint32_t *open_until, struct map *edges,
                      struct arena *arena)
{
    for (uint32_t i = 0; i < tree->nodes.count; i++) {
        const struct call_node *node = &tree->nodes.items[i];
        const struct function *caller = tree->nodes.items[node->parent].function;
        if (!node->function)
            continue;
        bool is_outermost = i >= open_until[node->function->index];
        if (is_outermost)
            open_until[node->function->index] = node->end;
        if (!caller)
            continue;

        struct call_edge *edge =
            map_get_or_add(edges, edge_key(caller, node->function), arena, sizeof(*edge));
        if (!edge)
            return false;
        edge->caller = caller;
        edge->callee = node->function;
        edge->calls += node->calls;
        if (is_outermost)
            edge->cost = cost_plus(edge->cost, node->total);
    }
    return true;
}

static const struct instruction_count *row_at(const struct counts *counts, struct code_place place)
{
    const struct instruction_count *rows = counts->instructions.items;
    size_t first = counts_find(counts, place.module, 0);
    if (first == counts->instructions.count)
        return NULL;
    uint64_t offset = place.address - rows[first].address + rows[first].offset;
    size_t found = counts_find(counts, place.module, offset);
    bool is_there = found < counts->instructions.count && rows[found].offset == offset &&
                    rows[found].function->module == place.module;
    return is_there ? &rows[found] : NULL;
}

/* A branch to a callee's entry that was taken as often as the callee was called made every call. */
static void find_sites(const struct counts *counts, const struct instruction_count *const *heads,
                       const struct map *edges)
{
    vec_for_each (branch, &counts->branches.list) {
        const struct instruction_count *to = row_at(counts, branch->to);
        const struct instruction_count *from =
            to && to == heads[to->function->index] ? row_at(counts, branch->from) : NULL;
        struct call_edge *edge =
            from ? map_get(edges, edge_key(from->function, to->function)) : NULL;
        if (edge && edge->calls == branch->count)
            edge->site = from;
    }
}

static int compare_functions(const struct function *a, const struct function *b)
{
    return a == b ? 0 : function_compare(a, b);
}

static int compare_edges(const void *first, const void *second)
{
    const struct call_edge *a = first, *b = second;
    return compare_functions(a->caller, b->caller) ?: compare_functions(a->callee, b->callee);
}

struct error *call_graph_init(const struct counted *counted,
                              const struct instruction_count *const *heads,
                              struct call_graph *graph)
{
    *graph = (struct call_graph){0};
    struct map edges = {0};
    struct arena arena = {0};
    uint32_t *open_until = calloc(function_table_count(counted->functions) + 1, sizeof(uint32_t));
    bool is_made = open_until && sum_edges(&counted->tally->tree, open_until, &edges, &arena);
    if (is_made)
        find_sites(&counted->tally->counts, heads, &edges);
    for (size_t i = 0; is_made && i < edges.capacity; i++) {
        const struct call_edge *edge = edges.slots[i].value;
        is_made = !edge || vec_push(&graph->edges, *edge);
    }
    vec_sort(&graph->edges, compare_edges);
    free(open_until);
    map_deinit(&edges);
    arena_deinit(&arena);
    return is_made ? NULL : error_no_memory();
}

const struct call_edge *call_graph_callees(const struct call_graph *graph,
                                           const struct function *caller, size_t *count)
{
    const struct call_edge *edges = graph->edges.items;
    size_t first =
        PARTITION_POINT(i, graph->edges.count, compare_functions(edges[i].caller, caller) < 0);
    for (*count = 0; first + *count < graph->edges.count && edges[first + *count].caller == caller;)
        ++*count;
    return *count ? &edges[first] : NULL;
}

void call_graph_deinit(struct call_graph *graph)
{
    vec_deinit(&graph->edges);
}
