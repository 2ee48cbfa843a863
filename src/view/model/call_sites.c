#include "view/model/call_sites.h"

enum {
    RECENT_PLACES = 4096
};

/* A frame knows only the address that it returns to, so a pass counts by that. */
struct return_place {
    struct call_site site; /* Its module is NULL until a call from here was seen to begin. */
    uint32_t open;         /* How many calls from here the shown stack has. */

    const struct function *caller;
    uint64_t address;
};

/* It is aligned so that no two workers write to one cache line. */
struct site_worker {
    _Alignas(64) struct interner places;
    struct return_place *recent[RECENT_PLACES]; /* By address. It saves most look-ups. */
};

struct site_collector {
    const struct span *outer;
    struct counts_fold *fold;
    struct site_worker *workers;
};

static bool is_better_callee(const struct call_site *a, const struct call_site *b)
{
    int order = COMPARE(a->callee->role != ROLE_STUB, b->callee->role != ROLE_STUB)
                    ?: COMPARE(a->longest.time, b->longest.time)
                    ?: COMPARE(a->longest.instructions, b->longest.instructions);
    return order ? order > 0 : a->callee != b->callee && function_compare(a->callee, b->callee) < 0;
}

static void add_to_site(struct call_site *site, const struct call_site *more)
{
    if (more->module) {
        site->module = more->module;
        site->end = more->end;
    }
    if (!more->callee)
        return;
    site->instructions += more->instructions;
    site->time += more->time;
    site->has_other_callees |= more->has_other_callees ||
                               (site->callee && site->callee != more->callee &&
                                site->callee->role != ROLE_STUB && more->callee->role != ROLE_STUB);
    if (!site->callee || is_better_callee(more, site)) {
        site->callee = more->callee;
        site->longest = more->longest;
    }
}

static struct return_place *place_of(struct site_worker *worker, const struct function *caller,
                                     uint64_t address)
{
    struct return_place **recent = &worker->recent[address % RECENT_PLACES];
    if (*recent && (*recent)->address == address && (*recent)->caller == caller)
        return *recent;
    struct return_place like = {.caller = caller, .address = address};
    *recent = intern(&worker->places, &like, offsetof(struct return_place, caller), sizeof(like));
    return *recent;
}

static bool is_counted(const struct span *outer, const struct call_event *event,
                       const struct frame *frame)
{
    if (!frame->caller || !frame->return_address || frame->flags & FRAME_INTERRUPTS)
        return false;
    uint64_t begin = frame->begin.instructions + event->stay.other_instructions;
    return !outer || (event->thread && event->thread->key == outer->lane->key &&
                      outer->begin.instructions < begin && begin <= outer->end.instructions);
}

static void locate(struct return_place *place, const struct mark *mark)
{
    const struct module *module = place->caller->module;
    uint64_t last = place->address - 1;
    const struct mapping *mapping = space_find(mark_space(mark, last), last);
    if (mapping && mapping->dso == module->dso) {
        place->site.module = module;
        place->site.end = mapping_offset(mapping, last) + 1;
    }
}

static struct error *take_frame(struct site_collector *collector, unsigned index,
                                const struct call_event *event, const struct frame *frame)
{
    if (!is_counted(collector->outer, event, frame))
        return NULL;
    struct return_place *place =
        place_of(&collector->workers[index], frame->caller->function, frame->return_address);
    TRY_ALLOC(place);
    if (event->kind == CALL_ENTER && !place->site.module && event->mark)
        locate(place, event->mark);

    bool opens = event->kind == CALL_ENTER || event->kind == CALL_SHOW;
    place->open = opens ? place->open + 1 : MAX(place->open, 1U) - 1;
    if (event->kind == CALL_LEAVE && place->open == 0) {
        struct cost cost = cost_minus(event->at, frame->begin);
        add_to_site(&place->site, &(struct call_site){.instructions = cost.instructions,
                                                      .time = cost.time,
                                                      .callee = frame->function,
                                                      .longest = cost});
    }
    return NULL;
}

static struct error *take_event(void *context, unsigned index, const struct call_event *event)
{
    if (event->kind == CALL_ENTER || event->kind == CALL_LEAVE)
        return take_frame(context, index, event, event->frame);
    if (event->kind == CALL_SHOW || event->kind == CALL_HIDE) {
        for (const struct frame *frame = event->frame; frame; frame = frame->caller)
            TRY(take_frame(context, index, event, frame));
    }
    return NULL;
}

static struct error *take_batch(void *context, unsigned index, const struct batch_view *view)
{
    return counts_fold_batch(((struct site_collector *)context)->fold, index, view);
}

static int compare_sites(const void *first, const void *second)
{
    const struct call_site *a = first, *b = second;
    return COMPARE(a->module->index, b->module->index) ?: COMPARE(a->end, b->end);
}

/* One worker may have seen where a call was made, and another what it cost. */
static struct error *gather(struct site_worker *workers, unsigned count)
{
    for (unsigned i = 1; i < count; i++) {
        vec_for_each (each, &workers[i].places.objects) {
            const struct return_place *more = *each;
            struct return_place *place = place_of(&workers[0], more->caller, more->address);
            TRY_ALLOC(place);
            add_to_site(&place->site, &more->site);
        }
    }
    return NULL;
}

/* Several processes may have one instruction at different addresses. */
static struct error *list_sites(const struct site_worker *worker, call_sites *sites)
{
    vec_for_each (each, &worker->places.objects) {
        const struct return_place *place = *each;
        TRY_ALLOC(!place->site.module || !place->site.callee || vec_push(sites, place->site));
    }
    vec_sort(sites, compare_sites);
    size_t kept = 0;
    vec_for_each (site, sites) {
        if (kept && compare_sites(&sites->items[kept - 1], site) == 0)
            add_to_site(&sites->items[kept - 1], site);
        else
            sites->items[kept++] = *site;
    }
    sites->count = kept;
    return NULL;
}

struct error *call_sites_collect(const struct recording *recording,
                                 const struct pass_options *options, const struct span *outer,
                                 struct counts_fold *fold, call_sites *sites)
{
    unsigned count = options->pipeline.workers;
    size_t size = count * sizeof(struct site_worker);
    struct site_collector collector = {outer, fold,
                                       aligned_alloc(_Alignof(struct site_worker), size)};
    TRY_ALLOC(collector.workers);
    memset(collector.workers, 0, size);

    struct visitor visitor = {&collector, fold ? take_batch : NULL, .event = take_event};
    struct error *error = pass_run(recording, options, &visitor, &(struct pass_totals){0})
                              ?: gather(collector.workers, count)
                              ?: list_sites(&collector.workers[0], sites);
    for (unsigned i = 0; i < count; i++)
        interner_deinit(&collector.workers[i].places);
    free(collector.workers);
    return error;
}

const struct call_site *call_sites_find(const call_sites *sites, const struct module *module,
                                        uint64_t end)
{
    struct call_site like = {.module = module, .end = end};
    return sites->count ? bsearch(&like, sites->items, sites->count, sizeof(like), compare_sites)
                        : NULL;
}
