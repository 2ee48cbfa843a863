#include "view/model/window.h"

#include <errno.h>

#include "view/model/inlined_runs.h"

enum {
    /*
     * Up to this many calls or points are sent at any zoom, so that a rare short call is not
     * missed.
     */
    FEW_ITEMS = 20000,
    FEW_RUNS = 5000, /* Each of these may make several frames. */

    /* Rather than decode more than 1/LARGEST_PART of the trace, a window makes do with wider
     * gaps. */
    LARGEST_PART = 25,
    WIDEST_GAP = 16, /* This is in pixels. */

    MOST_RETRIES = 4,
};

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
    TRY(narrowing_to_extent(narrowing, overview, &job.extent, lines));
    if (narrowing->is_empty)
        return NULL;
    job.options = narrowing->options;
    job.avoids_stubs = narrowing->stacks.count && lines < MOST_RETRIES;
    return sketch_recording(&job, sketch, &(struct pass_totals){0});
}

/* Returns an empty sketch with the same limits and shifts. */
static struct sketch empty_like(const struct sketch *sketch)
{
    return (struct sketch){.max_spans = sketch->max_spans,
                           .max_points = sketch->max_points,
                           .span_shift = sketch->span_shift,
                           .point_shift = sketch->point_shift};
}

struct error *decode_extent(const struct overview *overview, struct sketch_job job,
                            struct sketch *sketch, uint64_t *lines)
{
    const struct sketch empty = empty_like(sketch);
    const struct sketch no_runs = job.runs ? empty_like(job.runs) : empty;
    for (*lines = 0;; ++*lines) {
        struct narrowing narrowing;
        narrowing_init(overview, job.options.interruption, &narrowing);
        struct error *error = run_pass_with(overview, job, *lines, &narrowing, sketch);
        narrowing_deinit(&narrowing);
        if (!error || error_errno(error) != EAGAIN || *lines == MOST_RETRIES)
            return error;
        error_destroy(error);
        sketch_deinit(sketch);
        *sketch = empty;
        if (job.runs) {
            sketch_deinit(job.runs);
            *job.runs = no_runs;
        }
    }
}

struct error *window_open_frames(const struct overview *overview, uint64_t time,
                                 struct open_frames *open)
{
    struct sketch unwanted = {.span_shift = MAX_SHIFT, .point_shift = MAX_SHIFT};
    struct sketch_job job = overview->job;
    job.extent = (struct extent){time, time, NULL};
    job.open = open;
    struct error *error = decode_extent(overview, job, &unwanted, &(uint64_t){0});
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
                                   struct interruption interruption, struct window *window)
{
    const struct sketch *whole = &overview->sketch;
    struct sketch *sketch = &window->sketch;
    uint64_t within_cell = (1ULL << MAX(overview_shift(overview), whole->point_shift)) - 1;
    /* A PEBS record has a time of its own, a little after the trace's. */
    if (whole->point_shift != UNMERGED)
        extent.from -= MIN(extent.from, within_cell);
    extent.from &= ~within_cell;
    extent.to |= within_cell;

    struct sketch_job job = overview->job;
    job.options.interruption = interruption;
    job.extent = extent;
    job.runs = &window->runs;
    TRY(decode_extent(overview, job, sketch, &(uint64_t){0}));
    if (overview->is_timed)
        TRY(join_window(whole, &overview->runs.spans, &extent, sketch, &window->runs.spans));
    TRY(copy_points(&whole->points, &extent, extent.from, &sketch->points));
    points_sort(&sketch->points);
    drop_restated_frequencies(&sketch->points);
    return NULL;
}

static bool is_coarse(const struct overview *overview, double pixel)
{
    return overview_grain(overview, overview_shift(overview)) > pixel ||
           overview->sketch.point_shift > shift_within(pixel);
}

static bool needs_pass(const struct overview *overview, const struct window_request *request,
                       const struct window *window)
{
    if (request->pixel == 0 || !is_coarse(overview, request->pixel))
        return false;
    size_t all = overview->sketch.spans.count + overview->runs.spans.count;
    return window->sketch.spans.count + window->runs.spans.count <=
               all / LARGEST_PART + FEW_ITEMS ||
           is_coarse(overview, request->pixel * WIDEST_GAP);
}

/* A joined window counts instructions from elsewhere, so thinning at its own shift would lose some.
 */
static void thin_spans(struct sketch *sketch, size_t few, int visible_shift)
{
    int shift = spans_fitting_shift(&sketch->spans, sketch->span_shift, few);
    shift = MAX(MIN(shift, visible_shift), sketch->span_shift);
    shift = spans_fitting_shift(&sketch->spans, shift, sketch->max_spans);
    if (shift > sketch->span_shift)
        spans_thin(&sketch->spans, shift);
    sketch->span_shift = shift;
}

static void thin_points(struct sketch *sketch, double pixel)
{
    if (sketch->points.count > FEW_ITEMS)
        sketch->point_shift = MAX(sketch->point_shift, shift_within(pixel));
    sketch->point_shift = points_thin(&sketch->points, sketch->point_shift, sketch->max_points);
}

struct error *window_init(const struct overview *overview, const struct window_request *request,
                          struct window *window)
{
    const struct sketch *whole = &overview->sketch;
    struct sketch *sketch = &window->sketch, *runs = &window->runs;
    struct extent extent = request->extent;
    *sketch = (struct sketch){.max_spans = request->max_calls,
                              .max_points = request->max_calls,
                              .span_shift = whole->span_shift,
                              .point_shift = whole->point_shift};
    *runs =
        (struct sketch){.max_spans = request->max_runs, .span_shift = overview->runs.span_shift};
    TRY(placing_widen(overview, &extent));
    TRY(copy_spans(&whole->spans, &extent, &sketch->spans));
    TRY(copy_spans(&overview->runs.spans, &extent, &runs->spans));

    int visible_shift =
        MAX(shift_within(request->pixel / MAX(overview->time_per_instruction, 1.0)), 0);
    if (needs_pass(overview, request, window)) {
        sketch->spans.count = runs->spans.count = 0;
        sketch->span_shift = MIN(visible_shift, sketch->span_shift);
        runs->span_shift = MIN(visible_shift, runs->span_shift);
        sketch->point_shift = UNMERGED;
        TRY(decode_window(overview, extent, request->interruption, window));
    } else {
        TRY(copy_points(&whole->points, &extent, extent.to + 1, &sketch->points));
    }
    thin_spans(sketch, FEW_ITEMS, visible_shift);
    thin_spans(runs, FEW_RUNS, visible_shift);
    thin_points(sketch, request->pixel);
    runs->span_shift = MAX(runs->span_shift, sketch->span_shift);
    return spans_nest(&sketch->spans, &runs->spans, runs->span_shift, &extent);
}

void window_deinit(struct window *window)
{
    sketch_deinit(&window->sketch);
    sketch_deinit(&window->runs);
}
