/*
 * Makes a profile from a pass. Each worker tallies whole stacks, which is quickest, and flattens
 * them whenever they outgrow its cache. Edges are kept apart by root until its callers are known.
 */
#include <assert.h>

#include "analysis/profile/edge_table.h"

enum {
    MAX_TALLY_NODES = 1 << 17,
    /* So few nodes are hardly more than their edges, which take more room while roots are apart. */
    NODES_PER_ORIGIN = 64,
};

struct profile_worker {
    struct call_tally tally;
    struct edge_table table;
    struct edge_table source_table;
    struct function_table *functions;
    struct map threads; /* Maps a thread's index to its struct profile_thread. */
    struct arena arena;
    struct heavy_stacks *stacks;      /* Shared with the profile. */
    const struct root_chains *chains; /* NULL until the pass is over, and all links are known. */
    bool failed;
};

struct profile_fold {
    struct profile_worker *workers;
    unsigned count;
    struct visitor also;
    struct root_chains chains;
};

static bool flatten_origin(struct profile_worker *worker, struct flattener *flattener,
                           const struct node_links *links, struct stack_origin origin)
{
    struct profile_thread *thread =
        map_get_or_add(&worker->threads, origin.thread->index, &worker->arena, sizeof(*thread));
    if (!thread)
        return false;
    thread->thread = origin.thread;
    /* Edges of many threads take far less room once their roots need not keep them apart. */
    if (worker->chains)
        origin.root = root_chains_unite(worker->chains, origin.root);
    return flattener_add_origin(flattener, &worker->tally.store, links, &origin, &thread->sum);
}

static bool flatten_origins(struct profile_worker *worker)
{
    bool has_scopes = function_table_follows_inlined(worker->functions);
    struct flattener flattener = {.compiled.table = &worker->table,
                                  .source.table = has_scopes ? &worker->source_table : NULL};
    struct node_links *links = node_store_link(&worker->tally.store);
    bool has_room = links;
    vec_for_each (origin, &worker->tally.origins)
        has_room = has_room && flatten_origin(worker, &flattener, links, *origin);
    free(links);
    flattener_deinit(&flattener);
    return has_room;
}

static void flatten(struct profile_worker *worker)
{
    struct call_tally *tally = &worker->tally;
    worker->failed = worker->failed || !call_tally_settle_inlined(tally) ||
                     (worker->stacks && !heavy_stacks_add(worker->stacks, tally)) ||
                     !flatten_origins(worker);
    call_tally_drop_stacks(tally);
}

static struct error *take_event(void *context, unsigned index, const struct call_event *event)
{
    struct profile_fold *fold = context;
    struct profile_worker *worker = &fold->workers[index];
    if (fold->also.event)
        TRY(fold->also.event(fold->also.context, index, event));
    if (unlikely(event->kind == CALL_SHOW) &&
        worker->tally.store.nodes.count >
            MAX_TALLY_NODES + NODES_PER_ORIGIN * worker->tally.origins.count)
        flatten(worker);
    return call_tally_take(&worker->tally, event);
}

static struct error *take_pairs(void *context, unsigned index, struct paired_ops *ops)
{
    struct profile_fold *fold = context;
    if (fold->also.pairs)
        TRY(fold->also.pairs(fold->also.context, index, ops));
    return call_tally_take_pairs(&fold->workers[index].tally, ops);
}

static struct error *take_batch(void *context, unsigned worker, const struct batch_view *view)
{
    struct profile_fold *fold = context;
    TRY(call_tally_begin_batch(&fold->workers[worker].tally, fold->workers[worker].functions,
                               view));
    return fold->also.batch ? fold->also.batch(fold->also.context, worker, view) : NULL;
}

static void flatten_worker(void *context, size_t index)
{
    flatten(&((struct profile_fold *)context)->workers[index]);
}

static struct error *flatten_all(struct profile_fold *fold)
{
    for (struct profile_worker *worker = fold->workers; worker < fold->workers + fold->count;
         worker++) {
        worker->chains = &fold->chains;
        root_chains_add(&fold->chains, &worker->tally);
    }
    TRY(root_chains_settle(&fold->chains));

    run_in_parallel(fold->count, fold->count, flatten_worker, fold);
    for (unsigned i = 0; i < fold->count; i++)
        TRY_ALLOC(!fold->workers[i].failed);
    return NULL;
}

static struct error *join(struct profile_fold *fold, struct profile *profile)
{
    struct root_joiner joiner = {.chains = &fold->chains};
    for (struct profile_worker *worker = fold->workers; worker < fold->workers + fold->count;
         worker++) {
        root_joiner_add(&joiner, &worker->table);
        joiner.failed |= worker->stacks && !heavy_stacks_add_links(worker->stacks, &worker->tally);
        for (size_t i = 0; i < worker->threads.capacity; i++) {
            const struct profile_thread *thread = worker->threads.slots[i].value;
            joiner.failed |= thread && !profile_add_thread(profile, thread->thread, &thread->sum);
        }
    }
    profile_settle_threads(profile);
    TRY(root_joiner_finish(&joiner, &profile->table));

    joiner = (struct root_joiner){.chains = &fold->chains};
    profile->source_table.has_fine_time = true;
    for (unsigned i = 0; i < fold->count; i++)
        root_joiner_add(&joiner, &fold->workers[i].source_table);
    return root_joiner_finish(&joiner, &profile->source_table);
}

static void worker_deinit(struct profile_worker *worker)
{
    edge_table_deinit(&worker->table);
    edge_table_deinit(&worker->source_table);
    call_tally_deinit(&worker->tally);
    map_deinit(&worker->threads);
    arena_deinit(&worker->arena);
}

struct error *profile_add_recording(struct profile *profile, const struct recording *recording,
                                    const struct pass_options *options, const struct visitor *also,
                                    struct pass_totals *totals)
{
    assert(!also || !also->event || also->pairs);
    struct profile_fold fold = {.count = options->pipeline.workers,
                                .also = also ? *also : (struct visitor){0}};
    fold.workers =
        aligned_alloc(_Alignof(struct profile_worker), fold.count * sizeof(*fold.workers));
    TRY_ALLOC(fold.workers);
    for (unsigned i = 0; i < fold.count; i++)
        fold.workers[i] =
            (struct profile_worker){.stacks = profile->stacks, .functions = options->functions};

    struct visitor visitor = {
        &fold,
        fold.also.batch || function_table_follows_inlined(options->functions) ? take_batch : NULL,
        take_event,
        fold.also.steps,
        .ignores_lead_in = !fold.also.batch || fold.also.ignores_lead_in,
        .pairs = take_pairs};
    struct error *error = pass_run(recording, options, &visitor, totals);
    if (!error)
        error = flatten_all(&fold);
    if (!error)
        error = join(&fold, profile);
    for (unsigned i = 0; i < fold.count; i++)
        worker_deinit(&fold.workers[i]);
    free(fold.workers);
    root_chains_deinit(&fold.chains);
    return error;
}
