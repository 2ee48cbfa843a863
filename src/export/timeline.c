#include "export/timeline.h"
#include "analysis/tree/call_tree.h"
#include "export/incidents.h"
#include "perfdata/software.h"
#include "render/answers.h"

static const char counted_time_note[] =
    "the trace has no timestamps: 1 ns here stands for one instruction of the thread";

struct timeline {
    const struct streamed *source;
    const struct timeline_writer *writer;
    struct export_writer *output;
    struct roots roots;
    struct tracks tracks;
    bool is_timed;
    uint64_t origin;
    const struct function *tracer; /* It names the slices of pauses. NULL if there can be none. */
    struct text name;
    struct text function_name;
};

const char *slice_category_name(enum slice_category category)
{
    static const char *const names[SLICE_CATEGORIES] = {"call", "found", "resumed", "tracer"};
    return names[category];
}

/* Writes the beginnings of the slices that are now known to be long enough. */
static void write_beginnings(const struct timeline *timeline, struct thread_track *thread)
{
    for (; thread->written < thread->slices.count; thread->written++) {
        const struct open_slice *slice = &thread->slices.items[thread->written];
        if (thread->time - slice->time < timeline->source->options->min_duration)
            return;
        timeline->writer->edge(timeline->writer->context,
                               &(struct slice_edge){&thread->track, slice->time,
                                                    slice->thread_instructions, slice->function,
                                                    slice->category, .is_end = false});
    }
}

static void end_slice(const struct timeline *timeline, struct thread_track *thread,
                      const char *ending)
{
    write_beginnings(timeline, thread);
    const struct open_slice *slice = &thread->slices.items[--thread->slices.count];
    if (thread->written <= thread->slices.count)
        return;
    thread->written--;
    timeline->writer->edge(timeline->writer->context,
                           &(struct slice_edge){&thread->track, thread->time, thread->instructions,
                                                slice->function, slice->category, true,
                                                thread->instructions - slice->thread_instructions,
                                                ending});
}

static void end_all_slices(const struct timeline *timeline, struct thread_track *thread,
                           const char *ending)
{
    while (thread->slices.count)
        end_slice(timeline, thread, ending);
    thread->stack = 0;
}

static struct open_slice slice_from_now(const struct thread_track *thread,
                                        const struct function *function,
                                        enum slice_category category)
{
    return (struct open_slice){function, thread->time, thread->instructions, category};
}

/* Starts the slices afresh with `top` and all its callers, also those that have yet to be found. */
static bool show_stack(const struct timeline *timeline, struct thread_track *thread,
                       const struct call_event *event, const struct frame *top,
                       enum slice_category category)
{
    end_all_slices(timeline, thread, "not seen");
    thread->stack = event->stack;
    thread->root = event->root;

    const struct root *root = roots_find(&timeline->roots, event->root);
    size_t depth = root ? root->depth : 0;
    for (const struct frame *frame = top; frame; frame = frame->caller)
        depth++;
    if (!vec_reserve(&thread->slices, depth))
        return false;
    thread->slices.count = depth;
    for (const struct frame *frame = top; frame; frame = frame->caller)
        thread->slices.items[--depth] = slice_from_now(thread, frame->function, category);
    for (; depth; root = roots_find(&timeline->roots, root->outer))
        thread->slices.items[--depth] = slice_from_now(thread, root->function, category);
    return true;
}

static bool enter(const struct timeline *timeline, struct thread_track *thread,
                  const struct call_event *event)
{
    const struct frame *frame = event->frame;
    bool is_backdated = frame->flags & FRAME_BACKDATED;
    bool is_shown = thread->stack == event->stack &&
                    thread->root == (is_backdated ? event->inner_root : event->root);
    if (is_backdated && is_shown) {
        thread->root = event->root;
        return true;
    }
    return (is_shown || show_stack(timeline, thread, event, frame->caller, SLICE_FOUND)) &&
           vec_push(&thread->slices,
                    slice_from_now(thread, frame->function,
                                   frame->flags & FRAME_FOUND ? SLICE_FOUND : SLICE_CALL));
}

/* Moves the thread on to the event, with one slice for the pauses since its last. */
static bool reach(const struct timeline *timeline, struct thread_track *thread,
                  const struct call_event *event)
{
    uint64_t time =
        MAX(thread->time, timeline->is_timed ? cost_clock(event->at) : thread->instructions);
    uint64_t paused = thread->stack == event->stack ? event->at.paused - thread->stack_paused : 0;
    thread->stack_paused = event->at.paused;
    if (paused && timeline->tracer) {
        thread->time = time - MIN(paused, time - thread->time);
        write_beginnings(timeline, thread);
        if (!vec_push(&thread->slices, slice_from_now(thread, timeline->tracer, SLICE_TRACER)))
            return false;
        thread->time = time;
        end_slice(timeline, thread, NULL);
    }
    thread->time = time;
    return true;
}

static const char *ending_of(const struct frame *frame)
{
    if (frame->flags & FRAME_UNFINISHED)
        return "not seen";
    return frame->flags & FRAME_UNWOUND ? "unwound" : NULL;
}

static struct unplaced_run *find_unplaced(const struct thread_track *thread, uint32_t stack)
{
    vec_for_each (run, &thread->unplaced) {
        if (run->stack == stack)
            return run;
    }
    return NULL;
}

/* Where a stack is hidden depends on the batches, so its instructions wait for its next event. */
static bool keep_unplaced(struct thread_track *thread, const struct call_event *event)
{
    struct unplaced_run *run = find_unplaced(thread, event->stack);
    if (run)
        run->instructions += event->spent.instructions;
    return run || !event->spent.instructions ||
           vec_push(&thread->unplaced,
                    (struct unplaced_run){event->stack, event->spent.instructions});
}

/*
 * Gives the frame that was on top before the event its instructions. Where the recording has a
 * thread on two CPUs at once, it has a stack on each, and the track may be showing the other.
 */
static bool place_instructions(const struct timeline *timeline, struct thread_track *thread,
                               const struct call_event *event)
{
    uint64_t instructions = event->spent.instructions;
    struct unplaced_run *run = find_unplaced(thread, event->stack);
    if (run) {
        instructions += run->instructions;
        *run = thread->unplaced.items[--thread->unplaced.count];
    }
    if (instructions && thread->stack != event->stack) {
        const struct frame *top = event->kind == CALL_ENTER ? event->frame->caller : event->frame;
        if (!show_stack(timeline, thread, event, top, SLICE_FOUND))
            return false;
        thread->stack_paused = event->at.paused;
    }
    thread->instructions += instructions;
    thread->stack_instructions = event->at.instructions;
    return true;
}

/* Returns false if memory ran out. */
static bool follow_stack(const struct timeline *timeline, struct thread_track *thread,
                         const struct call_event *event)
{
    if (event->kind == CALL_SHOW || event->kind == CALL_HIDE)
        return keep_unplaced(thread, event);
    if (!place_instructions(timeline, thread, event))
        return false;
    /* A parked stack's slices ended when it was parked, so closing its frames adds nothing. */
    if (event->kind == CALL_LEAVE && thread->stack != event->stack)
        return true;

    if (!reach(timeline, thread, event))
        return false;
    if (event->kind == CALL_ENTER)
        return enter(timeline, thread, event);
    if (event->kind == CALL_UNPARK)
        return !event->frame || show_stack(timeline, thread, event, event->frame, SLICE_RESUMED);
    if (event->kind == CALL_PARK)
        end_all_slices(timeline, thread, "parked");
    else if (thread->slices.count)
        end_slice(timeline, thread, ending_of(event->frame));
    return true;
}

static void add_detail(struct instant *instant, struct instant_detail detail)
{
    instant->details[instant->detail_count++] = detail;
}

static void describe(struct timeline *timeline, const struct incident *incident,
                     struct instant *instant)
{
    const struct perf_sample *fields = incident->fields;
    instant->category = instant->name = clean_name(&timeline->name, incident->name);
    if (incident->kind == INCIDENT_PTWRITE) {
        add_detail(instant,
                   (struct instant_detail){"payload", NULL, incident->step->ptwrite, true});
    } else if (incident->kind == INCIDENT_GAP) {
        add_detail(instant, (struct instant_detail){"cause", .text = instant->name});
        instant->category = instant->name = "gap";
    } else {
        instant->category = incident->step ? "pebs" : "sample";
        add_detail(instant, (struct instant_detail){"period", .number = fields->period});
        if (fields->addr)
            add_detail(instant, (struct instant_detail){"addr", NULL, fields->addr, true});
        if (fields->weight)
            add_detail(instant, (struct instant_detail){"weight", .number = fields->weight});
    }

    if (incident->ip)
        add_detail(instant, (struct instant_detail){"ip", NULL, incident->ip, true});
    if (incident->function) {
        const char *name = clean_name(&timeline->function_name, incident->function->name);
        add_detail(instant, (struct instant_detail){"function", .text = name});
    }
    timeline->output->text.failed |= timeline->name.failed || timeline->function_name.failed;
}

static struct error *write_gauge(struct timeline *timeline, const struct incident *incident,
                                 uint64_t time)
{
    enum gauge gauge = incident->kind == INCIDENT_CBR ? GAUGE_FREQUENCY : GAUGE_C_STATE;
    uint64_t value = 0;
    if (incident->kind == INCIDENT_CBR)
        value = incident->megahertz;
    else if (incident->kind != INCIDENT_PWRX)
        value = incident_sleep_state(incident).c_state;

    const struct track *track = tracks_of_gauge(&timeline->tracks, incident->stream, gauge);
    TRY_ALLOC(track);
    timeline->writer->counter(timeline->writer->context, track, time, value);
    return NULL;
}

/* An incident, and the call event that brings it if it comes from the trace. */
struct occasion {
    struct timeline *timeline;
    const struct call_event *event;
};

static uint64_t time_of(const struct occasion *occasion, const struct thread_track *thread,
                        const struct incident *incident)
{
    const struct call_event *event = occasion->event;
    if (occasion->timeline->is_timed)
        return MAX(event ? cost_clock(event->at) : incident->time, occasion->timeline->origin);
    if (event && event->frame && event->stack == thread->stack)
        return thread->instructions + event->at.instructions - thread->stack_instructions;
    const struct unplaced_run *run = find_unplaced(thread, thread->stack);
    return thread->instructions + (run ? run->instructions : 0);
}

static struct error *write_incident(void *context, const struct incident *incident)
{
    const struct occasion *occasion = context;
    struct timeline *timeline = occasion->timeline;
    const struct call_event *event = occasion->event;
    bool is_power = incident->kind >= INCIDENT_CBR && incident->kind <= INCIDENT_PWRX;
    bool has_gauges =
        timeline->is_timed && !recording_is_from_software(timeline->source->recording->file);
    if (incident->kind == INCIDENT_EXSTOP || (is_power && !has_gauges))
        return NULL;
    if (is_power)
        return write_gauge(timeline, incident, time_of(occasion, NULL, incident));

    struct thread_track *thread = tracks_of_thread(&timeline->tracks, &incident->thread);
    TRY_ALLOC(thread);
    if (event && event->frame && event->stack == thread->stack && timeline->tracer &&
        !reach(timeline, thread, event))
        return error_no_memory();
    if (event)
        write_beginnings(timeline, thread);
    struct instant instant = {&thread->track, time_of(occasion, thread, incident),
                              .is_in_order = event && thread->written == thread->slices.count};
    describe(timeline, incident, &instant);
    timeline->writer->instant(timeline->writer->context, &instant);
    return export_writer_pass(timeline->output);
}

static struct error *take_event(void *context, unsigned worker, const struct call_event *event)
{
    (void)worker;
    struct timeline *timeline = context;
    if (event->kind == CALL_STEP) {
        struct incident_visitor visitor = {&(struct occasion){timeline, event}, write_incident};
        TRY(incidents_of_step(timeline->source, event, &visitor));
    } else {
        struct thread_track *thread = tracks_of_thread(&timeline->tracks, event->thread);
        TRY_ALLOC(thread && follow_stack(timeline, thread, event));
    }
    return export_writer_pass(timeline->output);
}

/* Returns the timeline's first time, since samples may come before the trace does. */
static uint64_t earliest_time(const struct recording *recording, uint64_t of_trace)
{
    for (uint32_t i = 0; i < recording->record_count; i++) {
        if (recording->records[i].time)
            return MIN(recording->records[i].time, of_trace);
    }
    return of_trace;
}

static struct error *name_tracer(struct timeline *timeline)
{
    struct function_table *functions = timeline->source->pass->functions;
    struct function like = {.name = "[tracer]", .entry = 0};
    like.module = function_table_add_module(functions, &(struct module){.path = like.name});
    timeline->tracer = like.module ? function_table_add(functions, like) : NULL;
    return timeline->tracer ? NULL : error_no_memory();
}

static struct error *write_all_tracks(struct timeline *timeline)
{
    const struct streamed *source = timeline->source;
    TRY(export_find_roots(source, &timeline->roots));
    const struct pass_totals *totals = &timeline->roots.totals;
    const char *note = totals->time_is_modelled ? MODELLED_TIME_NOTE : NULL;
    timeline->is_timed = totals_have_time(totals);
    if (totals->paused)
        TRY(name_tracer(timeline));
    if (timeline->is_timed)
        timeline->origin = earliest_time(source->recording, totals->first_time);
    else if (totals->instructions)
        notes_add(source->options->notes, "%s", note = counted_time_note);
    timeline->writer->begin(timeline->writer->context, timeline->origin, note);

    struct visitor visitor = {timeline, .event = take_event, INCIDENT_STEPS, .in_order = true};
    TRY(pass_run(source->recording, source->pass, &visitor, source->totals));
    vec_for_each (thread, &timeline->tracks.threads)
        end_all_slices(timeline, *thread, "not seen");
    struct incident_visitor recorded = {&(struct occasion){timeline, NULL}, write_incident};
    TRY(incidents_of_records(source, &recorded));
    if (timeline->tracks.count == 0)
        notes_add(source->options->notes, "warning: " NOTHING_RAN);
    return NULL;
}

struct error *timeline_write(const struct streamed *source, const struct timeline_writer *writer,
                             struct export_writer *output)
{
    struct timeline timeline = {source, writer, output,
                                .tracks = {writer, .recording = source->recording}};
    struct error *error = write_all_tracks(&timeline);
    roots_deinit(&timeline.roots);
    tracks_deinit(&timeline.tracks);
    text_deinit(&timeline.name);
    text_deinit(&timeline.function_name);
    return error;
}
