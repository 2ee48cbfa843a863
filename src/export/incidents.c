#include "export/incidents.h"

#include "analysis/core/batch_view.h"
#include "analysis/pass/missing.h"
#include "samples/replay.h"
#include "samples/synthesized.h"

/* These are in the order in which they happen, where one step has several. */
static const struct {
    uint32_t step;
    enum incident_kind kind;
    const char *name;
} plain_kinds[] = {
    {STEP_CBR, INCIDENT_CBR, "cbr"},    {STEP_MWAIT, INCIDENT_MWAIT, "mwait"},
    {STEP_PWRE, INCIDENT_PWRE, "pwre"}, {STEP_EXSTOP, INCIDENT_EXSTOP, "exstop"},
    {STEP_PWRX, INCIDENT_PWRX, "pwrx"}, {STEP_PTWRITE, INCIDENT_PTWRITE, "ptwrite"},
};

/* Describes a thread, under the last name that it had. */
static struct traced_thread name_thread(const struct recording *recording,
                                        const struct thread_view *thread, uint64_t key,
                                        struct thread_name *buffer)
{
    struct thread_view last =
        machine_thread(recording->machine, thread->pid, thread->tid, recording->record_count);
    return (struct traced_thread){
        thread->pid, thread->tid, .key = key,
        .name = thread_name(last.serial == thread->serial ? &last : thread, buffer)};
}

/* Looks up the incident's function in a space, and then visits the incident. */
static struct error *visit_in(const struct streamed *source, const struct space *space,
                              struct incident incident, const struct incident_visitor *visitor)
{
    const struct mapping *mapping = incident.ip ? space_find(space, incident.ip) : NULL;
    if (mapping) {
        uint64_t until;
        incident.function = function_table_find(source->pass->functions, mapping->dso,
                                                mapping_offset(mapping, incident.ip), &until);
        TRY_ALLOC(incident.function);
    }
    return visitor->visit(visitor->context, &incident);
}

/* One PEBS record can give several samples, which share these members. */
struct pebs_step {
    const struct streamed *source;
    const struct mark *mark;
    const struct incident *incident;
    const struct incident_visitor *visitor;
};

static struct error *visit_pebs(void *context, const struct perf_sample *fields)
{
    const struct pebs_step *step = context;
    struct incident sample = *step->incident;
    sample.kind = INCIDENT_SAMPLE;
    sample.name = fields->event->name;
    sample.time = fields->time ?: sample.time;
    sample.ip = fields->ip;
    sample.fields = fields;
    return visit_in(step->source, mark_space(step->mark, sample.ip), sample, step->visitor);
}

struct error *incidents_of_step(const struct streamed *source, const struct call_event *event,
                                const struct incident_visitor *visitor)
{
    const struct batch_view *view = event->view;
    const struct mark *mark = event->mark;
    const struct step *step = mark->step;
    const struct space *space = mark_space(mark, step->from);
    struct thread_name name;
    struct incident incident = {
        .time = mark_time(view, mark),
        .cpu = view->stream->cpu,
        .thread = name_thread(source->recording, &mark->context->thread,
                              mark_thread_key(view, mark), &name),
        .ip = step->from,
        .stream = view->stream,
        .step = step,
        .megahertz = mark_megahertz(view, mark),
    };
    if (step_is_pause(step))
        return NULL;
    if (step->kinds & STEP_ERROR) {
        incident.kind = INCIDENT_GAP;
        incident.name = trace_error_message(step->error);
        return visit_in(source, space, incident, visitor);
    }

    if (step->kinds & STEP_PEBS)
        TRY(mark_visit_pebs(view, mark, visit_pebs,
                            &(struct pebs_step){source, mark, &incident, visitor}));
    for (size_t i = 0; i < ARRAY_SIZE(plain_kinds); i++) {
        incident.kind = plain_kinds[i].kind;
        incident.name = plain_kinds[i].name;
        /* The software source's CBR is only the rate of its TSC. */
        bool is_unreal = incident.kind == INCIDENT_CBR && view->setup->is_from_software;
        if (step->kinds & plain_kinds[i].step && !is_unreal)
            TRY(visit_in(source, space, incident, visitor));
    }
    return NULL;
}

struct record_reader {
    const struct streamed *source;
    const struct incident_visitor *visitor;
};

/* Works like mark_thread_key(), but an idle task here belongs to no stream. */
static uint64_t recorded_thread_key(const struct thread_view *thread)
{
    return thread->tid > 0 ? thread_key(thread)
                           : (uint64_t)UINT32_MAX << 32 | (uint32_t)thread->tid;
}

static struct error *visit_buffer(void *context, const struct sample_buffer *buffer)
{
    const struct record_reader *reader = context;
    const struct selection *selection = reader->source->pass->selection;
    vec_for_each (sample, &buffer->list.samples) {
        const struct origin *origin = sample->origin;
        struct thread_name name;
        struct incident incident = {
            .kind = INCIDENT_GAP,
            .name = trace_error_message(TRACE_ERROR_LOST),
            .time = origin->time,
            .cpu = origin->cpu,
            .thread = name_thread(reader->source->recording, &origin->thread,
                                  recorded_thread_key(&origin->thread), &name),
            .ip = sample->ip,
        };
        if (sample->kind == SAMPLE_RECORDED) {
            incident.kind = INCIDENT_SAMPLE;
            incident.fields = &sample->detail->fields;
            incident.name = incident.fields->event->name;
        }
        if (selection_holds(selection, origin))
            TRY(visit_in(reader->source, sample_space(sample), incident, reader->visitor));
    }
    return NULL;
}

static struct error *visit_missing_gap(const struct record_reader *reader, const char *name,
                                       const struct origin *origin)
{
    struct thread_name buffer;
    struct incident incident = {
        .kind = INCIDENT_GAP,
        .name = name,
        .time = origin->time,
        .cpu = origin->cpu,
        .thread = name_thread(reader->source->recording, &origin->thread,
                              recorded_thread_key(&origin->thread), &buffer),
    };
    return selection_holds(reader->source->pass->selection, origin)
               ? reader->visitor->visit(reader->visitor->context, &incident)
               : NULL;
}

/* Visits the gaps that neither a record nor a packet stands for. */
static struct error *visit_missing(const struct record_reader *reader)
{
    const struct recording *recording = reader->source->recording;
    struct missing_trace missing;
    struct error *error = missing_trace_init(recording, &missing);
    vec_for_each (gap, &missing.gaps) {
        const char *name = gap->cause == MISSING_CUT_OFF ? "Cut off" : "Overwritten";
        error = error ?: visit_missing_gap(reader, name, &gap->origin);
    }
    missing_trace_deinit(&missing);
    if (error || !recording->file->lacks_end || !recording->record_count)
        return error;
    struct origin end = {recording->records[recording->record_count - 1].time, -1,
                         .thread = {.pid = -1, .tid = -1}};
    return visit_missing_gap(reader, "File cut short", &end);
}

struct error *incidents_of_records(const struct streamed *source,
                                   const struct incident_visitor *visitor)
{
    struct sample_options options = {.itrace = {.is_set = true, .is_off = true, .errors = true}};
    struct decode_options needs = sampler_needs(&options);
    needs.settings = source->pass->settings;
    struct record_reader reader = {source, visitor};
    struct sink sink = {.context = &reader, .write = visit_buffer};

    struct decode_setup setup;
    struct sampler sampler = {0};
    struct error *error = decode_setup_init(source->recording, &needs, NULL, &setup);
    if (!error)
        error = sampler_init(&setup, &options, &sampler);
    if (!error)
        error = replay(&sampler, &source->pass->pipeline, &sink, &(struct seam_counts){0});
    sampler_deinit(&sampler);
    decode_setup_deinit(&setup);
    return error ?: visit_missing(&reader);
}

struct sleep_state incident_sleep_state(const struct incident *incident)
{
    const struct step *step = incident->step;
    switch (incident->kind) {
    case INCIDENT_MWAIT:
        return sleep_of_mwait(step->mwait);
    case INCIDENT_PWRE:
        return sleep_of_pwre(step->pwre);
    case INCIDENT_PWRX:
        return sleep_of_pwrx(step->pwrx);
    default:
        return (struct sleep_state){0};
    }
}
