#include "view/model/sketcher.h"

#include "view/model/inlined_runs.h"

enum {
    BUFFERED_ITEMS = 2048
};

/* It is aligned so that no two workers write to one cache line. */
struct sketch_worker {
    /* That of the stack that is shown, or NULL if it is not wanted. */
    _Alignas(64) struct timeline_lane *lane;
    int shift; /* The sketch's shift, when the worker last looked. */
    int wait_shift;
    span_list spans;
    span_list waits;
    point_list points;
    struct lengths lengths;
    struct run_finder finder;
    struct call_event last;   /* The last event, with the frame that it left on top. */
    VEC(struct frame) frames; /* A copy of that frame, and then the paired calls that are open. */
};

struct sketcher {
    const struct sketch_job *job;
    struct sketch_worker *workers;
    pthread_mutex_t lock;
    struct sketch *sketch;
};

static struct error *flush(struct sketcher *sketcher, struct sketch_worker *worker)
{
    pthread_mutex_lock(&sketcher->lock);
    struct error *error = sketch_take(sketcher->sketch, &worker->spans, &worker->points);
    worker->shift = sketcher->sketch->span_shift;
    if (!error && sketcher->job->waits) {
        error = sketch_take(sketcher->job->waits, &worker->waits, NULL);
        worker->wait_shift = sketcher->job->waits->span_shift;
    }
    if (!error && sketcher->job->runs) {
        error = sketch_take(sketcher->job->runs, &worker->finder.runs, NULL);
        worker->finder.shift = sketcher->job->runs->span_shift;
    }
    pthread_mutex_unlock(&sketcher->lock);
    return error;
}

static struct error *flush_if_full(struct sketcher *sketcher, struct sketch_worker *worker)
{
    size_t count = worker->spans.count + worker->waits.count + worker->points.count +
                   worker->finder.runs.count;
    return count >= BUFFERED_ITEMS ? flush(sketcher, worker) : NULL;
}

static ALWAYS_INLINE struct instant instant_at(const struct sketcher *sketcher,
                                               const struct call_event *event, struct cost moment)
{
    return instant_of(sketcher->job->timebase, &event->stay, moment);
}

static struct span span_of(const struct sketch_worker *worker, const struct frame *frame,
                           struct instant begin, struct instant end)
{
    return (struct span){begin,
                         end,
                         worker->lane,
                         frame->function,
                         .call_scope = frame->call_scope,
                         .return_address = frame->return_address,
                         .level = frame->level,
                         .flags = frame->flags};
}

/* Adds the part of a frame that lies in the thread's current stay, and ends at the event. */
static ALWAYS_INLINE struct error *add_span(struct sketcher *sketcher, struct sketch_worker *worker,
                                            const struct call_event *event,
                                            const struct frame *frame)
{
    struct cost since = event->stay.begin;
    bool is_resumed =
        frame->begin.instructions < since.instructions || frame->begin.stamped < since.stamped;
    struct cost start = is_resumed ? since : frame->begin;
    struct instant begin = instant_at(sketcher, event, start);
    struct instant end = instant_at(sketcher, event, event->at);
    if (likely(!instants_cross_line(begin, end, worker->shift)) ||
        !extent_holds(&sketcher->job->extent, worker->lane, begin.time, end.time))
        return NULL;

    struct span span = span_of(worker, frame, begin, end);
    span.length = event->at.time - MIN(start.time, event->at.time);
    span.paused = event->at.paused - MIN(start.paused, event->at.paused);
    span.flags |= is_resumed || event->kind == CALL_PARK ? SPAN_STAY : 0;
    TRY_ALLOC(vec_push(&worker->spans, span));
    return flush_if_full(sketcher, worker);
}

static ALWAYS_INLINE struct error *leave(struct sketcher *sketcher, struct sketch_worker *worker,
                                         const struct call_event *event, const struct frame *frame)
{
    if (sketcher->job->lengths && !(frame->flags & FRAME_INEXACT)) {
        struct cost length = cost_minus(event->at, frame->begin);
        struct example call = {
            .lengths = {[BY_TIME] = length.time, [BY_INSTRUCTIONS] = length.instructions},
            .begin = instant_at(sketcher, event, frame->begin).time,
            .end = instant_at(sketcher, event, event->at),
            .lane = worker->lane,
        };
        TRY(lengths_add(&worker->lengths, frame->function, &call));
    }
    return event->stay.is_over ? NULL : add_span(sketcher, worker, event, frame);
}

static struct error *park(struct sketcher *sketcher, struct sketch_worker *worker,
                          const struct call_event *event)
{
    if (!instants_cross_line(instant_at(sketcher, event, event->stay.begin),
                             instant_at(sketcher, event, event->at), worker->shift))
        return NULL;
    for (const struct frame *frame = event->frame; frame; frame = frame->caller)
        TRY(add_span(sketcher, worker, event, frame));
    return NULL;
}

static struct error *unpark(struct sketcher *sketcher, struct sketch_worker *worker,
                            const struct call_event *event)
{
    struct last_parking parked = event->stay.parked;
    if (!sketcher->job->waits ||
        !crosses_line(parked.stamped, event->at.stamped, worker->wait_shift))
        return NULL;
    struct instant begin = {parked.stamped, parked.serial};
    struct instant end = {event->at.stamped, parked.serial};
    for (const struct frame *frame = event->frame; frame; frame = frame->caller) {
        TRY_ALLOC(vec_push(&worker->waits, span_of(worker, frame, begin, end)));
    }
    return flush_if_full(sketcher, worker);
}

/* Parked stacks are ordered by when they were parked, and those that were restored come first. */
static struct error *note_open_frames(struct open_frames *open, const struct sketch_worker *worker,
                                      const struct call_event *event)
{
    span_list *list = event->stay.is_over ? &open->parked : &open->running;
    struct instant begin = {0, event->stay.parked.serial << 32 | event->stack};
    for (const struct frame *frame = event->frame; frame; frame = frame->caller) {
        TRY_ALLOC(vec_push(list, span_of(worker, frame, begin, (struct instant){UINT64_MAX, 0})));
    }
    return NULL;
}

static struct error *note_step(struct sketcher *sketcher, struct sketch_worker *worker,
                               const struct call_event *event)
{
    struct instant at = {mark_time(event->view, event->mark), 0};
    if (event->stack)
        at = instant_at(sketcher, event, event->at);
    TRY(tracks_add_step(sketcher->job, event, at, &worker->points));
    return flush_if_full(sketcher, worker);
}

static struct error *visit_event(void *context, unsigned index, const struct call_event *event)
{
    struct sketcher *sketcher = context;
    struct sketch_worker *worker = &sketcher->workers[index];
    worker->last = *event;
    switch (event->kind) {
    case CALL_ENTER:
        if (sketcher->job->avoids_stubs && event->frame->function->role == ROLE_STUB &&
            event->at.instructions == 0)
            return error_from_errno(EAGAIN, "the window starts in a stub");
        return NULL;
    case CALL_LEAVE:
        worker->last.frame = event->frame->caller;
        return worker->lane ? leave(sketcher, worker, event, event->frame) : NULL;
    case CALL_PARK:
        return worker->lane ? park(sketcher, worker, event) : NULL;
    case CALL_UNPARK:
        TRY(lanes_of_thread(sketcher->job->lanes, event->thread, &worker->lane));
        return unpark(sketcher, worker, event);
    case CALL_SHOW:
        TRY(lanes_of_thread(sketcher->job->lanes, event->thread, &worker->lane));
        return !event->view && sketcher->job->open && worker->lane
                   ? note_open_frames(sketcher->job->open, worker, event)
                   : NULL;
    case CALL_HIDE:
        worker->last = (struct call_event){.view = event->view};
        return NULL;
    default:
        return NULL;
    }
}

/* Opens the frame of a paired call. A tail call finds the frame that it left still in its place. */
static ALWAYS_INLINE struct frame *open_frame(struct frame *caller, const struct stack_op *op,
                                              struct cost at)
{
    struct frame *frame = caller + 1;
    if (unlikely(op->kind == OP_TAIL_CALL)) {
        frame->flags = frame_successor_flags(frame, op->function, FRAME_TAIL_CALLED);
    } else {
        frame->flags = flags_of_call(op, caller->function);
        frame->return_address = op->address;
        frame->level = caller->level + 1;
        frame->call_scope = op->call_scope;
    }
    frame->function = op->function;
    frame->begin = at;
    return frame;
}

/* Takes paired calls in bulk, and makes only the events that a sketch needs. */
static struct error *visit_pairs(void *context, unsigned index, struct paired_ops *ops)
{
    struct sketcher *sketcher = context;
    struct sketch_worker *worker = &sketcher->workers[index];
    TRY_ALLOC(vec_reserve(&worker->frames, ops->list->nesting + 1UL));
    struct call_event event = worker->last;
    struct frame *top = worker->frames.items;
    *top = event.frame ? *event.frame : (struct frame){0};

    const struct stack_op *end = ops->list->ops.items + ops->end;
    for (const struct stack_op *op = ops->list->ops.items + ops->first; op < end; op++) {
        event.at = cost_plus(op_moment(ops->list, op), ops->base);
        if (unlikely(op->kind == OP_STEP)) {
            event.mark = &event.view->batch->marks.items[op->mark];
            TRY(note_step(sketcher, worker, &event));
        } else if (likely(op_is_paired_transfer(op) && worker->lane)) {
            if (op->kind == OP_RETURN || op->kind == OP_TAIL_CALL)
                TRY(leave(sketcher, worker, &event, top--));
            if (op->kind != OP_RETURN)
                top = open_frame(top, op, event.at);
        }
    }
    if (!sketcher->job->runs)
        return NULL;
    TRY(run_finder_take(&worker->finder, ops, event.stack ? worker->lane : NULL, &event.stay));
    return flush_if_full(sketcher, worker);
}

static struct error *visit_batch(void *context, unsigned index, const struct batch_view *view)
{
    struct sketcher *sketcher = context;
    struct sketch_worker *worker = &sketcher->workers[index];
    worker->last = (struct call_event){.view = view};
    if (sketcher->job->runs)
        TRY(run_finder_begin_batch(&worker->finder, view));
    TRY(tracks_add_delays(sketcher->job, view, &worker->points));
    return flush_if_full(sketcher, worker);
}

static struct error *run(struct sketcher *sketcher, struct pass_totals *totals)
{
    const struct sketch_job *job = sketcher->job;
    unsigned workers = job->options.pipeline.workers;
    struct visitor visitor = {sketcher, visit_batch, visit_event,
                              .steps = tracks_steps(job->recording), .pairs = visit_pairs};
    if (job->range_totals)
        TRY(range_totals_add_recording(job->range_totals, job->recording, &job->options, &visitor,
                                       totals, job->tree));
    else
        TRY(pass_run(job->recording, &job->options, &visitor, totals));
    if (job->timebase != TIMEBASE_INSTRUCTIONS)
        TRY(tracks_add_records(job, sketcher->sketch));

    for (unsigned i = 0; i < workers; i++) {
        TRY(flush(sketcher, &sketcher->workers[i]));
        if (job->lengths)
            TRY(lengths_merge(job->lengths, &sketcher->workers[i].lengths));
    }
    sketch_settle(sketcher->sketch);
    return NULL;
}

struct error *sketch_recording(const struct sketch_job *job, struct sketch *sketch,
                               struct pass_totals *totals)
{
    unsigned workers = job->options.pipeline.workers;
    struct sketcher sketcher = {
        .job = job,
        .workers =
            aligned_alloc(_Alignof(struct sketch_worker), workers * sizeof(struct sketch_worker)),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .sketch = sketch,
    };
    TRY_ALLOC(sketcher.workers);
    struct run_finder finder = {.extent = &job->extent,
                                .timebase = job->timebase,
                                .shift = job->runs ? job->runs->span_shift : 0,
                                .walk.functions = job->options.functions};
    for (unsigned i = 0; i < workers; i++)
        sketcher.workers[i] = (struct sketch_worker){.shift = sketch->span_shift, .finder = finder};

    struct error *error = run(&sketcher, totals);
    for (unsigned i = 0; i < workers; i++) {
        vec_deinit(&sketcher.workers[i].spans);
        vec_deinit(&sketcher.workers[i].waits);
        vec_deinit(&sketcher.workers[i].frames);
        vec_deinit(&sketcher.workers[i].points);
        lengths_deinit(&sketcher.workers[i].lengths);
        run_finder_deinit(&sketcher.workers[i].finder);
    }
    free(sketcher.workers);
    return error;
}
