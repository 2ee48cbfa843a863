#include "analysis/profile/edge_table.h"
#include "base/order.h"

bool profile_add_thread(struct profile *profile, const struct traced_thread *thread,
                        const struct tally_sum *sum)
{
    thread = traced_thread_copy(thread, &profile->arena);
    return thread && vec_push(&profile->threads, (struct profile_thread){thread, *sum});
}

static int compare_threads(const void *a, const void *b)
{
    return traced_thread_compare(((const struct profile_thread *)a)->thread,
                                 ((const struct profile_thread *)b)->thread);
}

void profile_settle_threads(struct profile *profile)
{
    vec_sort(&profile->threads, compare_threads);
    struct profile_thread *threads = profile->threads.items;
    size_t kept = 0;
    for (size_t i = 0; i < profile->threads.count; i++) {
        if (kept && compare_threads(&threads[kept - 1], &threads[i]) == 0)
            tally_sum_add(&threads[kept - 1].sum, &threads[i].sum);
        else
            threads[kept++] = threads[i];
    }
    profile->threads.count = kept;
}

struct error *profile_add_tree(struct profile *profile, const struct call_tree *tree,
                               bool follows_inlined)
{
    struct flattener flattener = {.compiled.table = &profile->table,
                                  .source.table = follows_inlined ? &profile->source_table : NULL};
    profile->source_table.has_fine_time = true;
    bool is_added = true;
    for (uint32_t top = 0; top < tree->nodes.count && is_added; top = tree->nodes.items[top].end) {
        struct tally_sum sum = {0};
        is_added = flattener_add_thread(&flattener, tree, top, &sum) &&
                   profile_add_thread(profile, tree->nodes.items[top].thread, &sum);
    }
    flattener_deinit(&flattener);
    TRY_ALLOC(is_added);
    profile_settle_threads(profile);
    return NULL;
}

static int compare_functions(const void *a, const void *b)
{
    return function_compare(((const struct profile_function *)a)->function,
                            ((const struct profile_function *)b)->function);
}

struct error *profile_list_functions(const struct edge_table *table,
                                     struct profile_functions *functions)
{
    functions->list.count = 0;
    TRY_ALLOC(vec_reserve(&functions->list, table->edges.count));

    /* The list's room is reserved, so these pointers into it stay valid. */
    struct map by_index = {0};
    vec_for_each (edge, &table->edges) {
        struct profile_function *entry = map_get(&by_index, (*edge)->callee->index);
        if (!entry) {
            entry = &functions->list.items[functions->list.count++];
            *entry = (struct profile_function){.function = (*edge)->callee};
        }
        struct tally_sum sum = profile_edge_sum(*edge);
        tally_sum_add(&entry->sum, &sum);
        if (!map_put(&by_index, entry->function->index, entry)) {
            map_deinit(&by_index);
            return error_no_memory();
        }
    }
    map_deinit(&by_index);
    vec_sort(&functions->list, compare_functions);
    return NULL;
}

void profile_deinit(struct profile *profile)
{
    edge_table_deinit(&profile->table);
    edge_table_deinit(&profile->source_table);
    vec_deinit(&profile->threads);
    arena_deinit(&profile->arena);
}
