#include "view/model/drawing.h"

#include "view/model/inlined_runs.h"

enum {
    PIXELS = 4000, /* It has enough detail for this width. */
    MAX_SPANS = 4000,
    MAX_POINTS = 1 << 16,
};

struct pause {
    uint64_t start;
    uint64_t end;
    uint64_t earlier; /* The length of the pauses before it. */
};

struct cutter {
    const struct drawing_request *request;
    VEC(struct pause) pauses;
};

/* Returns a time of the recording as one of the drawing. */
static uint64_t own_time(const struct cutter *cutter, uint64_t time)
{
    const struct pause *pauses = cutter->pauses.items;
    time = MIN(MAX(time, cutter->request->start), cutter->request->end);
    size_t begun = PARTITION_POINT(i, cutter->pauses.count, pauses[i].start < time);
    const struct pause *last = begun ? &pauses[begun - 1] : NULL;
    uint64_t paused = last ? last->earlier + MIN(time, last->end) - last->start : 0;
    return time - cutter->request->start - paused;
}

static struct error *list_pauses(struct cutter *cutter, const point_list *points)
{
    uint64_t earlier = 0, reached = cutter->request->start;
    vec_for_each (point, points) {
        uint64_t start = point->at.time + point->offset;
        struct pause pause = {MAX(start, reached), start + point->value, earlier};
        if (point->track != TRACK_PAUSES || pause.end <= pause.start)
            continue;
        TRY_ALLOC(vec_push(&cutter->pauses, pause));
        earlier += pause.end - pause.start;
        reached = pause.end;
    }
    return NULL;
}

static struct error *cut_faults(const struct cutter *cutter, const point_list *points,
                                point_list *faults)
{
    vec_for_each (point, points) {
        struct point fault = *point;
        uint64_t start = point->at.time + point->offset;
        fault.at.time = own_time(cutter, start);
        if (point->track == TRACK_FAULTS && start >= cutter->request->start &&
            start < cutter->request->end)
            TRY_ALLOC(vec_push(faults, fault));
    }
    return NULL;
}

/* An outer call of a recursion begins earlier. So may an inlined frame, which has rough edges. */
static bool is_the_call(const struct drawing_request *request, const struct span *frame)
{
    bool is_there = frame->flags & SPAN_INLINED ? frame->end.time > request->start
                                                : frame->begin.time >= request->start;
    return is_there && function_fit(frame->function, request->name) != FIT_NONE;
}

/* The call goes on through its tail calls, and through what its thread runs while it is parked. */
static struct error *cut_frames(const struct cutter *cutter, const span_list *all, span_list *some)
{
    const struct span *call = NULL;
    vec_for_each (span, all) {
        call = call ?: is_the_call(cutter->request, span) ? span : NULL;
        if (!call || span->level < call->level ||
            (span != call && span->begin.time >= cutter->request->end))
            continue;
        struct span frame = *span;
        frame.level -= call->level;
        frame.begin.time = own_time(cutter, span->begin.time);
        frame.end.time = own_time(cutter, span->end.time);
        TRY_ALLOC(vec_push(some, frame));
    }
    return NULL;
}

static struct error *decode(const struct overview *overview, const struct drawing_request *request,
                            bool *lanes, struct window *window)
{
    double pixel = (double)(request->end - request->start) / PIXELS;
    int shift = MAX(shift_within(pixel / MAX(overview->time_per_instruction, 1.0)), 0);
    window->runs = (struct sketch){.max_spans = MAX_SPANS, .span_shift = shift};
    window->sketch = window->runs;
    window->sketch.max_points = MAX_POINTS;
    window->sketch.point_shift = UNMERGED;
    lanes[request->lane->index] = true;

    struct sketch_job job = overview->job;
    job.options.interruption = request->interruption;
    job.timebase = overview->is_timed ? TIMEBASE_CLOCK : TIMEBASE_INSTRUCTIONS;
    job.extent = (struct extent){request->stamp, request->end, lanes};
    job.runs = &window->runs;
    TRY(decode_extent(overview, job, &window->sketch, &(uint64_t){0}));
    window->runs.span_shift = MAX(window->runs.span_shift, window->sketch.span_shift);
    return spans_nest(&window->sketch.spans, &window->runs.spans, window->runs.span_shift,
                      &(struct extent){.to = UINT64_MAX});
}

struct error *drawing_init(const struct overview *overview, const struct drawing_request *request,
                           struct drawing *drawing)
{
    *drawing = (struct drawing){0};
    bool *lanes = calloc(overview->lanes.all.count, sizeof(*lanes));
    TRY_ALLOC(lanes);
    struct window window = {0};
    struct cutter cutter = {.request = request};
    struct error *error = decode(overview, request, lanes, &window)
                              ?: list_pauses(&cutter, &window.sketch.points)
                              ?: cut_faults(&cutter, &window.sketch.points, &drawing->faults)
                              ?: cut_frames(&cutter, &window.sketch.spans, &drawing->frames);
    drawing->shift = window.runs.span_shift;
    vec_deinit(&cutter.pauses);
    window_deinit(&window);
    free(lanes);
    return error;
}

void drawing_deinit(struct drawing *drawing)
{
    vec_deinit(&drawing->frames);
    vec_deinit(&drawing->faults);
}
