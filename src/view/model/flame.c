#include "view/model/range_totals.h"

#include "base/order.h"

/* Consecutive nodes of the builder that have the same path, and become one flame node. */
struct run {
    size_t first;
    size_t end;
    uint32_t depth;
};

struct builder {
    const struct call_tree *tree;
    struct flame *flame;
    size_t limit;
    VEC(const struct call_node *) nodes;
    VEC(struct run) pending;
};

static int compare_nodes(const void *left, const void *right)
{
    const struct call_node *a = *(const struct call_node *const *)left;
    const struct call_node *b = *(const struct call_node *const *)right;
    return a->function ? function_compare(a->function, b->function)
                       : strcmp(a->thread->name, b->thread->name);
}

/* This and the next two return false if memory ran out. */
static bool list_siblings(struct builder *builder, size_t first, size_t end)
{
    const struct call_node *nodes = builder->tree->nodes.items;
    for (size_t i = first; i < end; i = nodes[i].end) {
        if (!vec_push(&builder->nodes, &nodes[i]))
            return false;
    }
    return true;
}

/* Groups the nodes from `first` on into runs. The last is taken first, so nodes can be dropped. */
static bool add_runs(struct builder *builder, size_t first, uint32_t depth)
{
    const struct call_node **nodes = builder->nodes.items;
    size_t count = builder->nodes.count;
    if (count > first)
        qsort(nodes + first, count - first, sizeof(*nodes), compare_nodes);
    for (size_t end = first + 1; end <= count; end++) {
        if (end < count && compare_nodes(&nodes[first], &nodes[end]) == 0)
            continue;
        if (!vec_push(&builder->pending, (struct run){first, end, depth}))
            return false;
        first = end;
    }
    return true;
}

static void prune(struct builder *builder)
{
    struct flame *flame = builder->flame;
    flame->threshold = flame_threshold(flame, builder->limit);
    size_t kept = 0;
    vec_for_each (node, &flame->nodes) {
        if (node->instructions >= flame->threshold)
            flame->nodes.items[kept++] = *node;
    }
    flame->nodes.count = kept;
}

static bool add_node(struct builder *builder, struct run run)
{
    struct flame *flame = builder->flame;
    const struct call_node *some = builder->nodes.items[run.first];
    struct flame_node sum = {some->function, .depth = run.depth};
    builder->nodes.count = run.end;
    for (size_t i = run.first; i < run.end; i++) {
        sum.calls += builder->nodes.items[i]->calls;
        sum.instructions += builder->nodes.items[i]->total.instructions;
        sum.busy += builder->nodes.items[i]->total.busy;
    }
    if (sum.instructions < flame->threshold || !(sum.instructions || sum.busy))
        return true;
    if (!sum.function &&
        !(sum.thread_name = arena_strndup(&flame->names, some->thread->name, SIZE_MAX)))
        return false;

    for (size_t i = run.first; i < run.end; i++) {
        const struct call_node *node = builder->nodes.items[i];
        if (!list_siblings(builder, (size_t)(node - builder->tree->nodes.items) + 1, node->end))
            return false;
    }
    return vec_push(&flame->nodes, sum) && add_runs(builder, run.end, run.depth + 1);
}

struct error *flame_build(const struct call_tree *tree, size_t limit, struct flame *flame)
{
    struct builder builder = {tree, flame, .limit = limit};
    bool is_built = list_siblings(&builder, 0, tree->nodes.count) && add_runs(&builder, 0, 0);
    while (is_built && builder.pending.count) {
        is_built = add_node(&builder, builder.pending.items[--builder.pending.count]);
        if (flame->nodes.count > 2 * limit)
            prune(&builder);
    }
    prune(&builder);
    vec_deinit(&builder.nodes);
    vec_deinit(&builder.pending);
    return is_built ? NULL : error_no_memory();
}

static size_t count_reaching(const struct flame *flame, uint64_t instructions)
{
    size_t count = 0;
    vec_for_each (node, &flame->nodes)
        count += node->instructions >= instructions;
    return count;
}

uint64_t flame_threshold(const struct flame *flame, size_t limit)
{
    if (flame->nodes.count <= limit)
        return flame->threshold;
    return 1ULL << PARTITION_POINT(power, 63, count_reaching(flame, 1ULL << power) > limit);
}

void flame_deinit(struct flame *flame)
{
    vec_deinit(&flame->nodes);
    arena_deinit(&flame->names);
}
