#include "view/model/window.h"

/* These flags are known when a frame is entered. The others tell how it will end. */
enum {
    FLAGS_FROM_ENTRY = FRAME_FOUND | FRAME_TAIL_CALLED | FRAME_INTERRUPTS | FRAME_SPANS_GAP
};

static struct error *copy_open(const span_list *all, uint64_t time, span_list *open)
{
    vec_for_each (span, all) {
        if (span->begin.time < time && time <= span->end.time && !vec_push(open, *span))
            return error_no_memory();
    }
    return NULL;
}

static int compare_waits(const void *left, const void *right)
{
    const struct span *a = left;
    const struct span *b = right;
    int order = COMPARE(a->begin.instructions, b->begin.instructions);
    return order ? order : COMPARE(a->level, b->level);
}

static bool share_stack(const struct span *a, const struct span *b, bool are_parked)
{
    return are_parked ? a->begin.instructions == b->begin.instructions : a->lane == b->lane;
}

/* Makes known stacks of the spans. Room for their frames must have been reserved. */
static struct error *add_stacks(struct narrowing *narrowing, const span_list *spans,
                                bool are_parked)
{
    vec_for_each (span, spans) {
        const struct timeline_lane *lane = span->lane;
        struct frame *frame = &narrowing->frames.items[narrowing->frames.count++];
        *frame =
            (struct frame){span->function, .return_address = span->return_address,
                           .flags = span->flags & FLAGS_FROM_ENTRY, .call_scope = span->call_scope};
        struct known_stack stack = {
            {lane->pid, lane->tid, lane->name, .key = lane->key}, are_parked, frame, 0};
        if ((span == spans->items || !share_stack(span - 1, span, are_parked)) &&
            !vec_push(&narrowing->stacks, stack))
            return error_no_memory();
        vec_last(&narrowing->stacks)->frame_count++;
    }
    return NULL;
}

static struct error *restore_stacks(struct narrowing *narrowing, span_list *running,
                                    span_list *parked)
{
    spans_sort(running);
    vec_sort(parked, compare_waits);
    TRY_ALLOC(vec_reserve(&narrowing->frames, running->count + parked->count));
    TRY(add_stacks(narrowing, running, false));
    TRY(add_stacks(narrowing, parked, true));
    narrowing->options.stacks = narrowing->stacks.items;
    narrowing->options.stack_count = narrowing->stacks.count;
    return NULL;
}

static struct error *cut_times(struct narrowing *narrowing, struct time_range within)
{
    const struct selection *users = &narrowing->selection;
    for (size_t i = 0; i < MAX(users->times.count, 1U); i++) {
        struct time_range range =
            users->times.count ? users->times.items[i] : (struct time_range){0};
        range.start = MAX(range.start, within.start);
        range.end = range.end ? MIN(range.end, within.end) : within.end;
        if (range.start <= range.end && !vec_push(&narrowing->own.times, range))
            return error_no_memory();
    }
    narrowing->selection.times = narrowing->own.times;
    narrowing->is_empty = narrowing->own.times.count == 0;
    return NULL;
}

struct error *narrowing_to_times(struct narrowing *narrowing, struct time_range range,
                                 const span_list *running, const span_list *waits)
{
    span_list open = {0};
    span_list parked = {0};
    struct error *error = cut_times(narrowing, range)
                              ?: copy_open(running, range.start, &open)
                              ?: copy_open(waits, range.start, &parked)
                              ?: restore_stacks(narrowing, &open, &parked);
    vec_deinit(&open);
    vec_deinit(&parked);
    return error;
}

/* Narrows the selection to the threads of the wanted lanes, unless one of them is a CPU's. */
static struct error *narrow_to_lanes(struct narrowing *narrowing, const struct lanes *lanes,
                                     const bool *wanted)
{
    struct id_list *tids = &narrowing->own.tids;
    vec_for_each (each, &lanes->all) {
        const struct timeline_lane *lane = *each;
        if (!wanted[lane->index])
            continue;
        if (lane->cpu >= 0)
            return NULL;
        TRY_ALLOC(vec_push(&tids->ranges, (struct id_range){lane->tid, lane->tid}));
    }
    if (tids->ranges.count)
        narrowing->selection.tids = *tids;
    return NULL;
}

struct error *narrowing_to_extent(struct narrowing *narrowing, const struct overview *overview,
                                  const struct extent *extent, uint64_t lines)
{
    const struct sketch *waits = &overview->waits;
    int shift = overview->sketch.span_shift;
    /* Where stacks are parked, any thread may take up one that a wanted thread will need. */
    if (waits->spans.count)
        shift = MAX(shift, waits->span_shift);
    else if (extent->lanes)
        TRY(narrow_to_lanes(narrowing, &overview->lanes, extent->lanes));
    if (!overview->is_timed)
        return NULL;
    uint64_t line = extent->from >> shift;
    struct time_range range = {(line - MIN(line, lines)) << shift, extent->to};
    return narrowing_to_times(narrowing, range, &overview->sketch.spans, &waits->spans);
}

void narrowing_init(const struct overview *overview, struct interruption interruption,
                    struct narrowing *narrowing)
{
    *narrowing = (struct narrowing){overview_options(overview, interruption),
                                    .selection = *overview->job.options.selection};
    narrowing->options.selection = &narrowing->selection;
}

void narrowing_deinit(struct narrowing *narrowing)
{
    selection_deinit(&narrowing->own);
    vec_deinit(&narrowing->stacks);
    vec_deinit(&narrowing->frames);
}
