/* Lists the instructions of a function, or of the copies of an inlined one. */
#include "view/model/code.h"

enum {
    MOST_HOSTS = 32
};

static bool is_inside(const struct function *scope, const struct function *inlined)
{
    while (scope && scope->source != inlined)
        scope = scope->outer;
    return scope;
}

static int compare_hosts(const void *first, const void *second)
{
    const struct listing *a = first, *b = second;
    return COMPARE(b->executed, a->executed) ?: function_compare(a->function, b->function);
}

/* Starts a listing for each of the functions in which most of an inlined one ran. */
static struct error *choose_hosts(const struct code_counts *counts, const struct function *inlined,
                                  struct code_listing *listing)
{
    struct map hosts = {0};
    struct arena arena = {0};
    bool fits = true;
    for (size_t i = 0; fits && i < counts->scopes.count; i++) {
        const struct instruction_count *row = &counts->counts.instructions.items[i];
        if (!is_inside(counts->scopes.items[i], inlined))
            continue;
        struct listing *host = map_get_or_add(&hosts, row->function->index, &arena, sizeof(*host));
        fits = host;
        if (host)
            *host = (struct listing){row->function, .executed = host->executed + row->count};
    }
    for (size_t i = 0; fits && i < hosts.capacity; i++) {
        const struct listing *host = hosts.slots[i].value;
        fits = !host || vec_push(&listing->hosts, *host);
    }
    map_deinit(&hosts);
    arena_deinit(&arena);

    vec_sort(&listing->hosts, compare_hosts);
    listing->hosts_left_out = listing->hosts.count - MIN(listing->hosts.count, (size_t)MOST_HOSTS);
    listing->hosts.count -= listing->hosts_left_out;
    return fits ? NULL : error_no_memory();
}

/* Adds the row if its instruction is the function's own, or that of a callee inlined into it. */
static struct error *add_row(struct function_table *functions, const struct function *function,
                             struct code_row row, struct code_listing *listing)
{
    struct dso *dso = function->module->dso;
    uint64_t offset = row.instruction->offset, until;
    const struct function *scope = NULL;
    if (function_table_follows_inlined(functions))
        TRY_ALLOC(function_table_find_scope(functions, dso, offset, &scope, &until));
    if (function->is_inlined && !is_inside(scope, function))
        return NULL;

    /* A scope and its inlined call have the same chain of callers. */
    const struct inlined_call *call = scope ? dso_find_inlined(dso, offset, &until) : NULL;
    const struct inlined_call *callee = NULL;
    for (; call && scope->source && scope->source != function; scope = scope->outer) {
        row.callee = scope->source;
        callee = call;
        call = call->outer;
    }
    row.line = callee ? dso_find_call_line(dso, callee) : row.instruction->line;
    TRY_ALLOC(vec_push(&listing->rows, row));
    return NULL;
}

struct error *code_listing_init(const struct overview *overview, const struct code_counts *counts,
                                const struct function *function, struct code_listing *listing)
{
    *listing = (struct code_listing){0};
    if (function->is_inlined)
        TRY(choose_hosts(counts, function, listing));
    else if (function->module->dso && function->entry != NO_ENTRY)
        TRY_ALLOC(vec_push(&listing->hosts, (struct listing){.function = function}));

    vec_for_each (host, &listing->hosts) {
        TRY(listing_fill(host, overview->job.recording, &counts->counts, &(sample_counts){0}));
        vec_for_each (instruction, &host->instructions) {
            TRY(add_row(overview->job.options.functions, function,
                        (struct code_row){.host = host, .instruction = instruction}, listing));
        }
    }
    return NULL;
}

void code_listing_deinit(struct code_listing *listing)
{
    vec_for_each (host, &listing->hosts)
        vec_deinit(&host->instructions);
    vec_deinit(&listing->hosts);
    vec_deinit(&listing->rows);
}
