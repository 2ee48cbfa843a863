#include "record/entries.h"

#include "base/monotonic.h"
#include "event/sysfs.h"
#include "image/catalog.h"

enum {
    /* Reading all of the debug information of a large program would hold up its recording. */
    MOST_HOST_SEARCH_NS = 2000000000
};

struct entry_search {
    struct dso *dso;
    struct nearest_names nearest;
    /* An outlined part is no call of its own, so it serves only where nothing else fits as well. */
    unsigned best_rank;
    struct function_entries *entries;
};

/* `latency` lists the functions that a name means as "FILE:0xOFFSET". */
static bool is_offset_of(const struct routine *routine, const char *typed)
{
    uint64_t offset;
    return has_prefix(typed, "0x") && parse_u64(typed, &offset) && offset == routine->entry;
}

static bool offer(void *context, const struct routine *routine, uint64_t size)
{
    struct entry_search *search = context;
    enum name_fit fit = is_offset_of(routine, search->nearest.typed)
                            ? FIT_EXACT
                            : dso_routine_fit(search->dso, routine->entry, search->nearest.typed);
    unsigned rank = 2 * fit + !routine->is_outlined;
    if (fit == FIT_NONE || rank < search->best_rank)
        return true;
    if (rank > search->best_rank)
        search->entries->list.count = 0;
    search->best_rank = rank;
    return vec_push(&search->entries->list, (struct function_entry){routine->entry, size});
}

static bool offer_as_nearest(void *context, const struct routine *routine, uint64_t size)
{
    (void)size;
    nearest_names_offer(context, routine->name, routine->signature);
    return true;
}

struct host_search {
    struct dso *dso;
    const char *typed;
    enum name_fit least_fit;
    uint64_t deadline;
    const char *host; /* a function that it is inlined into, or NULL */
};

/* Returns whether to go on. */
static bool offer_host(void *context, const struct routine *routine, uint64_t size)
{
    struct host_search *search = context;
    for (uint64_t offset = routine->entry, until; offset - routine->entry < size; offset = until) {
        const struct inlined_call *call = dso_find_inlined(search->dso, offset, &until);
        for (; call && !search->host; call = call->outer) {
            const struct source_function *function = call->function;
            /* A compiler inlines a recursion, or a function's own outlined part, into itself. */
            if (name_fit(function->name, function->signature, search->typed) >= search->least_fit &&
                dso_routine_fit(search->dso, routine->entry, search->typed) == FIT_NONE)
                search->host = routine->name;
        }
        until = MAX(until, offset + 1);
    }
    return !search->host && monotonic_ns() < search->deadline;
}

/* An inlined copy has no entry and no return, so neither a breakpoint nor a range covers it. */
static struct error *check_inlined(const struct entry_search *found, const struct notes *notes)
{
    const char *typed = found->nearest.typed;
    struct host_search search = {found->dso, typed, MAX(found->best_rank / 2, FIT_LOOSE),
                                 .deadline = monotonic_ns() + MOST_HOST_SEARCH_NS};
    dso_visit_routines(found->dso, offer_host, &search);
    if (search.host && !found->entries->list.count) {
        return error_create(
            "it is inlined, so it has no entry of its own; name a function that has "
            "its code, such as '%s'",
            search.host);
    }
    if (search.host) {
        notes_add(notes, "'%s' is also inlined, as into '%s', and those copies do not count", typed,
                  search.host);
    }
    return NULL;
}

static struct error *search_file(struct catalog *catalog, const char *path, const char *typed,
                                 struct function_entries *entries)
{
    struct entry_search search = {.dso = catalog_file(catalog, &(struct mapped_name){.path = path}),
                                  .nearest.typed = typed,
                                  .entries = entries};
    TRY_ALLOC(search.dso);
    bool has_room = dso_visit_routines(search.dso, offer, &search);
    if (!entries->list.count)
        dso_visit_routines(search.dso, offer_as_nearest, &search.nearest);
    struct text hint = {0};
    nearest_names_finish(&search.nearest, &hint);
    if (!hint.size)
        text_add_string(&hint, "it may be inlined, or name another file with '@ FILE'");
    struct error *error = has_room ? check_inlined(&search, catalog->notes) : error_no_memory();
    if (!error && !entries->list.count)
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
