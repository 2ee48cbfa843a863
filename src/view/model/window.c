#include "view/model/window.h"

#include <errno.h>

enum {
    /*
     * Up to this many calls or points are sent at any zoom, so that a rare short call is not
     * missed.
     */
    FEW_ITEMS = 20000,

    /* Rather than decode more than 1/LARGEST_PART of the trace, a window makes do with wider
     * gaps. */
    LARGEST_PART = 25,
    WIDEST_GAP = 16, /* This is in pixels. */

    MOST_RETRIES = 4,
};

/* Returns the greatest shift whose grid has a line in any range of that length, or UNMERGED. */
static int shift_within(double length)
{
    return length < 1 ? UNMERGED : MAX_SHIFT - __builtin_clzll((uint64_t)MIN(length, 0x1p62));
}

static struct error *copy_spans(const span_list *all, const struct extent *extent, span_list *some)
{
    vec_for_each (span, all) {
        if (extent_holds(extent, span->lane, span->begin.time, span->end.time) &&
            !vec_push(some, *span))
            return error_no_memory();
    }
    return NULL;
}

/* Copies the points before `end`, starting with each track's last one before the extent. */
static struct error *copy_points(const point_list *all, const struct extent *extent, uint64_t end,
                                 point_list *some)
{
    vec_for_each (point, all) {
        const struct point *next = point < vec_last(all) ? point + 1 : NULL;
        bool is_superseded = next && next->lane == point->lane && next->track == point->track &&
                             next->at.time < extent->from;
        if (!is_superseded && point->at.time < end &&
            extent_holds(extent, point->lane, 0, UINT64_MAX) && !vec_push(some, *point))
            return error_no_memory();
    }
    return NULL;
}

/* Makes a pass that starts so many lines of the grid before the job's extent. */
static struct error *run_pass_with(const struct overview *overview, struct sketch_job job,
                                   uint64_t lines, struct narrowing *narrowing,
                                   struct sketch *sketch)
{
    const struct sketch *waits = &overview->waits;
    int shift = overview->sketch.span_shift;
    /* Where stacks are parked, any thread may take up one that a wanted thread will need. */
    if (waits->spans.count)
        shift = MAX(shift, waits->span_shift);
    else if (job.extent.lanes)
        TRY(narrowing_to_lanes(narrowing, &overview->lanes, job.extent.lanes));
    if (overview->is_timed) {
        uint64_t line = job.extent.from >> shift;
        struct time_range range = {(line - MIN(line, lines)) << shift, job.extent.to};
        TRY(narrowing_to_times(narrowing, range, &overview->sketch.spans, &waits->spans));
    }
    if (narrowing->is_empty)
        return NULL;

    job.options = narrowing->options;
    job.avoids_stubs = narrowing->stacks.count && lines < MOST_RETRIES;
    return sketch_recording(&job, sketch, &(struct pass_totals){0});
}

/* Decodes an extent into a sketch, which must be empty. `open` may be NULL. */
static struct error *decode_extent(const struct overview *overview, const struct extent *extent,
                                   struct sketch *sketch, struct open_frames *open)
{
    const struct sketch empty = *sketch;
    struct sketch_job job = overview->job;
    job.extent = *extent;
    job.open = open;
    for (uint64_t lines = 0;; lines++) {
        struct narrowing narrowing;
        narrowing_init(overview, &narrowing);
        struct error *error = run_pass_with(overview, job, lines, &narrowing, sketch);
        narrowing_deinit(&narrowing);
        if (!error || error_errno(error) != EAGAIN || lines == MOST_RETRIES)
            return error;
        error_destroy(error);
        sketch_deinit(sketch);
        *sketch = empty;
    }
}

struct error *window_open_frames(const struct overview *overview, uint64_t time,
                                 struct open_frames *open)
{
    struct sketch unwanted = {.span_shift = MAX_SHIFT, .point_shift = MAX_SHIFT};
    struct error *error =
        decode_extent(overview, &(struct extent){time, time, NULL}, &unwanted, open);
    sketch_deinit(&unwanted);
    return error;
}

/* A pass reports the frequency at which it starts, as if that were a change. */
static void drop_restated_frequencies(point_list *points)
{
    size_t kept = 0;
    vec_for_each (point, points) {
        const struct point *last = kept ? &points->items[kept - 1] : NULL;
        if (!last || point->track != TRACK_FREQUENCY || last->track != point->track ||
            last->lane != point->lane || last->value != point->value || point->count > 1)
            points->items[kept++] = *point;
    }
    points->count = kept;
}

/* Without timestamps a pass cannot seek, so it starts at the beginning and knows every stack. */
static struct error *decode_window(const struct overview *overview, struct extent extent,
                                   struct sketch *window)
{
    const struct sketch *whole = &overview->sketch;
    uint64_t within_cell = (1ULL << MAX(whole->span_shift, whole->point_shift)) - 1;
    /* A PEBS record has a time of its own, a little after the trace's. */
    if (whole->point_shift != UNMERGED)
        extent.from -= MIN(extent.from, within_cell);
    extent.from &= ~within_cell;
    extent.to |= within_cell;
    TRY(decode_extent(overview, &extent, window, NULL));
    if (overview->is_timed)
        TRY(join_window(whole, &extent, window));
    TRY(copy_points(&whole->points, &extent, extent.from, &window->points));
    points_sort(&window->points);
    drop_restated_frequencies(&window->points);
    return NULL;
}

static bool is_coarse(const struct overview *overview, double pixel)
{
    return overview_grain(overview, overview->sketch.span_shift) > pixel ||
           overview->sketch.point_shift > shift_within(pixel);
}

static bool needs_pass(const struct overview *overview, const struct window_request *request,
                       size_t span_count)
{
    if (request->pixel == 0 || !is_coarse(overview, request->pixel))
        return false;
    return span_count <= overview->sketch.spans.count / LARGEST_PART + FEW_ITEMS ||
           is_coarse(overview, request->pixel * WIDEST_GAP);
}

static void thin(const struct window_request *request, int visible_shift, struct sketch *window)
{
    int shift = spans_fitting_shift(&window->spans, window->span_shift, FEW_ITEMS);
    shift = MAX(MIN(shift, visible_shift), window->span_shift);
    window->span_shift = spans_fitting_shift(&window->spans, shift, request->max_calls);
    spans_thin(&window->spans, window->span_shift);

    if (window->points.count > FEW_ITEMS)
        window->point_shift = MAX(window->point_shift, shift_within(request->pixel));
    window->point_shift = points_thin(&window->points, window->point_shift, request->max_calls);
}

struct error *window_sketch(const struct overview *overview, const struct window_request *request,
                            struct sketch *window)
{
    const struct sketch *whole = &overview->sketch;
    struct extent extent = request->extent;
    *window = (struct sketch){.span_shift = whole->span_shift, .point_shift = whole->point_shift};
    TRY(placing_widen(overview, &extent));
    TRY(copy_spans(&whole->spans, &extent, &window->spans));

    int visible_shift =
        MAX(shift_within(request->pixel / MAX(overview->time_per_instruction, 1.0)), 0);
    if (needs_pass(overview, request, window->spans.count)) {
        vec_deinit(&window->spans);
        window->span_shift = MIN(visible_shift, whole->span_shift);
        window->point_shift = UNMERGED;
        window->max_spans = window->max_points = request->max_calls;
        TRY(decode_window(overview, extent, window));
    } else {
        TRY(copy_points(&whole->points, &extent, extent.to + 1, &window->points));
    }
    thin(request, visible_shift, window);
    spans_sort(&window->spans);
    return NULL;
}
