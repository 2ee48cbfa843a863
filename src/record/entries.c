#include "record/entries.h"

#include "image/catalog.h"

struct entry_search {
    struct dso *dso;
    struct nearest_names nearest;
    /* An outlined part is no call of its own, so it serves only where nothing else fits as well. */
    unsigned best_rank;
    struct function_entries *entries;
};

static bool offer(void *context, const struct routine *routine, uint64_t size)
{
    struct entry_search *search = context;
    enum name_fit fit = dso_routine_fit(search->dso, routine->entry, search->nearest.typed);
    unsigned rank = 2 * fit + !routine->is_outlined;
    if (fit == FIT_NONE && !search->best_rank)
        nearest_names_offer(&search->nearest, routine->name, routine->signature);
    if (fit == FIT_NONE || rank < search->best_rank)
        return true;
    if (rank > search->best_rank)
        search->entries->list.count = 0;
    search->best_rank = rank;
    return vec_push(&search->entries->list, (struct function_entry){routine->entry, size});
}

static struct error *search_file(struct catalog *catalog, const char *path, const char *typed,
                                 struct function_entries *entries)
{
    struct entry_search search = {.dso = catalog_file(catalog, &(struct mapped_name){.path = path}),
                                  .nearest.typed = typed,
                                  .entries = entries};
    TRY_ALLOC(search.dso);
    bool has_room = dso_visit_routines(search.dso, offer, &search);
    struct text hint = {0};
    nearest_names_finish(&search.nearest, &hint);
    if (!hint.size)
        text_add_string(&hint, "it may be inlined, or name another file with '@ FILE'");
    struct error *error = NULL;
    if (!has_room)
        error = error_no_memory();
    else if (!entries->list.count)
        error = error_create("%s has no function '%s'; %s", path, typed, text_string(&hint));
    text_deinit(&hint);
    return error;
}

struct error *function_entries_find(const char *path, const char *typed, const struct notes *notes,
                                    struct function_entries *entries)
{
    static const struct perf_features none;
    struct catalog catalog;
    struct error *error = catalog_init(&none, (struct search){0}, true, notes, &catalog)
                              ?: search_file(&catalog, path, typed, entries);
    catalog_deinit(&catalog);
    return error;
}
