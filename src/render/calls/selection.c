#include "render/calls/selection.h"

#include "base/order.h"

struct selector {
    const struct calls_question *question;
    const struct folded_call *nodes;
    uint32_t *depths;
    uint32_t *hidden; /* For each node, how many of its callees are not shown. */
    bool *is_shown;
};

struct ranked_node {
    uint64_t length;
    uint32_t index;
};

static int compare_ranks(const void *first, const void *second)
{
    const struct ranked_node *a = first;
    const struct ranked_node *b = second;
    return a->length != b->length ? COMPARE(b->length, a->length) : COMPARE(a->index, b->index);
}

static bool is_selected(const struct selector *selector, uint32_t index)
{
    const struct calls_options *options = &selector->question->options;
    return selector->depths[index] <= options->depth &&
           calls_length(selector->question, selector->nodes[index].total) >= options->least_length;
}

/* A settled tree has each caller before its callees, and no caller is shorter than they are. */
static bool choose(const struct selector *selector, size_t count, size_t room, bool *is_cut)
{
    VEC(struct ranked_node) ranks = {0};
    if (!vec_reserve(&ranks, count))
        return false;
    for (uint32_t i = 1; i < count; i++) {
        uint32_t caller = selector->nodes[i].caller;
        selector->depths[i] = caller ? selector->depths[caller] + 1 : 0;
        selector->hidden[caller]++;
        if (is_selected(selector, i)) {
            ranks.items[ranks.count++] =
                (struct ranked_node){calls_length(selector->question, selector->nodes[i].total), i};
        }
    }
    vec_sort(&ranks, compare_ranks);

    size_t lines = 0;
    selector->is_shown[0] = true;
    vec_for_each (rank, &ranks) {
        uint32_t caller = selector->nodes[rank->index].caller;
        size_t more =
            1U + (selector->hidden[rank->index] > 0) - (caller && selector->hidden[caller] == 1);
        if (!selector->is_shown[caller] || (room && lines + more > room)) {
            *is_cut |= room != 0;
            continue;
        }
        lines += more;
        selector->is_shown[rank->index] = true;
        selector->hidden[caller]--;
    }
    vec_deinit(&ranks);
    return true;
}

static struct call_row row_of(const struct selector *selector, uint32_t index)
{
    const struct folded_call *nodes = selector->nodes;
    struct call_row row = {&nodes[index], selector->depths[index], .self = nodes[index].total};
    for (uint32_t callee = nodes[index].first_callee; callee; callee = nodes[callee].next) {
        if (nodes[callee].total.instructions <= row.self.instructions &&
            nodes[callee].total.time <= row.self.time)
            row.self = cost_minus(row.self, nodes[callee].total);
        if (selector->is_shown[callee])
            continue;
        row.hidden.callee_count++;
        row.hidden.calls += nodes[callee].calls;
        row.hidden.total = cost_plus(row.hidden.total, nodes[callee].total);
    }
    return row;
}

/* Returns the first node that is shown among a node and those after it under its caller, or 0. */
static uint32_t first_shown(const struct selector *selector, uint32_t index)
{
    while (index && !selector->is_shown[index])
        index = selector->nodes[index].next;
    return index;
}

static bool list_rows(const struct selector *selector, struct call_rows *rows)
{
    const struct folded_call *nodes = selector->nodes;
    for (uint32_t index = first_shown(selector, nodes[0].first_callee); index;) {
        if (!vec_push(&rows->list, row_of(selector, index)))
            return false;
        uint32_t next = first_shown(selector, nodes[index].first_callee);
        for (; !next && index; index = nodes[index].caller)
            next = first_shown(selector, nodes[index].next);
        index = next;
    }
    return true;
}

struct error *call_rows_init(const struct calls_question *question, const struct folded_tree *tree,
                             size_t room, struct call_rows *rows)
{
    size_t count = tree->nodes.count;
    struct selector selector = {question, tree->nodes.items, calloc(count, sizeof(uint32_t)),
                                calloc(count, sizeof(uint32_t)), calloc(count, sizeof(bool))};
    *rows = (struct call_rows){0};
    bool fits = selector.depths && selector.hidden && selector.is_shown &&
                choose(&selector, count, room, &rows->is_cut) && list_rows(&selector, rows);
    free(selector.depths);
    free(selector.hidden);
    free(selector.is_shown);
    TRY_ALLOC(fits);
    return NULL;
}

struct error *calls_expect_any(const struct calls_question *question,
                               struct function_table *functions)
{
    if (!question->options.name || question->call_count)
        return NULL;
    enum name_fit fit;
    TRY(function_best_fit(functions, question->options.name, &fit));
    return error_create("'%s' was never entered as a function of its own", question->options.name);
}
