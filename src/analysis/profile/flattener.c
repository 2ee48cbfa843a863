/*
 * Turns stacks into edges, in one walk over their nodes. An edge's total is all that is charged
 * between entering and leaving its callee, so the nodes need no totals of their own.
 */
#include "analysis/profile/edge_table.h"

static void enter_function(struct edge_stack *stack, const struct function *function, uint32_t root)
{
    const struct function *caller = stack->open.count ? vec_last(&stack->open)->edge->callee : NULL;
    struct profile_edge *edge = edge_table_get(stack->table, caller, function, root);
    uint32_t *active = activity_of(&stack->activity, function);
    if (edge && active && vec_push(&stack->open, (struct open_edge){edge, stack->spent}))
        ++*active;
    else
        stack->failed = true;
}

static void leave_function(struct edge_stack *stack)
{
    const struct open_edge *open = &stack->open.items[--stack->open.count];
    struct tally_sum *sum = &open->edge->sum;
    if (--stack->activity.counts.items[open->edge->callee->index] == 0)
        sum->total = cost_plus(sum->total, cost_minus(stack->spent, open->spent_before));
}

static void charge(struct edge_stack *stack, uint64_t calls, struct cost self)
{
    stack->spent = cost_plus(stack->spent, self);
    if (!stack->open.count)
        return;
    struct tally_sum *sum = &vec_last(&stack->open)->edge->sum;
    sum->calls += calls;
    sum->self = cost_plus(sum->self, self);
}

/* Enters each function that a scope was inlined through, from the outside in. */
/* NOLINTNEXTLINE(misc-no-recursion): MAX_INLINED_DEPTH bounds it */
static void enter_scope(struct edge_stack *stack, const struct function *scope, uint32_t root)
{
    if (scope->outer != scope->host)
        enter_scope(stack, scope->outer, root);
    enter_function(stack, scope->source, root);
}

static void enter_node(struct flattener *flattener, const struct function *function, uint64_t calls,
                       struct cost self)
{
    struct edge_stack *compiled = &flattener->compiled, *source = &flattener->source;
    uint64_t fine_time = self.fine_time;
    self.fine_time = 0;
    flattener->calls += calls;
    if (!function->host)
        enter_function(compiled, function, flattener->root);
    charge(compiled, calls, self);
    if (!source->table)
        return;

    if (function->host) {
        /* The host still has its scopes' time, which only the source's functions tell apart. */
        charge(source, 0, (struct cost){.fine_time = -fine_time});
        enter_scope(source, function, flattener->root);
        self.fine_time = fine_time;
    } else {
        enter_function(source, function, flattener->root);
    }
    charge(source, calls, self);
}

static void leave_node(struct flattener *flattener, const struct function *function)
{
    if (!function->host)
        leave_function(&flattener->compiled);
    if (!flattener->source.table)
        return;
    do {
        leave_function(&flattener->source);
        function = function->outer;
    } while (function && function->host);
}

static bool has_failed(const struct flattener *flattener)
{
    return flattener->compiled.failed || flattener->source.failed;
}

static void begin(struct flattener *flattener, uint32_t root, struct cost self)
{
    flattener->root = root;
    flattener->calls = 0;
    flattener->compiled.spent = self;
    flattener->compiled.spent.fine_time = 0;
}

static bool finish(const struct flattener *flattener, struct tally_sum *sum)
{
    struct cost spent = flattener->compiled.spent;
    tally_sum_add(sum, &(struct tally_sum){flattener->calls, spent, spent});
    return !has_failed(flattener);
}

bool flattener_add_origin(struct flattener *flattener, const struct node_store *store,
                          const struct node_links *links, const struct stack_origin *origin,
                          struct tally_sum *sum)
{
    const struct stored_node *nodes = store->nodes.items;
    uint32_t last = origin->node, next = links[last].first_child;
    begin(flattener, origin->root, nodes[last].self);
    while (!has_failed(flattener) && (next != NO_NODE || last != origin->node)) {
        if (next != NO_NODE) {
            enter_node(flattener, nodes[next].function, nodes[next].calls, nodes[next].self);
            last = next;
            next = links[last].first_child;
        } else {
            leave_node(flattener, nodes[last].function);
            next = links[last].next_sibling;
            last = nodes[last].parent;
        }
    }
    return finish(flattener, sum);
}

bool flattener_add_thread(struct flattener *flattener, const struct call_tree *tree, uint32_t top,
                          struct tally_sum *sum)
{
    const struct call_node *nodes = tree->nodes.items;
    uint32_t last = top, next = top + 1;
    begin(flattener, 0, nodes[top].self);
    while (!has_failed(flattener) && (next < nodes[last].end || last != top)) {
        if (next < nodes[last].end) {
            enter_node(flattener, nodes[next].function, nodes[next].calls, nodes[next].self);
            last = next++;
        } else {
            leave_node(flattener, nodes[last].function);
            last = nodes[last].parent;
        }
    }
    return finish(flattener, sum);
}

static void edge_stack_deinit(struct edge_stack *stack)
{
    vec_deinit(&stack->open);
    vec_deinit(&stack->activity.counts);
}

void flattener_deinit(struct flattener *flattener)
{
    edge_stack_deinit(&flattener->compiled);
    edge_stack_deinit(&flattener->source);
}
