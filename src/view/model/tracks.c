#include "view/model/sketcher.h"

#include "analysis/core/batch_view.h"
#include "machine/sideband.h"
#include "perfdata/software.h"
#include "samples/synthesized.h"

/* Makes points that all lie at one instant. */
struct point_maker {
    const struct sketch_job *job;
    point_list *points;
    struct instant at;
    uint64_t order;
};

/* Drops the point if it has no lane, or is not wanted. */
static struct error *put(const struct point_maker *maker, struct point point)
{
    if (!point.lane ||
        !extent_holds(&maker->job->extent, point.lane, maker->at.time, maker->at.time))
        return NULL;
    point.at = (struct instant){maker->at.time, point.lane->cpu < 0 ? maker->at.instructions : 0};
    point.order = maker->order;
    point.count = 1;
    return vec_push(maker->points, point) ? NULL : error_no_memory();
}

static struct error *put_frequency(const struct point_maker *maker, const struct call_event *event,
                                   struct timeline_lane *lane)
{
    const struct step *step = event->mark->step;
    int32_t cpu = event->view->stream->cpu;
    if (cpu >= 0)
        TRY(lanes_of_cpu(maker->job->lanes, cpu, &lane));

    uint32_t megahertz = mark_megahertz(event->view, event->mark);
    if (step->kinds & STEP_CBR && megahertz)
        TRY(put(maker, (struct point){.lane = lane, TRACK_FREQUENCY, megahertz}));
    return NULL;
}

static struct error *put_sample(const struct point_maker *maker, struct timeline_lane *lane,
                                const struct perf_sample *sample)
{
    return put(maker, (struct point){.lane = lane,
                                     TRACK_PEBS,
                                     sample->ip,
                                     .address = sample->addr,
                                     .label = sample->event->name});
}

struct pebs_maker {
    struct point_maker maker;
    struct timeline_lane *lane;
};

/* Adds a PEBS sample, at its own time if it has one. */
static struct error *put_pebs(void *context, const struct perf_sample *sample)
{
    struct pebs_maker own = *(const struct pebs_maker *)context;
    if (sample->time && recording_is_timed(own.maker.job->recording))
        own.maker.at = (struct instant){.time = sample->time};
    return put_sample(&own.maker, own.lane, sample);
}

/* Where the kernel is traced too, the trace does not pause, and only switches tell. */
static bool starts_or_stops(const struct recording *recording, const struct step *step)
{
    return step->kinds & STEP_BRANCH && step->flags & (FLOW_TRACE_BEGIN | FLOW_TRACE_END) &&
           recording->pt_event->attr.exclude_kernel && recording_is_timed(recording);
}

/* Marks slow the decoder down, so they are read only where one may tell of a snapshot. */
uint32_t tracks_steps(const struct recording *recording)
{
    bool has_triggers = recording->pt.snapshot && recording_is_from_tracer(recording->file);
    return STEP_BRANCH | STEP_CBR | STEP_PEBS | STEP_PTWRITE |
           (has_triggers ? STEP_MAINTENANCE : 0);
}

static bool is_trigger(const struct step *step)
{
    return step->kinds & STEP_MAINTENANCE &&
           software_mark_type(step->maintenance) == SOFTWARE_MARK_TRIGGER;
}

static struct error *put_trigger(const struct point_maker *maker, const struct step *step,
                                 struct timeline_lane *lane)
{
    const struct time_conversion *clock = &maker->job->recording->pt.clock;
    uint64_t ticks = software_mark_value(step->maintenance);
    return put(maker, (struct point){.lane = lane,
                                     TRACK_SNAPSHOTS,
                                     ticks_to_time(clock, ticks) - clock->zero,
                                     .label = "Set off by a call"});
}

static struct error *note_missing(struct missing_binaries *missing, struct dso *dso)
{
    pthread_mutex_lock(&missing->lock);
    bool is_listed = false;
    vec_for_each (known, &missing->dsos)
        is_listed |= *known == dso;
    is_listed = is_listed || vec_push(&missing->dsos, dso);
    pthread_mutex_unlock(&missing->lock);
    return is_listed ? NULL : error_no_memory();
}

static struct error *put_step(const struct point_maker *maker, const struct call_event *event,
                              struct timeline_lane *lane)
{
    const struct step *step = event->mark->step;
    if (step_is_pause(step))
        return put(maker, (struct point){.lane = lane, TRACK_PAUSES});
    if (is_trigger(step))
        return put_trigger(maker, step, lane);
    if (step->kinds & STEP_ERROR) {
        if (step->missing && maker->job->missing)
            TRY(note_missing(maker->job->missing, (struct dso *)step->missing));
        const char *cause =
            step->missing ? dso_short_name(step->missing) : trace_error_message(step->error);
        return put(maker,
                   (struct point){.lane = lane, TRACK_GAPS, !!step->missing, .label = cause});
    }
    if (starts_or_stops(maker->job->recording, step))
        TRY(put(maker,
                (struct point){.lane = lane, TRACK_RUNNING, !(step->flags & FLOW_TRACE_END)}));
    if (step->kinds & STEP_PTWRITE)
        TRY(put(maker, (struct point){.lane = lane, TRACK_PTWRITE, step->ptwrite}));
    if (step->kinds & STEP_PEBS)
        TRY(mark_visit_pebs(event->view, event->mark, put_pebs,
                            &(struct pebs_maker){*maker, lane}));
    return NULL;
}

struct error *tracks_add_step(const struct sketch_job *job, const struct call_event *event,
                              struct instant at, point_list *points)
{
    const struct step *step = event->mark->step;
    /* Without timestamps, nothing says how long a frequency lasted. */
    bool is_of_power = step->kinds & STEP_CBR && recording_is_timed(job->recording);
    bool is_of_thread = step->kinds & (STEP_ERROR | STEP_PTWRITE | STEP_PEBS) ||
                        starts_or_stops(job->recording, step) || is_trigger(step);

    struct timeline_lane *lane = NULL;
    if (is_of_thread || (is_of_power && event->view->stream->cpu < 0)) {
        struct thread_name name;
        struct traced_thread thread = mark_thread(event->view, event->mark, &name);
        TRY(lanes_of_thread(job->lanes, &thread, &lane));
    }
    struct point_maker maker = {job, points, at, step->offset};
    if (is_of_power)
        TRY(put_frequency(&maker, event, lane));
    return is_of_thread ? put_step(&maker, event, lane) : NULL;
}

static struct timeline_lane *lane_of(const struct point_maker *maker, int32_t tid, uint32_t epoch)
{
    struct thread_view thread = machine_thread(maker->job->recording->machine, -1, tid, epoch);
    return tid > 0 ? lanes_find(maker->job->lanes, thread_key(&thread)) : NULL;
}

/* Notes which thread a CPU runs. A thread of which nothing was traced counts as none. */
static struct error *put_on_cpu(const struct point_maker *maker, int32_t cpu,
                                const struct timeline_lane *thread)
{
    struct timeline_lane *lane = NULL;
    if (cpu >= 0 && selection_holds_cpu(maker->job->options.selection, cpu))
        TRY(lanes_of_cpu(maker->job->lanes, cpu, &lane));
    return put(maker, (struct point){.lane = lane,
                                     TRACK_THREAD,
                                     thread ? (uint64_t)thread->tid : 0,
                                     .label = thread ? thread->name : NULL});
}

static struct error *put_switch(const struct point_maker *maker, int32_t cpu,
                                struct timeline_lane *thread, enum switch_value value)
{
    if (!thread)
        return NULL;
    TRY(put(maker, (struct point){.lane = thread, TRACK_SWITCHES, value}));
    return put_on_cpu(maker, cpu, value == SWITCHED_IN ? thread : NULL);
}

/* Does nothing unless it is a sample of sched:sched_switch, which the leaving thread makes. */
static struct error *put_tracepoint(struct point_maker maker, const struct perf_sample *sample,
                                    uint32_t epoch)
{
    size_t count;
    const struct cpu_change *changes =
        machine_cpu_changes(maker.job->recording->machine, sample->cpu, &count);
    size_t index = PARTITION_POINT(i, count, changes[i].epoch < epoch);
    if (index == count || changes[index].epoch != epoch)
        return NULL;
    TRY(put_switch(&maker, sample->cpu, lane_of(&maker, sample->tid, epoch), SWITCHED_OUT));
    maker.order++;
    return put_switch(&maker, sample->cpu, lane_of(&maker, changes[index].tid, epoch), SWITCHED_IN);
}

static bool has_points(const struct perf_record *record)
{
    return record->type == PERF_RECORD_SAMPLE || record->type == PERF_RECORD_SWITCH ||
           record->type == PERF_RECORD_SWITCH_CPU_WIDE ||
           record->type == PERF_RECORD_ITRACE_START || record_reports_lost_trace(record);
}

/* The software source's trace has every fault already, with its length. */
static bool is_fault_sample(const struct recording *recording, const struct perf_sample *sample)
{
    const struct perf_event_attr *attr = &sample->event->attr;
    return attr->type == PERF_TYPE_SOFTWARE && !recording_is_from_tracer(recording->file) &&
           (attr->config == PERF_COUNT_SW_PAGE_FAULTS ||
            attr->config == PERF_COUNT_SW_PAGE_FAULTS_MIN ||
            attr->config == PERF_COUNT_SW_PAGE_FAULTS_MAJ);
}

/* `epoch` is the one that the record begins. */
static struct error *put_record(const struct point_maker *maker, const struct perf_record *record,
                                uint32_t epoch)
{
    struct perf_sample sample;
    TRY(perf_sample_parse(maker->job->recording->file, record, &sample));
    struct timeline_lane *thread = lane_of(maker, sample.tid, epoch);
    if (record->type == PERF_RECORD_SAMPLE && is_fault_sample(maker->job->recording, &sample))
        return put(maker, (struct point){.lane = thread, TRACK_FAULTS});
    if (record->type == PERF_RECORD_SAMPLE)
        return sample.event->attr.precise_ip ? put_sample(maker, thread, &sample)
                                             : put_tracepoint(*maker, &sample, epoch);
    if (record_reports_lost_trace(record)) {
        return put(maker, (struct point){.lane = thread,
                                         TRACK_GAPS,
                                         .label = trace_error_message(TRACE_ERROR_LOST)});
    }
    if (record->type == PERF_RECORD_ITRACE_START)
        return thread && maker->job->recording->pt.per_cpu ? put_on_cpu(maker, sample.cpu, thread)
                                                           : NULL;
    if (!(record->misc & PERF_RECORD_MISC_SWITCH_OUT))
        return put_switch(maker, sample.cpu, thread, SWITCHED_IN);
    bool is_preempted = record->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;
    return put_switch(maker, sample.cpu, thread, is_preempted ? PREEMPTED : SWITCHED_OUT);
}

/* Of a snapshot that hardware took, a recording tells only when each ring was copied. */
static struct error *add_snapshots(const struct sketch_job *job, const struct stream *stream,
                                   point_list *points)
{
    struct point_maker maker = {.job = job, .points = points};
    struct timeline_lane *lane = NULL;
    if (stream->cpu < 0)
        lane = lane_of(&maker, stream->tid, stream->exit_epoch);
    else if (selection_holds_cpu(job->options.selection, stream->cpu))
        TRY(lanes_of_cpu(job->lanes, stream->cpu, &lane));

    for (size_t i = 0; i < stream->buffer_count; i++) {
        uint64_t reference = stream->buffers[i].reference;
        maker.at.time = ticks_to_ordered_time(&job->recording->pt.clock, reference);
        if (reference && (i == 0 || reference != stream->buffers[i - 1].reference) &&
            selection_holds_time(job->options.selection, maker.at.time))
            TRY(put(&maker, (struct point){.lane = lane, TRACK_SNAPSHOTS, .label = "Saved"}));
    }
    return NULL;
}

struct error *tracks_add_records(const struct sketch_job *job, struct sketch *sketch)
{
    const struct recording *recording = job->recording;
    const struct timed_record *records = recording->records;
    point_list points = {0};
    struct error *error = NULL;
    for (size_t i = PARTITION_POINT(k, recording->record_count, records[k].time < job->extent.from);
         i < recording->record_count && records[i].time <= job->extent.to && !error; i++) {
        if (!records[i].time || !has_points(records[i].record) ||
            !selection_holds_time(job->options.selection, records[i].time))
            continue;
        struct point_maker maker = {job, &points, {.time = records[i].time}, 2 * i};
        error = put_record(&maker, records[i].record, (uint32_t)i + 1);
        if (!error)
            error = sketch_take(sketch, NULL, &points);
    }
    for (size_t i = 0; recording->pt.snapshot && i < recording->stream_count && !error; i++)
        error = add_snapshots(job, &recording->streams[i], &points)
                    ?: sketch_take(sketch, NULL, &points);
    for (size_t i = 0; i < job->sleeps->count && !error; i++) {
        const struct point *point = &job->sleeps->items[i];
        if (extent_holds(&job->extent, point->lane, point->at.time, point->at.time))
            error =
                vec_push(&points, *point) ? sketch_take(sketch, NULL, &points) : error_no_memory();
    }
    vec_deinit(&points);
    return error;
}
