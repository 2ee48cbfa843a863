#include "analysis/pass/function_runs.h"

#include "base/map.h"

void function_runs_init(struct function_table *table, struct function_runs *runs)
{
    *runs = (struct function_runs){table, .is_needed = function_table_watches(table)};
}

struct error *function_runs_list(const struct function_runs *runs, const struct op_list *ops,
                                 unmarked_functions *unmarked)
{
    unmarked->count = 0;
    if (!runs->is_needed ||
        (runs->has_any && runs->first_unmarked == function_table_count(runs->table)))
        return NULL;

    const struct function *listed[256] = {0}; /* This keeps most repeats out of the list. */
    vec_for_each (op, &ops->ops) {
        const struct function *function = op->function;
        if (!function || function_has_run(function))
            continue;
        const struct function **slot = &listed[function->index % ARRAY_SIZE(listed)];
        if (*slot != function)
            TRY_ALLOC(vec_push(unmarked, function));
        *slot = function;
    }
    return NULL;
}

/* Few stubs have an op, and inlined code has one only where it is watched. */
static bool awaits_mark(const struct function *function)
{
    if (function_has_run(function) || function->role == ROLE_STUB)
        return false;
    return !function->is_inlined || (function->source && function->is_watched);
}

void function_runs_mark(struct function_runs *runs, const unmarked_functions *unmarked)
{
    if (!runs->is_needed)
        return;
    vec_for_each (function, unmarked) {
        function_mark_run(*function);
        runs->has_any = true;
        if ((*function)->is_watched)
            runs->is_needed = false;
    }
    size_t index = runs->first_unmarked, count = function_table_count(runs->table);
    while (index < count && !awaits_mark(function_table_at(runs->table, index)))
        index++;
    runs->first_unmarked = index;
}

/* `seen` has the inlined calls that have been added, and so their outer calls too. */
static bool add_inlined_names(struct function_table *table, const struct function *host,
                              struct map *seen)
{
    struct dso *dso = host->module->dso;
    uint64_t end = dso_find_routine(dso, host->entry).until;
    for (uint64_t offset = host->entry; offset < end;) {
        const struct inlined_call *call = dso_find_inlined(dso, offset, &offset);
        for (; call && !map_get(seen, (uintptr_t)call); call = call->outer) {
            if (!map_put(seen, (uintptr_t)call, seen) ||
                !function_table_add_suggestion(table, host->module, call->function))
                return false;
        }
    }
    return true;
}

struct error *function_runs_finish(const struct function_runs *runs)
{
    if (!runs->is_needed || !function_table_follows_inlined(runs->table))
        return NULL;
    struct map seen = {0};
    bool fits = true;
    for (size_t i = 0, count = function_table_count(runs->table); fits && i < count; i++) {
        const struct function *function = function_table_at(runs->table, i);
        if (function_has_run(function) && function->role == ROLE_PLAIN && !function->is_inlined &&
            function->entry != NO_ENTRY && function->module->dso)
            fits = add_inlined_names(runs->table, function, &seen);
    }
    map_deinit(&seen);
    return fits ? NULL : error_no_memory();
}
