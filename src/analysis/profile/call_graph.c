#include "analysis/profile/aggregates.h"

#include "base/order.h"

struct grapher {
    const struct counts *counts;
    /* For each stub's index, the function that it leads to. */
    const struct function **behind_stubs;
    struct map edges;
};

static uint64_t edge_key(const struct function *caller, const struct function *callee)
{
    return (uint64_t)caller->index << 32 | callee->index;
}

static int compare_edges(const void *first, const void *second)
{
    const struct call_edge *a = first, *b = second;
    return function_compare(a->caller, b->caller) ?: function_compare(a->callee, b->callee);
}

static bool list_edges(struct grapher *grapher, const struct profile *profile,
                       struct call_graph *graph)
{
    vec_for_each (item, &profile_source_table(profile)->edges) {
        const struct profile_edge *edge = *item;
        struct cost *self = &graph->selves[edge->callee->index];
        struct tally_sum sum = profile_edge_sum(edge);
        *self = cost_plus(*self, sum.self);
        struct call_edge call = {edge->caller, edge->callee, sum.calls, sum.total, NULL};
        if (edge->caller && !vec_push(&graph->edges, call))
            return false;
    }
    vec_sort(&graph->edges, compare_edges);
    vec_for_each (edge, &graph->edges) {
        if (!map_put(&grapher->edges, edge_key(edge->caller, edge->callee), edge))
            return false;
    }
    return true;
}

/* Returns the function whose entry a branch goes to, or NULL. `from` gets the branch itself. */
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
            grapher->behind_stubs[from->function->index] = entered;
    }
    vec_for_each (branch, &grapher->counts->branches.list) {
        const struct function *callee = entered_by(grapher, branch, &from);
        if (!callee)
            continue;
        callee = grapher->behind_stubs[callee->index] ?: callee;
        struct call_edge *edge =
            map_get(&grapher->edges, edge_key(from->inlined ?: from->function, callee));
        if (edge && edge->calls == branch->count)
            edge->site = from;
    }
}

struct error *call_graph_init(const struct aggregates *sums, struct function_table *table,
                              struct call_graph *graph)
{
    size_t functions = function_table_count(table) + 1;
    struct grapher grapher = {&sums->counts, .behind_stubs = calloc(functions, sizeof(void *))};
    *graph = (struct call_graph){.selves = calloc(functions, sizeof(*graph->selves))};
    bool is_made =
        grapher.behind_stubs && graph->selves && list_edges(&grapher, &sums->profile, graph);
    if (is_made)
        find_sites(&grapher);
    free(grapher.behind_stubs);
    map_deinit(&grapher.edges);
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
