#include "analysis/calls/calls_question.h"

enum {
    MOST_IN_ORDER =
        24, /* A caller with more runs of calls than this has them folded by function. */
    MOST_NODES_IN_ORDER = 1 << 18,
    MOST_SELF_CALLS = 3, /* Deeper direct recursion is folded into one node. */
};

void folded_tree_deinit(struct folded_tree *tree)
{
    vec_deinit(&tree->nodes);
    map_deinit(&tree->latest);
}

static uint64_t key_of(uint32_t caller, const struct function *function)
{
    return (uint64_t)caller << 32 | function->index;
}

/* Returns the last node of a function under a caller, or 0. */
static uint32_t find_callee(const struct folded_tree *tree, uint32_t caller,
                            const struct function *function)
{
    uint32_t node = (uint32_t)(uintptr_t)map_get(&tree->latest, key_of(caller, function));
    /* It may have been given another caller since. */
    return tree->nodes.items[node].caller == caller ? node : 0;
}

static bool have_top(struct folded_tree *tree)
{
    return tree->nodes.count || vec_push(&tree->nodes, (struct folded_call){0});
}

/* Returns the new node, or 0 if memory ran out. */
static uint32_t add_callee(struct folded_tree *tree, uint32_t caller,
                           const struct function *function)
{
    uintptr_t index = tree->nodes.count;
    if (index == UINT32_MAX ||
        !vec_push(&tree->nodes, (struct folded_call){function, .caller = caller}) ||
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): a number, never followed */
        !map_put(&tree->latest, key_of(caller, function), (void *)index))
        return 0;
    struct folded_call *above = &tree->nodes.items[caller];
    *(above->last_callee ? &tree->nodes.items[above->last_callee].next : &above->first_callee) =
        (uint32_t)index;
    above->callee_count++;
    return above->last_callee = (uint32_t)index;
}

static bool recurses_deeply(const struct folded_tree *tree, uint32_t node,
                            const struct function *function)
{
    for (unsigned i = 0; i < MOST_SELF_CALLS; i++, node = tree->nodes.items[node].caller) {
        if (tree->nodes.items[node].function != function)
            return false;
    }
    return true;
}

static bool has_order(const struct folded_tree *tree, uint32_t node, bool is_folded)
{
    return !is_folded && tree->nodes.items[node].callee_count <= MOST_IN_ORDER;
}

bool folded_tree_enter(struct folded_tree *tree, const struct open_node *caller,
                       const struct function *function, struct open_node *open)
{
    if (!have_top(tree))
        return false;
    uint32_t above = caller ? caller->node : 0;
    bool keeps_order = has_order(tree, above, caller && caller->is_folded) &&
                       tree->nodes.count < MOST_NODES_IN_ORDER;
    uint32_t node = tree->nodes.items[above].last_callee;
    open->is_nested = recurses_deeply(tree, above, function);
    if (open->is_nested)
        node = above;
    else if (tree->nodes.items[node].function != function)
        node = keeps_order ? 0 : find_callee(tree, above, function);
    if ((!node || (!above && node <= tree->sealed)) && !(node = add_callee(tree, above, function)))
        return false;
    open->node = node;
    open->is_folded = tree->nodes.items[node].calls++ || !keeps_order;
    return true;
}

void folded_tree_seal(struct folded_tree *tree)
{
    tree->sealed = tree->nodes.count ? tree->nodes.items[0].last_callee : 0;
}

bool folded_tree_add_caller(struct folded_tree *tree, const struct function *function,
                            struct open_node *open)
{
    if (!have_top(tree))
        return false;
    struct folded_call *top = tree->nodes.items;
    uint32_t *link = tree->sealed ? &tree->nodes.items[tree->sealed].next : &top->first_callee;
    struct folded_call caller = {function, .first_callee = *link, .calls = 1};
    for (uint32_t callee = *link; callee; callee = tree->nodes.items[callee].next) {
        tree->nodes.items[callee].caller = (uint32_t)tree->nodes.count;
        caller.last_callee = callee;
        caller.callee_count++;
    }
    *link = 0;
    top->last_callee = tree->sealed;
    top->callee_count -= caller.callee_count;
    uint32_t node = add_callee(tree, 0, function);
    if (!node)
        return false;
    tree->nodes.items[node] = caller;
    *open = (struct open_node){.node = node};
    return true;
}

static void add_calls(struct folded_call *sum, const struct folded_call *more)
{
    sum->is_tail_call = more->is_tail_call && (sum->is_tail_call || !sum->calls);
    sum->flags |= more->flags;
    sum->calls += more->calls;
    sum->longest = MAX(sum->longest, more->longest);
    sum->total = cost_plus(sum->total, more->total);
}

/* A node that has been copied, and whose callees have yet to be. */
struct copied_node {
    uint32_t from;
    uint32_t to;
    bool is_folded;
};

static bool copy_settled(const struct folded_tree *tree, struct folded_tree *settled)
{
    VEC(struct copied_node) queue = {0};
    bool fits = have_top(settled) && vec_push(&queue, (struct copied_node){0});
    for (size_t i = 0; fits && i < queue.count; i++) {
        struct copied_node copied = queue.items[i];
        const struct folded_call *nodes = tree->nodes.items;
        bool folds = !has_order(tree, copied.from, copied.is_folded);
        for (uint32_t from = nodes[copied.from].first_callee; from && fits;
             from = nodes[from].next) {
            uint32_t to = folds ? find_callee(settled, copied.to, nodes[from].function) : 0;
            to = to ?: add_callee(settled, copied.to, nodes[from].function);
            fits = to &&
                   vec_push(&queue, (struct copied_node){from, to, folds || nodes[from].calls > 1});
            if (fits)
                add_calls(&settled->nodes.items[to], &nodes[from]);
        }
    }
    vec_deinit(&queue);
    return fits;
}

bool folded_tree_settle(struct folded_tree *tree)
{
    struct folded_tree settled = {.thread = tree->thread, .begin = tree->begin};
    bool fits = have_top(tree) && copy_settled(tree, &settled);
    folded_tree_deinit(tree);
    map_deinit(&settled.latest);
    *tree = settled;
    return fits;
}
