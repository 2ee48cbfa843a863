#include "analysis/latency/watcher.h"

#include <assert.h>

void watcher_init(const struct watch_context *context, struct watcher *watcher)
{
    *watcher = (struct watcher){
        .context = *context,
        .inlined.functions = context->functions,
        .walk = {.parts = context->parts, .functions = context->functions},
    };
}

void watcher_deinit(struct watcher *watcher)
{
    sums_deinit(&watcher->sums);
    vec_deinit(&watcher->open);
    vec_deinit(&watcher->paths);
    call_costs_deinit(&watcher->costs);
    branch_walk_deinit(&watcher->walk);
    inlined_walk_deinit(&watcher->inlined);
    scope_costs_deinit(&watcher->scopes);
    map_deinit(&watcher->steps);
    map_deinit(&watcher->aspects);
    vec_deinit(&watcher->parts);
    vec_deinit(&watcher->scratch);
    inner_calls_deinit(&watcher->inner);
}

void watcher_begin_batch(struct watcher *watcher, const struct batch_view *view)
{
    scope_costs_settle(&watcher->scopes, &watcher->costs);
    call_costs_settle(&watcher->costs);
    branch_walk_begin(&watcher->walk, view);
    watcher->sees_inlined = watcher->context.options->splits_paths && view->ops->has_inlined;
    if (watcher->sees_inlined)
        inlined_walk_begin(&watcher->inlined, view, &view->ops->clock);
    watcher->passed = NULL;
    watcher->instructions = 0;
    watcher->next_delay = 0;
}

static struct error *check(bool fits)
{
    return likely(fits) ? NULL : error_no_memory();
}

static struct error *submit_fragment(struct watcher *watcher, const struct fragment *seen)
{
    if (unlikely(!fragment_is_whole(seen)))
        call_costs_settle(&watcher->costs);
    struct cost_items items = call_costs_innermost(&watcher->costs);
    TRY(check(!watcher->costs.failed && !watcher->walk.failed));
    if (likely(fragment_is_whole(seen)))
        return watcher_add_call(watcher, seen, items);

    struct joined_call *whole;
    TRY(fragment_store_add(watcher->context.fragments, seen, items, &whole));
    if (!whole)
        return NULL;
    items = (struct cost_items){.items = whole->items.items, .count = whole->items.count};
    struct error *error = watcher_add_call(watcher, &whole->seen, items);
    joined_call_destroy(whole);
    return error;
}

/* Closes the innermost call, which has ended or has gone out of this worker's sight. */
static struct error *close_call(struct watcher *watcher)
{
    assert(watcher->open.count > 0);
    scope_costs_settle(&watcher->scopes, &watcher->costs);
    struct open_watch *call = &watcher->open.items[--watcher->open.count];
    call->seen.showings = watcher->showing - call->seen.first_showing + 1;
    TRY(submit_fragment(watcher, &call->seen));
    if (watcher->open.count) {
        call[-1].seen.parked += call->seen.parked;
        call_costs_close(&watcher->costs, call->outer_base);
    } else {
        watcher->paths.count = 0;
        call_costs_clear(&watcher->costs);
    }
    return NULL;
}

static struct error *close_all_calls(struct watcher *watcher)
{
    while (watcher->open.count)
        TRY(close_call(watcher));
    return NULL;
}

/* Returns a callee's path. Recursion leads back to the path that it has, so paths stay few. */
static const struct part *find_step(struct watcher *watcher, const struct part *caller,
                                    const struct function *function)
{
    /* Without a comparison, a callee stands for all that it calls. */
    if (!watcher->context.options->compares && caller->kind == PART_PATH && caller->function)
        return caller;
    for (const struct part *path = caller; path && path->kind == PART_PATH; path = path->caller) {
        if (path->function == function)
            return path;
    }
    struct part like = {.function = function, .caller = caller, .kind = caller->kind};
    return part_table_add(watcher->context.parts, &like);
}

const struct part *watcher_find_step(struct watcher *watcher, const struct part *caller,
                                     const struct function *function)
{
    uint64_t key = part_function_key(caller, function);
    const struct part *path = map_get(&watcher->steps, key);
    if (!path && (!(path = find_step(watcher, caller, function)) ||
                  !call_costs_cover(&watcher->costs, path->index) ||
                  !map_put(&watcher->steps, key, (void *)path)))
        return NULL;
    *part_cache_slot(&watcher->recent_steps, key) = (struct cached_part){key, path};
    return path;
}

void watcher_add_path(struct watcher *watcher, const struct stack_op *op, uint32_t path)
{
    /* A call's parts are in order, so the branches up to the op come first. */
    if (watcher->walk.op != op && watcher->context.options->compares)
        branch_walk_advance(&watcher->walk, op, &watcher->costs);
    call_costs_add(&watcher->costs, path);
}

static bool is_innermost_call(const struct watcher *watcher, const struct frame *frame)
{
    return watcher->open.count && vec_last(&watcher->open)->seen.identity.level == frame->level;
}

static struct error *open_call(struct watcher *watcher, int32_t level, uint64_t watch)
{
    scope_costs_settle(&watcher->scopes, &watcher->costs);
    TRY(check(call_costs_cover(&watcher->costs, watcher->context.parts->open_root->index)));
    struct open_watch call = {.seen.identity = {watcher->stack, level, watch},
                              .seen.first_showing = watcher->showing,
                              .outer_base = call_costs_open(&watcher->costs)};
    return check(vec_push(&watcher->open, call));
}

struct error *watcher_push(struct watcher *watcher, const struct frame *frame)
{
    if (frame_watch(frame) && !is_innermost_call(watcher, frame))
        TRY(open_call(watcher, frame->level, frame_watch(frame)));
    const struct part *root = watcher->context.parts->root;
    const struct part *below = watcher->paths.count ? *vec_last(&watcher->paths) : root;
    const struct part *path =
        frame->function->is_watched ? root : watcher_path_of(watcher, below, frame);
    return check(path && vec_push(&watcher->paths, path));
}

static struct error *open_segment(struct watcher *watcher, const struct frame *bottom)
{
    TRY(open_call(watcher, bottom->level, 0));
    vec_last(&watcher->open)->seen.start = (struct call_edge){bottom->begin, 1};
    return check(vec_push(&watcher->paths, watcher->context.parts->open_root));
}

static struct error *show(struct watcher *watcher, const struct call_event *event)
{
    bool goes_on = event->stack == watcher->stack && event->showing == watcher->showing + 1;
    if (!goes_on)
        TRY(close_all_calls(watcher));
    watcher->stack = event->stack;
    watcher->showing = event->showing;
    if (goes_on)
        return NULL;

    size_t wanted = 0;
    watcher->scratch.count = 0;
    for (const struct frame *frame = event->frame; frame; frame = frame->caller) {
        TRY(check(vec_push(&watcher->scratch, frame)));
        wanted = frame_watch(frame) ? watcher->scratch.count : wanted;
    }
    if (watcher->context.sees_segments && event->frame) {
        wanted = watcher->scratch.count - 1;
        TRY(open_segment(watcher, watcher->scratch.items[wanted]));
    }
    while (wanted)
        TRY(watcher_push(watcher, watcher->scratch.items[--wanted]));
    return NULL;
}

/* Whether it is a watched call whose start was not seen. A frame that is copied, or that was jumped
 * into, is no call. */
static bool is_found_call(const struct frame *frame)
{
    if (likely(!frame->function->is_watched || !(frame->flags & FRAME_FOUND)))
        return false;
    bool is_local =
        frame->return_address && frame->caller && frame->caller->function == frame->function;
    bool is_jumped_into = frame->lineage.watch || frame->lineage.first;
    return !is_local && !is_jumped_into && !(frame->flags & FRAME_COPIED);
}

static struct error *note_found(struct watcher *watcher, const struct frame *frame)
{
    watcher->sums.remarks[REMARK_START_UNSEEN] += is_found_call(frame);
    return check(sums_subject(&watcher->sums, frame->function));
}

static struct error *end_call(struct watcher *watcher, const struct call_event *event)
{
    struct fragment *seen = &vec_last(&watcher->open)->seen;
    seen->end = (struct call_edge){event->at, watcher->showing};
    seen->pid = event->thread->pid;
    seen->tid = event->thread->tid;
    return close_call(watcher);
}

static struct error *enter(struct watcher *watcher, const struct call_event *event)
{
    const struct frame *frame = event->frame;
    if (unlikely(frame->function->is_watched && frame->flags & FRAME_FOUND))
        TRY(note_found(watcher, frame));
    /* Only a stay in inlined code ends by a jump. */
    if (unlikely(!frame_watch(frame) && is_innermost_call(watcher, frame) &&
                 vec_last(&watcher->open)->seen.identity.watch))
        TRY(end_call(watcher, event));
    if (!watcher->open.count && !frame_watch(frame))
        return NULL;

    bool begins_call = frame_watch(frame) && !frame->lineage.watch;
    if (begins_call && is_innermost_call(watcher, frame))
        TRY(end_call(watcher, event));
    TRY(watcher_push(watcher, frame));
    if (begins_call) {
        struct fragment *seen = &vec_last(&watcher->open)->seen;
        seen->start = (struct call_edge){event->at, watcher->showing};
        seen->function = frame->function;
    }
    const struct part *path = *vec_last(&watcher->paths);
    if (frame_calls_path(frame, path))
        call_costs_tally(&watcher->costs, path->index)->count++;
    return NULL;
}

static struct error *leave(struct watcher *watcher, const struct call_event *event)
{
    watcher->paths.count--;
    if (unlikely(is_found_call(event->frame)))
        TRY(watcher_add_found(watcher, event));
    if (!is_innermost_call(watcher, event->frame))
        return NULL;
    vec_last(&watcher->open)->seen.flags |= event->frame->flags;
    return event->frame->flags & FRAME_REPLACED ? NULL : end_call(watcher, event);
}

/* Charges what an event spent. No event carries the time for which a stack is parked, so parking
 * subtracts the clock and unparking adds it. */
static void charge(struct watcher *watcher, const struct call_event *event, const struct part *path)
{
    uint64_t parked = event->kind == CALL_UNPARK ? event->at.time
                      : event->kind == CALL_PARK ? -event->at.time
                                                 : 0;
    struct tally spent = {0, event->spent.instructions, event->spent.busy,
                          event->spent.time + parked};
    vec_last(&watcher->open)->seen.parked += parked;
    if (spent.instructions || spent.time)
        tally_add(call_costs_tally(&watcher->costs, path->index), &spent);
}

/* Passes the branches and delays up to the event, which were in no call. */
static void skip_details(struct watcher *watcher, const struct call_event *event)
{
    if (!watcher->context.options->compares || !event->view)
        return;
    if (event->op)
        branch_walk_advance(&watcher->walk, event->op, NULL);
    watcher_charge_aspects(watcher, event, NULL);
}

void watcher_charge(struct watcher *watcher, const struct call_event *event,
                    const struct part *path)
{
    bool compares = watcher->context.options->compares;
    if (compares && event->op)
        branch_walk_advance(&watcher->walk, event->op, &watcher->costs);
    if (path) {
        charge(watcher, event, path);
        if (compares)
            watcher_charge_aspects(watcher, event, path);
    }
}

static struct error *visit_inside(struct watcher *watcher, const struct call_event *event)
{
    /* There is no frame between the two events of a tail call. */
    watcher_charge(watcher, event, watcher->paths.count ? *vec_last(&watcher->paths) : NULL);
    if (event->kind == CALL_ENTER)
        return enter(watcher, event);
    return event->kind == CALL_LEAVE ? leave(watcher, event) : NULL;
}

/* Leaves a frame in which the thread was still asleep at the end of the trace, after that sleep. */
static struct error *leave_after_sleep(struct watcher *watcher, const struct call_event *event)
{
    uint64_t end = cost_clock(event->at);
    uint64_t length =
        switches_sleep_after(watcher->context.switches, event->thread->tid, end) - end;
    struct cost sleep = {.time = length, .stamped = length};
    struct call_event later = *event;
    later.at = cost_plus(event->at, sleep);
    if (watcher->slept_stack != event->stack || watcher->slept_until != end + length)
        later.spent = cost_plus(event->spent, sleep);
    watcher->slept_stack = event->stack;
    watcher->slept_until = end + length;
    if (watcher->open.count)
        return visit_inside(watcher, &later);
    return is_found_call(event->frame) ? watcher_add_found(watcher, &later) : NULL;
}

struct error *watcher_take(struct watcher *watcher, const struct call_event *event)
{
    if (unlikely(event->kind == CALL_SHOW)) {
        TRY(show(watcher, event));
        if (watcher->open.count)
            skip_details(watcher, event);
    } else if (event->kind == CALL_LEAVE && unlikely(event->frame->flags & FRAME_WAITING)) {
        return leave_after_sleep(watcher, event);
    } else if (watcher->open.count) {
        return event->kind == CALL_STEP ? NULL : visit_inside(watcher, event);
    } else if (event->kind == CALL_ENTER && event->frame->function->is_watched) {
        skip_details(watcher, event);
        return enter(watcher, event);
    } else if (event->kind == CALL_LEAVE && unlikely(is_found_call(event->frame))) {
        return watcher_add_found(watcher, event);
    }
    return NULL;
}

struct error *watcher_finish(struct watcher *watcher, struct latency_sums *sums)
{
    TRY(close_all_calls(watcher));
    return check(sums_take(sums, watcher->context.options, &watcher->sums));
}
