#include "analysis/profile/profile_question.h"

#include "analysis/core/builds.h"
#include "base/order.h"

#define COMPARE_OPTIONAL(a, b, compare) ((a) && (b) ? compare(a, b) : COMPARE(!(a), !(b)))

static int compare_keys(const void *left, const void *right)
{
    const struct profile_row *a = left;
    const struct profile_row *b = right;
    int order = COMPARE_OPTIONAL(a->file, b->file, strcmp);
    if (!order)
        order = COMPARE(a->line, b->line);
    if (!order)
        order = COMPARE_OPTIONAL(a->function, b->function, function_compare);
    if (!order)
        order = COMPARE_OPTIONAL(a->other, b->other, function_compare);
    if (!order)
        order = COMPARE_OPTIONAL(a->module, b->module, module_compare);
    return order ? order : COMPARE_OPTIONAL(a->thread, b->thread, traced_thread_compare);
}

static int compare_ranks(const void *left, const void *right)
{
    const struct profile_row *a = left;
    const struct profile_row *b = right;
    return a->rank != b->rank ? COMPARE(b->rank, a->rank) : compare_keys(a, b);
}

static void fold_equal_rows(struct profile_rows *rows)
{
    vec_sort(&rows->list, compare_keys);
    struct profile_row *list = rows->list.items;
    size_t kept = 0;
    for (size_t i = 0; i < rows->list.count; i++) {
        if (kept && compare_keys(&list[kept - 1], &list[i]) == 0)
            tally_sum_add(&list[kept - 1].sum, &list[i].sum);
        else
            list[kept++] = list[i];
    }
    rows->list.count = kept;
}

static struct error *add_row(struct profile_rows *rows, struct profile_row row)
{
    return vec_push(&rows->list, row) ? NULL : error_no_memory();
}

static const struct edge_table *table_of(const struct profile_query *query)
{
    return query->shows_inlined ? profile_source_table(query->profile) : &query->profile->table;
}

static struct error *list_functions(const struct edge_table *table, bool by_module,
                                    struct profile_rows *rows)
{
    struct profile_functions functions = {0};
    struct error *error = profile_list_functions(table, &functions);
    for (size_t i = 0; !error && i < functions.list.count; i++) {
        const struct profile_function *entry = &functions.list.items[i];
        struct profile_row row = {entry->function, .module = entry->function->module,
                                  .sum = entry->sum};
        if (by_module) {
            row.function = NULL;
            row.sum.total = row.sum.self;
        }
        error = add_row(rows, row);
    }
    vec_deinit(&functions.list);
    if (by_module)
        fold_equal_rows(rows);
    return error;
}

static struct error *list_threads(const struct profile *profile, struct profile_rows *rows)
{
    vec_for_each (thread, &profile->threads)
        TRY(add_row(rows, (struct profile_row){.thread = thread->thread, .sum = thread->sum}));
    return NULL;
}

static struct error *list_lines(const struct counts *counts, struct profile_rows *rows)
{
    vec_for_each (counted, &counts->instructions) {
        struct cost cost = {counted->count, counted->busy, .time = counted->busy};
        if (counted->count) {
            TRY(add_row(rows,
                        (struct profile_row){counted->function, .module = counted->function->module,
                                             .file = counted->line ? counted->file : NULL,
                                             .line = counted->line, .sum = {0, cost, cost}}));
        }
    }
    fold_equal_rows(rows);
    return NULL;
}

static struct error *list_neighbours(const struct profile_query *query, bool are_callers,
                                     struct profile_rows *rows)
{
    vec_for_each (entry, &table_of(query)->edges) {
        function_mark_run((*entry)->caller);
        function_mark_run((*entry)->callee);
    }
    enum name_fit best;
    TRY(function_best_fit(query->functions, query->function, &best));
    vec_for_each (entry, &table_of(query)->edges) {
        const struct profile_edge *edge = *entry;
        const struct function *own = are_callers ? edge->callee : edge->caller;
        const struct function *other = are_callers ? edge->caller : edge->callee;
        if (own && function_fit(own, query->function) == best) {
            TRY(add_row(rows, (struct profile_row){own, other, other ? other->module : NULL,
                                                   .sum = profile_edge_sum(edge)}));
        }
    }
    return NULL;
}

static uint64_t rank_of(const struct tally_sum *sum, enum profile_order order)
{
    switch (order) {
    case ORDER_TOTAL:
        return sum->total.instructions;
    case ORDER_CALLS:
        return sum->calls;
    case ORDER_TIME:
        return sum->self.busy;
    case ORDER_TOTAL_TIME:
        return sum->total.busy;
    default:
        return sum->self.instructions;
    }
}

/* Gives a function one row for all the builds of its binary. */
static struct error *join_builds(struct function_table *functions, struct profile_rows *rows)
{
    struct build_match match;
    struct error *error = build_match_init(functions, NULL, &match);
    if (!error && match.stand_ins) {
        vec_for_each (row, &rows->list) {
            const struct function *shown = row->other ?: row->function;
            row->module = row->module ? stand_in_for(&match, shown)->module : NULL;
            row->function = stand_in_for(&match, row->function);
            row->other = stand_in_for(&match, row->other);
        }
        fold_equal_rows(rows);
    }
    free(match.stand_ins);
    return error;
}

struct error *profile_rows_init(const struct profile_query *query, enum profile_view view,
                                struct profile_rows *rows)
{
    *rows = (struct profile_rows){0};
    if (view == BY_THREAD)
        TRY(list_threads(query->profile, rows));
    else if (view == BY_LINE)
        TRY(list_lines(query->counts, rows));
    else if (view == CALLERS_OF || view == CALLEES_OF)
        TRY(list_neighbours(query, view == CALLERS_OF, rows));
    else
        TRY(list_functions(view == BY_DSO ? &query->profile->table : table_of(query),
                           view == BY_DSO, rows));
    if (view != BY_THREAD && view != BY_DSO)
        TRY(join_builds(query->functions, rows));

    vec_for_each (row, &rows->list)
        row->rank = rank_of(&row->sum, query->order);
    vec_sort(&rows->list, compare_ranks);
    return NULL;
}
