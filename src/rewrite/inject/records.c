#include "rewrite/inject/records.h"

enum {
    AUXTRACE_ERROR_ITRACE = 1,
    AUXTRACE_ERROR_FORMAT_WITH_TIME = 1,
};

static uint64_t first_id(const struct perf_event *event)
{
    return event->id_count ? event->ids[0] : 0;
}

/* Completes `fields` from the sample, and builds its record. */
static void build_from_trace(struct text *out, const struct perf_event *event,
                             const struct sample *sample, struct perf_sample *fields)
{
    fields->event = event;
    fields->id = fields->stream_id = first_id(event);
    fields->ip = sample->ip;
    fields->addr = sample->addr;
    fields->pid = sample->origin->thread.pid;
    fields->tid = sample->origin->thread.tid;
    fields->cpu = sample->origin->cpu;
    fields->time = sample->origin->time;
    fields->branch_hw_index = UINT64_MAX;
    build_sample(out, fields, sample_mode(sample));
}

static void build_synthesized(struct text *out, const struct injection *injection,
                              const struct sample *sample)
{
    static const struct perf_sample plain = {.period = 1};
    const struct perf_event *event = injection->events.synthesized[sample->kind];
    if (!event)
        return;
    struct perf_sample fields = *(sample->detail ? &sample->detail->fields : &plain);

    if (sample->count) {
        const uint8_t *sizes = block_source(injection->setup.blocks, sample->block)->sizes;
        for (struct sample run = *sample; run.count;) {
            struct sample instruction = sample_run_take(&run, sizes);
            build_from_trace(out, event, &instruction, &fields);
        }
    } else if (event->attr.type == PERF_TYPE_SYNTH) {
        struct text payload = {0};
        put_synthesized_payload(&payload, &injection->setup, sample);
        fields.raw = (struct perf_array){(const uint8_t *)payload.data, payload.size};
        build_from_trace(out, event, sample, &fields);
        out->failed |= payload.failed;
        text_deinit(&payload);
    } else {
        build_from_trace(out, event, sample, &fields);
    }
}

static void build_error(struct text *out, const struct sample *sample)
{
    const struct origin *origin = sample->origin;
    enum trace_error error = sample->detail->step->error;
    size_t start = record_begin(out, PERF_RECORD_AUXTRACE_ERROR, 0);
    put_pair(out, AUXTRACE_ERROR_ITRACE, (int32_t)error);
    put_pair(out, origin->cpu, origin->thread.pid);
    put_pair(out, origin->thread.tid, AUXTRACE_ERROR_FORMAT_WITH_TIME);
    put_u64(out, sample->ip);
    put_u64(out, origin->time);
    put_string(out, trace_error_message(error));
    record_end(out, start, NULL);
}

static const struct perf_event *successor_of(const struct injection *injection,
                                             const struct perf_event *old)
{
    return injection->events.recorded[old - injection->setup.recording->file->events];
}

static void build_recorded(struct text *out, const struct injection *injection,
                           const struct sample *sample)
{
    const struct perf_record *record = sample->detail->record;
    struct perf_sample fields = sample->detail->fields;
    const struct perf_event *event = successor_of(injection, fields.event);
    if (!event)
        return;
    if (!record) {
        build_from_trace(out, event, sample, &fields);
        return;
    }

    bool loses_trace = fields.aux.count && !injection->options.itrace.is_off;
    if (!loses_trace && event->attr.sample_type == fields.event->attr.sample_type) {
        text_add(out, record->data, record->size);
        return;
    }
    fields.event = event;
    fields.id = fields.id ? fields.id : first_id(event);
    fields.aux.count = loses_trace ? 0 : fields.aux.count;
    build_sample(out, &fields, record->misc);
}

static bool is_dropped(const struct injection *injection, const struct sample_detail *detail)
{
    switch (detail->record->type) {
    case PERF_RECORD_AUX:
    case PERF_RECORD_ITRACE_START:
    case PERF_RECORD_AUX_OUTPUT_HW_ID:
        return !injection->options.itrace.is_off;
    case PERF_RECORD_SWITCH:
    case PERF_RECORD_SWITCH_CPU_WIDE:
        return injection->options.strips;
    /* These records describe their own event, so they cannot be given to another. */
    case PERF_RECORD_READ:
    case PERF_RECORD_THROTTLE:
    case PERF_RECORD_UNTHROTTLE:
    case PERF_RECORD_LOST_SAMPLES:
        return !successor_of(injection, detail->fields.event);
    default:
        return jitted_files_replace(&injection->jitted,
                                    &injection->setup.recording->records[detail->epoch]);
    }
}

/* The record ends as its new event's do. Where its own event is gone, the first one adopts it. */
static void build_sideband(struct text *out, const struct injection *injection,
                           const struct sample_detail *detail)
{
    const struct perf_record *record = detail->record;
    struct perf_sample origin = detail->fields;
    const struct perf_event *event = successor_of(injection, origin.event);
    size_t size = record->size - sizeof(struct perf_event_header) - perf_origin_size(origin.event);

    origin.event = event ? event : &injection->events.events[0];
    if (!event && origin.id)
        origin.id = origin.stream_id = first_id(origin.event);
    size_t start = record_begin(out, record->type, record->misc);
    text_add(out, record->data + sizeof(struct perf_event_header), size);
    record_end(out, start, &origin);
}

void build_injected(struct text *out, const struct injection *injection,
                    const struct sample *sample)
{
    const struct sample_detail *detail = sample->detail;
    if (sample->kind < SAMPLE_SYNTHESIZED_KINDS) {
        build_synthesized(out, injection, sample);
    } else if (sample->kind == SAMPLE_RECORDED) {
        build_recorded(out, injection, sample);
    } else if (sample->kind == SAMPLE_ERROR) {
        build_error(out, sample);
    } else if (detail->record->type == RECORD_JIT_CODE) {
        if (injection->options.converts_jit)
            build_jitted_mmap(out, detail->record, &injection->events.events[0]);
    } else if (detail->record->type == PERF_RECORD_AUXTRACE_ERROR) {
        text_add(out, detail->record->data, detail->record->size);
    } else if (!is_dropped(injection, detail)) {
        build_sideband(out, injection, detail);
    }
}
