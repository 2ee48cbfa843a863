#include "output/export/call_graph.h"

#include "base/order.h"

struct function_facts {
    uint32_t open_until; /* the end of its latest outermost node */
    const struct function *behind_stub;
};

struct grapher {
    const struct counts *counts;
    struct function_facts *facts; /* by a function's index */
    struct map edges;
    struct arena arena;
};

static uint64_t edge_key(const struct function *caller, const struct function *callee)
{
    return (uint64_t)caller->index << 32 | callee->index;
}

static bool sum_edges(struct grapher *grapher, const struct call_tree *tree, struct cost *selves)
{
    for (uint32_t i = 0; i < tree->nodes.count; i++) {
        const struct call_node *node = &tree->nodes.items[i];
        const struct function *caller = tree->nodes.items[node->parent].function;
        if (!node->function)
            continue;
        uint32_t index = node->function->index;
        selves[index] = cost_plus(selves[index], node->self);
        bool is_outermost = i >= grapher->facts[index].open_until;
        if (is_outermost)
            grapher->facts[index].open_until = node->end;
        if (!caller)
            continue;

        struct call_edge *edge = map_get_or_add(&grapher->edges, edge_key(caller, node->function),
                                                &grapher->arena, sizeof(*edge));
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

/* The function whose entry a branch goes to, or NULL. `from` gets the branch itself. */
static const struct function *entered_by(const struct grapher *grapher,
                                         const struct transfer_count *branch,
                                         const struct instruction_count **from)
{
    const struct instruction_count *to = counts_at(grapher->counts, branch->to);
    if (!to || to->offset != to->function->entry)
        return NULL;
    *from = counts_at(grapher->counts, branch->from);
    return *from ? to->function : NULL;
}

/* A branch to a callee that was taken as often as the callee was called has made every call. */
static void find_sites(struct grapher *grapher)
{
    const struct instruction_count *from;
    vec_for_each (branch, &grapher->counts->branches.list) {
        const struct function *entered = entered_by(grapher, branch, &from);
        if (entered && entered->role != ROLE_STUB && from->function->role == ROLE_STUB)
            grapher->facts[from->function->index].behind_stub = entered;
    }
    vec_for_each (branch, &grapher->counts->branches.list) {
        const struct function *callee = entered_by(grapher, branch, &from);
        if (!callee)
            continue;
        callee = grapher->facts[callee->index].behind_stub ?: callee;
        struct call_edge *edge = map_get(&grapher->edges, edge_key(from->function, callee));
        if (edge && edge->calls == branch->count)
            edge->site = from;
    }
}

static int compare_edges(const void *first, const void *second)
{
    const struct call_edge *a = first, *b = second;
    return function_compare(a->caller, b->caller) ?: function_compare(a->callee, b->callee);
}

struct error *call_graph_init(const struct counted *counted, struct call_graph *graph)
{
    size_t functions = function_table_count(counted->functions) + 1;
    struct grapher grapher = {&counted->tally->counts,
                              .facts = calloc(functions, sizeof(*grapher.facts))};
    *graph = (struct call_graph){.selves = calloc(functions, sizeof(*graph->selves))};
    bool is_made =
        grapher.facts && graph->selves && sum_edges(&grapher, &counted->tally->tree, graph->selves);
    if (is_made)
        find_sites(&grapher);
    for (size_t i = 0; is_made && i < grapher.edges.capacity; i++) {
        const struct call_edge *edge = grapher.edges.slots[i].value;
        is_made = !edge || vec_push(&graph->edges, *edge);
    }
    vec_sort(&graph->edges, compare_edges);
    free(grapher.facts);
    map_deinit(&grapher.edges);
    arena_deinit(&grapher.arena);
    return is_made ? NULL : error_no_memory();
}

const struct call_edge *call_graph_callees(const struct call_graph *graph,
                                           const struct function *caller, size_t *count)
{
    const struct call_edge *edges = graph->edges.items;
    size_t first =
        PARTITION_POINT(i, graph->edges.count, function_compare(edges[i].caller, caller) < 0);
    for (*count = 0; first + *count < graph->edges.count && edges[first + *count].caller == caller;)
        ++*count;
    return *count ? &edges[first] : NULL;
}

void call_graph_deinit(struct call_graph *graph)
{
    vec_deinit(&graph->edges);
    free(graph->selves);
}
