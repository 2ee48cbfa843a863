/* The part of the collector that keeps each thread's last instructions. */
#include "analysis/tail/collector.h"
#include "base/order.h"
#include "perfdata/software.h"

static int compare_items(const void *first, const void *second)
{
    const struct history_order *a = &((const struct history_item *)first)->order;
    const struct history_order *b = &((const struct history_item *)second)->order;
    int order = COMPARE(a->merge_time, b->merge_time) ?: COMPARE(a->ring, b->ring);
    return order ?: COMPARE(a->batch, b->batch) ?: COMPARE(a->position, b->position);
}

/*
 * Sorts and trims the history. Gaps and stops must not crowd out the instructions. Of gaps in a row
 * the first and the last are kept, since a later batch may bring instructions that ran between
 * them.
 */
void settle_history(const struct tail_collector *collector, struct collected_thread *thread)
{
    vec_sort(&thread->history, compare_items);
    struct history_item *items = thread->history.items;
    size_t end = thread->history.count;
    size_t start = end;
    for (size_t i = end, runs = 0; i-- > 0 && runs < collector->history_limit;) {
        runs += items[i].kind == HISTORY_RUN;
        if (start != end && items[i].kind == HISTORY_STOP)
            continue;
        bool replaces_gap = items[i].kind == HISTORY_GAP && end - start >= 2 &&
                            items[start].kind == HISTORY_GAP &&
                            items[start + 1].kind == HISTORY_GAP;
        start -= !replaces_gap;
        items[start] = items[i];
    }
    if (start)
        memmove(items, items + start, (end - start) * sizeof(*items));
    thread->history.count = end - start;
}

static enum exec_mode mode_at(const struct space *space, uint64_t address)
{
    const struct mapping *mapping = space_find(space, address);
    return mapping && dso_is_32_bit(mapping->dso) ? EXEC_MODE_32 : EXEC_MODE_64;
}

/* Adds a span to the thread's history. Returns false if memory ran out. */
static bool add_span(const struct tail_collector *collector, struct collected_thread *thread,
                     const struct batch_view *view, const struct mark *mark)
{
    const struct step *step = mark->step;
    uint32_t position = mark->position + (uint32_t)(mark - view->batch->marks.items);
    struct history_item item = {
        .order = {mark->merge_time, view->stream->ring, position, collector->batch_count},
        .time = mark_time(view, mark),
        .cpu = view->stream->cpu,
    };
    /* A pause falls to whichever thread ran last on the CPU, even if that has ended. */
    if (step && !step_is_pause(step) &&
        (step->kinds & (STEP_INSTRUCTION | STEP_ERROR) || step_is_stop(step))) {
        item.kind = step->kinds & STEP_ERROR         ? HISTORY_GAP
                    : step->kinds & STEP_INSTRUCTION ? HISTORY_RUN
                                                     : HISTORY_STOP;
        item.address = step->from;
        item.space = mark_space(mark, step->from);
        item.count = 1;
        item.mode = mode_at(item.space, item.address);
        item.leaves_trace = step->flags & FLOW_TRACE_END;
        item.obstacle = software_mark_value(step->maintenance);
        thread->batch_items += item.kind == HISTORY_RUN;
        if (!vec_push(&thread->history, item))
            return false;
    }

    struct flow_cursor flow = flow_of_span(view->setup->blocks, view->batch, mark);
    item.kind = HISTORY_RUN;
    item.leaves_trace = false;
    for (struct flow_run run; flow_next(&flow, &run); thread->batch_items++) {
        item.order.position++;
        item.address = run.ip;
        item.space = mark_space(mark, run.ip);
        item.count = run.count;
        item.mode = run.block->mode;
        if (!vec_push(&thread->history, item))
            return false;
    }
    return true;
}

static void take_software_mark(struct collected_thread *thread, const struct mark *mark)
{
    uint64_t payload = mark->step->maintenance;
    enum software_mark_type type = software_mark_type(payload);
    uint8_t value = (uint8_t)software_mark_value(payload);
    if (type == SOFTWARE_MARK_EXIT)
        thread->end = (struct process_end){.has_exited = true, .status = value};
    else if (type == SOFTWARE_MARK_FATAL_FAULT)
        thread->end = (struct process_end){.signal = value, .faulter = mark->context->thread.tid};
    else if (type == SOFTWARE_MARK_KILLED && !thread->end.faulter)
        thread->end = (struct process_end){.signal = value};
}

/* Adds the last spans before `end`, until each thread has enough from them. */
static struct error *add_spans(struct tail_collector *collector, const struct batch_view *view,
                               const struct mark *first, const struct mark *end)
{
    collector->batch_count++;
    for (const struct mark *mark = end; mark-- > first;) {
        if ((!mark->step && mark->position == mark[1].position) || !mark_is_selected(view, mark))
            continue;
        struct collected_thread *thread = tail_collector_thread(collector, view, mark);
        TRY_ALLOC(thread);
        if (mark->step && mark->step->kinds & STEP_MAINTENANCE && collector->reads_marks)
            take_software_mark(thread, mark);
        if (thread->last_batch != collector->batch_count)
            thread->batch_items = 0;
        thread->last_batch = collector->batch_count;
        if (thread->batch_items >= collector->history_limit ||
            mark_time(view, mark) < thread->since)
            continue;
        TRY_ALLOC(add_span(collector, thread, view, mark));
        if (thread->history.count > 8 * collector->history_limit)
            settle_history(collector, thread);
    }
    return NULL;
}

static bool is_in_stub(const struct tail_collector *collector, const struct history_item *run)
{
    const struct function *function =
        function_table_find_in(collector->functions, run->space, run->address);
    return function && function->role == ROLE_STUB;
}

/* Notes a stop at an address without code. The last run in the history is what led there. */
static void note_stray(const struct tail_collector *collector, struct collected_thread *thread,
                       const struct batch_view *view, const struct mark *mark)
{
    settle_history(collector, thread);
    struct history_item stop = {
        .kind = HISTORY_STOP,
        .order = {mark->merge_time, view->stream->ring, UINT32_MAX, collector->batch_count},
        .time = mark_time(view, mark),
        .address = mark->step->from,
    };
    const struct history_item *items = thread->history.items;
    size_t after = PARTITION_POINT(i, thread->history.count, compare_items(&items[i], &stop) < 0);
    while (after && items[after - 1].kind == HISTORY_STOP)
        after--;
    if (!after || items[after - 1].kind != HISTORY_RUN ||
        compare_items(&thread->stray.stop, &stop) > 0)
        return;

    /* After a signal's handler, the kernel sends the flow to the same place again. */
    const struct history_item *exit = &items[after - 1];
    if (thread->stray.stop.kind == HISTORY_STOP && thread->stray.stop.address == stop.address &&
        (exit->leaves_trace || is_kernel_address(exit->address)))
        return;
    const struct history_item *branch = exit;
    while (branch > items && branch[-1].kind == HISTORY_RUN && is_in_stub(collector, branch))
        branch--;
    thread->stray = (struct stray){*branch, *exit, stop};
}

struct error *collect_batch(void *context, unsigned worker, const struct batch_view *view)
{
    (void)worker;
    struct tail_collector *collector = context;
    const struct mark *first = view->batch->marks.items;
    const struct mark *end = vec_last(&view->batch->marks);
    for (const struct mark *mark = first; mark < end; mark++) {
        const struct step *step = mark->step;
        if (!step || !step_is_stop(step) || !mark_is_selected(view, mark) ||
            !address_has_no_code(mark_space(mark, step->from), step->from))
            continue;
        TRY(add_spans(collector, view, first, mark));
        first = mark;
        struct collected_thread *thread = tail_collector_thread(collector, view, mark);
        TRY_ALLOC(thread);
        note_stray(collector, thread, view, mark);
    }
    return add_spans(collector, view, first, end);
}
