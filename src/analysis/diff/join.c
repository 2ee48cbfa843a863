/* Lays the call trees of the two recordings over each other, by the names of their functions. */
#include "analysis/core/builds.h"
#include "analysis/diff/diff.h"
#include "base/order.h"

/* The calls from one function to another. */
struct pair {
    bool is_present[DIFF_SIDES];
    size_t path; /* An index of the paths plus 1, or 0. */
};

struct joiner {
    struct diff *diff;
    struct interner names;
    struct map by_name;
    struct map pairs;
    struct arena arena;
    unsigned *sides_of;           /* By a module's index, a bit for each side that ran it. */
    struct diff_function **named; /* By a function's index. */
    struct diff_stack **stacks[DIFF_SIDES]; /* By a node's index. */
};

/* A function without a symbol goes by its offset, which means nothing in another build. */
static bool is_unnamed(const struct joiner *joiner, const struct function *function)
{
    return joiner->sides_of[function->module->index] != (1U << DIFF_SIDES) - 1 &&
           (function->entry == NO_ENTRY || strstr(function->name, "+0x"));
}

static struct diff_function *add_function(struct joiner *joiner, const struct function *function)
{
    struct diff *diff = joiner->diff;
    const char *name = UNKNOWN_NAME;
    if (!is_unnamed(joiner, function))
        name = arena_strndup(&diff->arena, function->name, source_name_length(function));
    const char *key = name ? intern(&joiner->names, name, 0, strlen(name) + 1) : NULL;
    struct diff_function *named =
        key ? map_get_or_add(&joiner->by_name, (uintptr_t)key, &diff->arena, sizeof(*named)) : NULL;
    if (!named)
        return NULL;
    if (!named->name) {
        *named = (struct diff_function){name, .index = (uint32_t)diff->functions.count};
        if (!vec_push(&diff->functions, named))
            return NULL;
    }
    for (enum diff_side side = 0; side < DIFF_SIDES; side++) {
        const struct diff_recording *recording = &diff->recordings[side];
        if (function->index < recording->waits.count)
            waits_add(&named->waits[side], &recording->waits.items[function->index]);
    }
    return joiner->named[function->index] = named;
}

static struct pair *pair_of(struct joiner *joiner, const struct diff_stack *stack)
{
    uint64_t caller = stack->caller ? stack->caller->function->index + 1ULL : 0;
    return map_get_or_add(&joiner->pairs, caller << 32 | stack->function->index, &joiner->arena,
                          sizeof(struct pair));
}

static void add_node(struct diff_sum *sum, const struct call_node *node, bool is_outermost)
{
    sum->is_present = true;
    sum->calls += node->calls;
    sum->self = cost_plus(sum->self, node->self);
    if (is_outermost)
        sum->total = cost_plus(sum->total, node->total);
}

static bool join_tree(struct joiner *joiner, enum diff_side side)
{
    struct diff *diff = joiner->diff;
    const struct call_tree *tree = &diff->recordings[side].tree;
    struct diff_stack **stacks = joiner->stacks[side];
    vec_for_each (function, &diff->functions)
        (*function)->active_until = 0;
    for (uint32_t i = 0; i < tree->nodes.count; i++) {
        const struct call_node *node = &tree->nodes.items[i];
        if (!node->function)
            continue;
        struct diff_function *named =
            joiner->named[node->function->index] ?: add_function(joiner, node->function);
        struct diff_stack key = {.caller = stacks[node->parent], named};
        stacks[i] = intern(&diff->stacks, &key, offsetof(struct diff_stack, caller), sizeof(key));
        struct pair *pair = named && stacks[i] ? pair_of(joiner, stacks[i]) : NULL;
        if (!pair)
            return false;
        pair->is_present[side] = true;
        if (!named->sums[side].is_present ||
            module_compare(node->function->module, named->module) < 0)
            named->module = node->function->module;
        add_node(&stacks[i]->sums[side], node, true);
        add_node(&named->sums[side], node, i >= named->active_until);
        named->active_until = MAX(named->active_until, node->end);
    }
    return true;
}

static bool is_heavier(const struct diff_stack *a, const struct diff_stack *b, enum diff_side side)
{
    return (COMPARE(a->sums[side].total.instructions, b->sums[side].total.instructions)
                ?: diff_stack_compare(b, a)) > 0;
}

static bool find_paths(struct joiner *joiner, enum diff_side side)
{
    struct diff *diff = joiner->diff;
    const struct call_tree *tree = &diff->recordings[side].tree;
    for (uint32_t i = 0; i < tree->nodes.count;) {
        const struct call_node *node = &tree->nodes.items[i];
        const struct diff_stack *stack = joiner->stacks[side][i];
        struct pair *pair = stack ? pair_of(joiner, stack) : NULL;
        /* Which frames a trace begins in says nothing of the program. */
        if (!pair || pair->is_present[side == BEFORE ? AFTER : BEFORE] || !node->calls) {
            i++;
            continue;
        }
        if (!pair->path && !vec_push(&diff->paths, (struct diff_path){side, stack, .calls = 0}))
            return false;
        pair->path = pair->path ?: diff->paths.count;
        struct diff_path *path = &diff->paths.items[pair->path - 1];
        path->calls += node->calls;
        path->total = cost_plus(path->total, node->total);
        path->stack = is_heavier(stack, path->stack, side) ? stack : path->stack;
        i = node->end;
    }
    return true;
}

bool diff_join(struct diff *diff, struct function_table *functions)
{
    struct joiner joiner = {
        diff, .sides_of = calloc(function_table_module_count(functions) + 1, sizeof(unsigned)),
        .named = calloc(function_table_count(functions) + 1, sizeof(*joiner.named))};
    bool fits = joiner.sides_of && joiner.named;
    for (enum diff_side side = 0; fits && side < DIFF_SIDES; side++) {
        const struct call_tree *tree = &diff->recordings[side].tree;
        vec_for_each (node, &tree->nodes) {
            if (node->function)
                joiner.sides_of[node->function->module->index] |= 1U << side;
        }
        joiner.stacks[side] = calloc(tree->nodes.count + 1, sizeof(*joiner.stacks[side]));
        fits = joiner.stacks[side];
    }
    fits = fits && join_tree(&joiner, BEFORE) && join_tree(&joiner, AFTER) &&
           find_paths(&joiner, BEFORE) && find_paths(&joiner, AFTER);

    free(joiner.stacks[BEFORE]);
    free(joiner.stacks[AFTER]);
    free(joiner.named);
    free(joiner.sides_of);
    arena_deinit(&joiner.arena);
    map_deinit(&joiner.pairs);
    map_deinit(&joiner.by_name);
    interner_deinit(&joiner.names);
    return fits;
}

int diff_stack_compare(const struct diff_stack *a, const struct diff_stack *b)
{
    while (a != b && a && b && a->function == b->function) {
        a = a->caller;
        b = b->caller;
    }
    return a && b ? strcmp(a->function->name, b->function->name) : COMPARE(!b, !a);
}
