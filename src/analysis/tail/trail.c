/* The part of the collector that keeps each thread's last instructions. */
#include "analysis/tail/watch.h"
#include "base/order.h"

static int compare_items(const void *first, const void *second)
{
    const struct trail_order *a = &((const struct trail_item *)first)->order;
    const struct trail_order *b = &((const struct trail_item *)second)->order;
    int order = COMPARE(a->horizon, b->horizon) ?: COMPARE(a->ring, b->ring);
    return order ?: COMPARE(a->view, b->view) ?: COMPARE(a->position, b->position);
}

/* Sorts and trims the history. Gaps and stops must not crowd out the instructions. Of gaps in a row
 * the first and the last are kept, since what ran between them may be yet to come. */
void watch_settle_trail(const struct watch *watch, struct watched_thread *thread)
{
    vec_sort(&thread->trail, compare_items);
    struct trail_item *items = thread->trail.items;
    size_t end = thread->trail.count;
    size_t start = end;
    for (size_t i = end, runs = 0; i-- > 0 && runs < watch->trail_limit;) {
        runs += items[i].kind == TRAIL_RUN;
        if (start != end && items[i].kind == TRAIL_STOP)
            continue;
        bool replaces_gap = items[i].kind == TRAIL_GAP && end - start >= 2 &&
                            items[start].kind == TRAIL_GAP && items[start + 1].kind == TRAIL_GAP;
        start -= !replaces_gap;
        items[start] = items[i];
    }
    if (start)
        memmove(items, items + start, (end - start) * sizeof(*items));
    thread->trail.count = end - start;
}

static enum exec_mode mode_at(const struct space *space, uint64_t address)
{
    const struct mapping *mapping = space_find(space, address);
    return mapping && dso_is_32_bit(mapping->dso) ? EXEC_MODE_32 : EXEC_MODE_64;
}

/* Adds a span to the thread's history. Returns false if memory ran out. */
static bool add_span(const struct watch *watch, struct watched_thread *thread,
                     const struct batch_view *view, const struct mark *mark)
{
    const struct step *step = mark->step;
    uint32_t position = mark->position + (uint32_t)(mark - view->batch->marks.items);
    struct trail_item item = {
        .order = {mark->horizon, view->stream->ring, position, watch->batch_count},
        .time = mark_time(view, mark),
        .cpu = view->stream->cpu,
    };
    if (step && (step->kinds & (STEP_INSTRUCTION | STEP_ERROR) || step_is_stop(step))) {
        item.kind = step->kinds & STEP_ERROR         ? TRAIL_GAP
                    : step->kinds & STEP_INSTRUCTION ? TRAIL_RUN
                                                     : TRAIL_STOP;
        item.address = step->from;
        item.space = mark_space(mark, step->from);
        item.count = 1;
        item.mode = mode_at(item.space, item.address);
        item.leaves_trace = step->flags & FLOW_TRACE_END;
        thread->batch_items += item.kind == TRAIL_RUN;
        if (!vec_push(&thread->trail, item))
            return false;
    }

    struct flow_cursor flow = flow_of_span(view->setup->blocks, view->batch, mark);
    item.kind = TRAIL_RUN;
    item.leaves_trace = false;
    for (struct flow_run run; flow_next(&flow, &run); thread->batch_items++) {
        item.order.position++;
        item.address = run.ip;
        item.space = mark_space(mark, run.ip);
        item.count = run.count;
        item.mode = run.block->mode;
        if (!vec_push(&thread->trail, item))
            return false;
    }
    return true;
}

/* Adds the last spans before `end`, until each thread has enough from them. */
static struct error *add_spans(struct watch *watch, const struct batch_view *view,
                               const struct mark *first, const struct mark *end)
{
    watch->batch_count++;
    for (const struct mark *mark = end; mark-- > first;) {
        if ((!mark->step && mark->position == mark[1].position) || !mark_is_selected(view, mark))
            continue;
        struct watched_thread *thread = watch_thread_of(watch, view, mark);
        if (!thread)
            return error_no_memory();
        if (thread->view != watch->batch_count)
            thread->batch_items = 0;
        thread->view = watch->batch_count;
        if (thread->batch_items >= watch->trail_limit || mark_time(view, mark) < thread->since)
            continue;
        if (!add_span(watch, thread, view, mark))
            return error_no_memory();
        if (thread->trail.count > 8 * watch->trail_limit)
            watch_settle_trail(watch, thread);
    }
    return NULL;
}

static bool is_in_stub(const struct watch *watch, const struct trail_item *run)
{
    const struct function *function =
        function_table_find_in(watch->functions, run->space, run->address);
    return function && function->role == ROLE_STUB;
}

/* Notes a stop at an address without code. The last run in the history is what led there. */
static void note_stray(const struct watch *watch, struct watched_thread *thread,
                       const struct batch_view *view, const struct mark *mark)
{
    watch_settle_trail(watch, thread);
    struct trail_item stop = {
        .kind = TRAIL_STOP,
        .order = {mark->horizon, view->stream->ring, UINT32_MAX, watch->batch_count},
        .time = mark_time(view, mark),
        .address = mark->step->from,
    };
    const struct trail_item *items = thread->trail.items;
    size_t after = PARTITION_POINT(i, thread->trail.count, compare_items(&items[i], &stop) < 0);
    while (after && items[after - 1].kind == TRAIL_STOP)
        after--;
    if (!after || items[after - 1].kind != TRAIL_RUN ||
        compare_items(&thread->stray.stop, &stop) > 0)
        return;

    /* After a signal's handler, the kernel sends the flow to the same place again. */
    const struct trail_item *exit = &items[after - 1];
    if (thread->stray.stop.kind == TRAIL_STOP && thread->stray.stop.address == stop.address &&
        (exit->leaves_trace || is_kernel_address(exit->address)))
        return;
    const struct trail_item *branch = exit;
    while (branch > items && branch[-1].kind == TRAIL_RUN && is_in_stub(watch, branch))
        branch--;
    thread->stray = (struct stray){*branch, *exit, stop};
}

struct error *watch_batch(void *context, unsigned worker, const struct batch_view *view)
{
    (void)worker;
    struct watch *watch = context;
    const struct mark *first = view->batch->marks.items;
    const struct mark *end = vec_last(&view->batch->marks);
    for (const struct mark *mark = first; mark < end; mark++) {
        const struct step *step = mark->step;
        if (!step || !step_is_stop(step) || !mark_is_selected(view, mark) ||
            !address_has_no_code(mark_space(mark, step->from), step->from))
            continue;
        TRY(add_spans(watch, view, first, mark));
        first = mark;
        struct watched_thread *thread = watch_thread_of(watch, view, mark);
        if (!thread)
            return error_no_memory();
        note_stray(watch, thread, view, mark);
    }
    return add_spans(watch, view, first, end);
}
