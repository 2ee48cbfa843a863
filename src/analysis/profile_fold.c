/*
 * Makes a profile from a survey. Each worker tallies whole stacks, which is quickest, and flattens
 * them whenever they outgrow its cache. Edges are kept apart by root until its callers are known.
 */
#include "analysis/call_tally.h"
#include "analysis/edge_table.h"

enum {
    MAX_TALLY_NODES = 1 << 17
};

struct rooted_edges {
    struct edge_table table;
    struct rooted_edges *next; /* of the same root, from another worker */
    uint32_t root;
};

struct profile_worker {
    struct call_tally tally;
    struct task task;
    struct call_tree tree;
    struct activity activity;
    struct map edges;   /* by root */
    struct map threads; /* struct profile_thread, by index */
    struct arena arena;
    bool failed;
};

struct profile_fold {
    struct profile_worker *workers;
    unsigned count;
    const struct visitor *also;
};

static bool flatten_origin(struct profile_worker *worker, const struct stack_origin *origin,
                           uint32_t top)
{
    struct rooted_edges *edges =
        map_get_or_add(&worker->edges, origin->root, &worker->arena, sizeof(*edges));
    struct profile_thread *thread =
        map_get_or_add(&worker->threads, origin->thread->index, &worker->arena, sizeof(*thread));
    if (!edges || !thread)
        return false;
    edges->root = origin->root;
    thread->thread = origin->thread;
    thread->sum.self = thread->sum.total =
        cost_plus(thread->sum.self, worker->tree.nodes.items[top].total);
    return edge_table_add_subtree(&edges->table, &worker->tree, top, &worker->activity,
                                  &thread->sum.calls);
}

static void flatten(struct profile_worker *worker)
{
    struct call_tally *tally = &worker->tally;
    worker->failed |= !call_tally_lay_out(tally, &worker->tree);
    uint32_t top = 0;
    for (size_t i = 0; i < tally->origins.count && !worker->failed; i++) {
        worker->failed = !flatten_origin(worker, &tally->origins.items[i], top);
        top = worker->tree.nodes.items[top].end;
    }
    call_tally_drop_stacks(tally);
}

static struct error *take_event(void *context, unsigned index, const struct call_event *event)
{
    struct profile_worker *worker = &((struct profile_fold *)context)->workers[index];
    if (unlikely(event->kind == CALL_SHOW) && worker->tally.store.nodes.count > MAX_TALLY_NODES)
        flatten(worker);
    return call_tally_take(&worker->tally, event);
}

static struct error *take_pairs(void *context, unsigned index, struct paired_moves *moves)
{
    return call_tally_take_pairs(&((struct profile_fold *)context)->workers[index].tally, moves);
}

static struct error *take_piece(void *context, unsigned worker, const struct piece *piece)
{
    const struct visitor *also = ((struct profile_fold *)context)->also;
    return also->piece(also->context, worker, piece);
}

static void flatten_as_task(struct task *task, unsigned index)
{
    (void)index;
    flatten((struct profile_worker *)((char *)task - offsetof(struct profile_worker, task)));
}

static struct error *flatten_all(struct profile_fold *fold)
{
    struct pool *pool;
    TRY(pool_create(fold->count, &pool));
    for (unsigned i = 0; i < fold->count; i++) {
        fold->workers[i].task.run = flatten_as_task;
        pool_submit(pool, &fold->workers[i].task);
    }
    bool failed = false;
    for (unsigned i = 0; i < fold->count; i++) {
        pool_wait(pool, &fold->workers[i].task);
        failed |= fold->workers[i].failed;
    }
    pool_destroy(pool);
    return failed ? error_no_memory() : NULL;
}

/* Joins the roots that turned out to be one stack. */
struct joiner {
    struct profile *profile;
    struct map edges; /* by root */
    struct map links; /* by outer root */
    struct map inner_roots;
    struct activity activity;
    VEC(const struct root_link *) chain;
    bool failed;
};

static struct cost cost_of_root(const struct joiner *joiner, uint32_t root)
{
    struct cost cost = {0};
    for (struct rooted_edges *edges = map_get(&joiner->edges, root); edges; edges = edges->next) {
        vec_for_each (edge, &edges->table.edges)
            cost = cost_plus(cost, (*edge)->sum.self);
    }
    return cost;
}

static void add_edge(struct joiner *joiner, struct profile_edge edge)
{
    const uint32_t *active = activity_of(&joiner->activity, edge.callee);
    if (active && *active)
        edge.sum.total = (struct cost){0};
    joiner->failed |=
        !active || !edge_table_add(&joiner->profile->table, edge.caller, edge.callee, &edge.sum);
}

static void add_root(struct joiner *joiner, uint32_t root, const struct function *caller)
{
    for (struct rooted_edges *edges = map_get(&joiner->edges, root); edges; edges = edges->next) {
        vec_for_each (edge, &edges->table.edges) {
            add_edge(joiner, (struct profile_edge){(*edge)->caller ? (*edge)->caller : caller,
                                                   (*edge)->callee, (*edge)->sum});
        }
    }
}

/* From a root whose callers never came to light, inwards. */
static void add_chain(struct joiner *joiner, uint32_t root)
{
    struct cost inside = {0};
    joiner->chain.count = 0;
    for (const struct root_link *link = map_get(&joiner->links, root); link;
         link = map_get(&joiner->links, link->inner)) {
        inside = cost_plus(inside, cost_of_root(joiner, link->inner));
        joiner->failed |=
            !vec_push(&joiner->chain, link) || !activity_of(&joiner->activity, link->caller);
    }
    if (joiner->failed)
        return;

    const struct function *caller = NULL;
    add_root(joiner, root, caller);
    vec_for_each (link, &joiner->chain) {
        add_edge(joiner, (struct profile_edge){caller, (*link)->caller, .sum.total = inside});
        caller = (*link)->caller;
        joiner->activity.counts.items[caller->index]++;
        add_root(joiner, (*link)->inner, caller);
        inside = cost_minus(inside, cost_of_root(joiner, (*link)->inner));
    }
    vec_for_each (link, &joiner->chain)
        joiner->activity.counts.items[(*link)->caller->index]--;
}

static void gather(struct joiner *joiner, struct profile_worker *worker)
{
    for (size_t i = 0; i < worker->edges.capacity; i++) {
        struct rooted_edges *edges = worker->edges.slots[i].value;
        if (edges) {
            edges->next = map_get(&joiner->edges, edges->root);
            joiner->failed |= !map_put(&joiner->edges, edges->root, edges);
        }
    }
    vec_for_each (link, &worker->tally.links) {
        joiner->failed |= !map_put(&joiner->links, link->outer, link) ||
                          !map_put(&joiner->inner_roots, link->inner, link);
    }
    for (size_t i = 0; i < worker->threads.capacity; i++) {
        const struct profile_thread *thread = worker->threads.slots[i].value;
        joiner->failed |=
            thread && !profile_add_thread(joiner->profile, thread->thread, &thread->sum);
    }
}

static struct error *join(struct profile_fold *fold, struct profile *profile)
{
    struct joiner joiner = {.profile = profile};
    for (unsigned i = 0; i < fold->count; i++)
        gather(&joiner, &fold->workers[i]);
    for (size_t i = 0; i < joiner.edges.capacity; i++) {
        const struct rooted_edges *edges = joiner.edges.slots[i].value;
        if (edges && !map_get(&joiner.inner_roots, edges->root))
            add_chain(&joiner, edges->root);
    }
    profile_settle_threads(profile);
    map_deinit(&joiner.edges);
    map_deinit(&joiner.links);
    map_deinit(&joiner.inner_roots);
    vec_deinit(&joiner.activity.counts);
    vec_deinit(&joiner.chain);
    return joiner.failed ? error_no_memory() : NULL;
}

static void worker_deinit(struct profile_worker *worker)
{
    for (size_t i = 0; i < worker->edges.capacity; i++) {
        struct rooted_edges *edges = worker->edges.slots[i].value;
        if (edges)
            edge_table_deinit(&edges->table);
    }
    call_tally_deinit(&worker->tally);
    call_tree_deinit(&worker->tree);
    vec_deinit(&worker->activity.counts);
    map_deinit(&worker->edges);
    map_deinit(&worker->threads);
    arena_deinit(&worker->arena);
}

struct error *profile_add_recording(struct profile *profile, const struct recording *recording,
                                    const struct survey_options *options,
                                    const struct visitor *also, struct survey_totals *totals)
{
    struct profile_fold fold = {.count = options->replay.workers, .also = also};
    fold.workers =
        aligned_alloc(_Alignof(struct profile_worker), fold.count * sizeof(*fold.workers));
    if (!fold.workers)
        return error_no_memory();
    for (unsigned i = 0; i < fold.count; i++)
        fold.workers[i] = (struct profile_worker){0};

    struct visitor visitor = {&fold, also ? take_piece : NULL, take_event, .pairs = take_pairs};
    struct error *error = survey(recording, options, &visitor, totals);
    if (!error)
        error = flatten_all(&fold);
    if (!error)
        error = join(&fold, profile);
    for (unsigned i = 0; i < fold.count; i++)
        worker_deinit(&fold.workers[i]);
    free(fold.workers);
    return error;
}
