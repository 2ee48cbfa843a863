#include "view/model/sketcher.h"

/* One thread's spans in the overview (outer) and in the window (inner). */
struct thread_spans {
    struct span_run outer;
    struct span_run inner;
    struct span_run outer_runs; /* Only those that stick out of the window. */
    struct span_run inner_runs;
    int shift;
    uint64_t from;
    bool goes_on;               /* The thread goes on after the window. */
    uint64_t last_instructions; /* In the window's own count. */
};

static bool crosses_time_line(const struct span *span, int shift)
{
    return crosses_line(span->begin.time, span->end.time, shift);
}

static bool is_cut_at_end(const struct thread_spans *thread, const struct span *inner)
{
    return thread->goes_on && inner->end.instructions == thread->last_instructions &&
           inner->flags & FRAME_UNFINISHED;
}

static bool is_overviews(const struct thread_spans *thread, const struct span *inner)
{
    return crosses_time_line(inner, thread->shift) || is_cut_at_end(thread, inner);
}

static struct thread_spans seam_of(const span_list *outer, const span_list *inner,
                                   const struct timeline_lane *lane, int shift,
                                   const struct extent *extent)
{
    struct thread_spans thread = {spans_of_lane(outer, lane), spans_of_lane(inner, lane),
                                  .shift = shift, .from = extent->from};
    for (size_t i = 0; i < thread.outer.count; i++)
        thread.goes_on |= thread.outer.items[i].end.time > extent->to;
    for (size_t i = 0; i < thread.inner.count; i++)
        thread.last_instructions =
            MAX(thread.last_instructions, thread.inner.items[i].end.instructions);
    return thread;
}

/* Finds the offset between the two instruction counts from the first call that both saw begin. */
static bool find_offset_by_begin(const struct thread_spans *thread, uint64_t *offset)
{
    const struct span *outer = thread->outer.items;
    for (size_t i = 0; i < thread->inner.count; i++) {
        const struct span *inner = &thread->inner.items[i];
        if (!is_overviews(thread, inner) || inner->begin.time < thread->from)
            continue;
        size_t same =
            PARTITION_POINT(k, thread->outer.count, outer[k].begin.time < inner->begin.time);
        if (same < thread->outer.count && outer[same].begin.time == inner->begin.time &&
            outer[same].function == inner->function) {
            *offset = outer[same].begin.instructions - inner->begin.instructions;
            return true;
        }
    }
    return false;
}

/* Finds it from the innermost call that was under way when the window began, if that ends in it. */
static bool find_offset_by_end(const struct thread_spans *thread, uint64_t *offset)
{
    const struct span_run *inner = &thread->inner;
    const struct span_run *outer = &thread->outer;
    size_t cut = PARTITION_POINT(i, inner->count, inner->items[i].begin.time < thread->from);
    size_t early = PARTITION_POINT(i, outer->count, outer->items[i].begin.time < thread->from);
    if (!cut || !early || inner->items[cut - 1].end.time != outer->items[early - 1].end.time)
        return false;
    *offset = outer->items[early - 1].end.instructions - inner->items[cut - 1].end.instructions;
    return true;
}

/* Returns the window's own copy of one of the overview's runs, or NULL. It may end too early. */
static struct span *copy_of_run(const struct thread_spans *thread, const struct span *run)
{
    struct span *runs = thread->inner_runs.items;
    size_t end =
        PARTITION_POINT(i, thread->inner_runs.count, runs[i].begin.time <= run->begin.time);
    struct span *last = end ? &runs[end - 1] : NULL;
    bool is_copy = last && last->begin.time == run->begin.time && last->function == run->function &&
                   last->end.instructions - last->begin.instructions ==
                       run->end.instructions - run->begin.instructions;
    return is_copy ? last : NULL;
}

/* A window that has no copy of a run from before it starts to count where that run ends. */
static uint64_t offset_by_runs(const struct thread_spans *thread)
{
    for (size_t i = 0; i < thread->outer_runs.count; i++) {
        const struct span *run = &thread->outer_runs.items[i];
        const struct span *copy = copy_of_run(thread, run);
        if (copy)
            return run->begin.instructions - copy->begin.instructions;
        if (run->begin.time < thread->from)
            return run->end.instructions;
    }
    return 0;
}

static struct error *stitch_thread(const struct thread_spans *thread, span_list *spans,
                                   point_list *points)
{
    uint64_t offset;
    if (!find_offset_by_begin(thread, &offset) && !find_offset_by_end(thread, &offset))
        offset = offset_by_runs(thread);

    for (size_t i = 0; i < thread->inner.count; i++) {
        struct span span = thread->inner.items[i];
        span.begin.instructions += offset;
        span.end.instructions += offset;
        if (!is_overviews(thread, &thread->inner.items[i]) && !vec_push(spans, span))
            return error_no_memory();
    }
    struct point_run own = points_of_lane(points, thread->inner.items->lane);
    for (size_t i = 0; i < own.count; i++)
        own.items[i].at.instructions += own.items[i].at.instructions ? offset : 0;
    for (size_t i = 0; i < thread->outer_runs.count; i++) {
        struct span *copy = copy_of_run(thread, &thread->outer_runs.items[i]);
        if (copy)
            copy->function = NULL; /* See replace_copies(). */
    }
    struct span_run inlined = thread->inner_runs;
    for (size_t i = 0; i < inlined.count; i++) {
        inlined.items[i].begin.instructions += offset;
        inlined.items[i].end.instructions += offset;
    }
    return NULL;
}

/* What the overview has of a window. */
struct outer_spans {
    span_list calls;
    span_list runs;
};

/* A run ends at the next stamp, which a pass does not see if that lies beyond its window. */
static struct error *list_outer_runs(const span_list *all, const struct extent *extent,
                                     span_list *runs)
{
    vec_for_each (run, all) {
        if (extent_holds(extent, run->lane, run->begin.time, run->end.time) &&
            (run->begin.time < extent->from || run->end.time > extent->to))
            TRY_ALLOC(vec_push(runs, *run));
    }
    spans_sort(runs);
    return NULL;
}

/* Drops the window's runs that were left without a function, and adds the overview's. */
static struct error *replace_copies(span_list *runs, const span_list *outer)
{
    size_t kept = 0;
    vec_for_each (run, runs) {
        if (run->function)
            runs->items[kept++] = *run;
    }
    runs->count = kept;
    vec_for_each (run, outer)
        TRY_ALLOC(vec_push(runs, *run));
    return NULL;
}

static struct error *join(const span_list *all, int shift, const struct extent *extent,
                          struct sketch *window, span_list *runs, struct outer_spans *outer,
                          span_list *joined)
{
    vec_for_each (span, all) {
        if (extent_holds(extent, span->lane, span->begin.time, span->end.time) &&
            crosses_time_line(span, shift) &&
            !(vec_push(&outer->calls, *span) && vec_push(joined, *span)))
            return error_no_memory();
    }
    spans_sort(&outer->calls);
    spans_sort(&window->spans);
    spans_sort(runs);

    for (size_t next = 0; next < window->spans.count;) {
        const struct timeline_lane *lane = window->spans.items[next].lane;
        struct thread_spans thread = seam_of(&outer->calls, &window->spans, lane, shift, extent);
        thread.outer_runs = spans_of_lane(&outer->runs, lane);
        thread.inner_runs = spans_of_lane(runs, lane);
        TRY(stitch_thread(&thread, joined, &window->points));
        next += thread.inner.count;
    }
    return replace_copies(runs, &outer->runs);
}

struct error *join_window(const struct sketch *whole, const span_list *whole_runs,
                          const struct extent *extent, struct sketch *window, span_list *runs)
{
    struct outer_spans outer = {0};
    span_list joined = {0};
    struct error *error =
        list_outer_runs(whole_runs, extent, &outer.runs)
            ?: join(&whole->spans, whole->span_shift, extent, window, runs, &outer, &joined);
    vec_deinit(&outer.calls);
    vec_deinit(&outer.runs);
    vec_deinit(&window->spans);
    window->spans = joined;
    return error;
}
