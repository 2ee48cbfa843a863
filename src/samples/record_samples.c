/* The recording's own samples and sideband, and the errors that its AUX records report. */
#include "machine/sideband.h"
#include "samples/sampling.h"

static bool reports_lost_trace(const struct sampling *sampling, const struct perf_record *record)
{
    return record_aux_flags(record) & PERF_AUX_FLAG_TRUNCATED && sampling->itrace->errors &&
           !sampling->itrace->hide_lost_data && sampling->sampler->setup->recording->pt_event;
}

static void push(struct sampling *sampling, const struct sample_detail *detail)
{
    if (sampling->is_selected) {
        sampling_push(sampling, (struct sample){SAMPLE_RECORDED, .depth = sampling_depth(sampling),
                                                .ip = detail->fields.ip,
                                                .addr = detail->fields.addr, .detail = detail});
    }
}

/* A counter that was read gives a sample of its own event, for the count since its last. */
static void push_counter(struct sampling *sampling, const struct sample_detail *leader, uint64_t id,
                         uint64_t value)
{
    struct sampler *sampler = sampling->sampler;
    const struct perf_id *known = perf_file_find_id(sampler->setup->recording->file, id);
    if (!known)
        return;
    uint64_t *last = map_get_or_add(&sampler->counter_values, id, &sampler->arena, sizeof(*last));
    struct sample_detail *detail = sample_list_alloc(sampling->list, sizeof(*detail));
    if (!last || !detail) {
        sampling->list->failed = true;
        return;
    }

    *detail = *leader;
    detail->fields.event = known->event;
    detail->fields.id = id;
    detail->fields.period = value - *last;
    *last = value;
    if (detail->fields.period)
        push(sampling, detail);
}

static void push_counters(struct sampling *sampling, const struct sample_detail *detail)
{
    uint64_t format = detail->fields.event->attr.read_format;
    uint64_t times = (uint64_t)__builtin_popcountll(
        format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING));
    bool is_group = format & PERF_FORMAT_GROUP;
    struct cursor read = cursor_over(detail->fields.read.data, detail->fields.read.count);

    uint64_t count = is_group ? cursor_u64(&read) : 1;
    cursor_array(&read, is_group ? times : 0, sizeof(uint64_t));
    for (; count > 0 && !read.overrun; count--) {
        uint64_t value = cursor_u64(&read);
        cursor_array(&read, is_group ? 0 : times, sizeof(uint64_t));
        uint64_t id = format & PERF_FORMAT_ID ? cursor_u64(&read) : detail->fields.id;
        cursor_array(&read, !!(format & PERF_FORMAT_LOST), sizeof(uint64_t));
        push_counter(sampling, detail, id, value);
    }
}

static void add_late_stacks(struct sampling *sampling, struct perf_sample *fields)
{
    const struct itrace *itrace = sampling->itrace;
    if (itrace->add_call_chains && !fields->callchain.data)
        sampling_add_call_chain(sampling, fields->ip, itrace->call_chain_size + 1U, true, fields);
    if (itrace->add_branch_stacks && !fields->branches.data)
        sampling_add_branches(sampling, fields->ip, true, fields);
}

static struct error *read_record(struct sampling *sampling, uint32_t epoch,
                                 struct sample_detail *detail)
{
    const struct recording *recording = sampling->sampler->setup->recording;
    const struct perf_record *record = recording->records[epoch].record;
    struct perf_sample *fields = &detail->fields;
    if (record->type < PERF_RECORD_USER_TYPE_START)
        TRY(perf_sample_parse(recording->file, record, fields));
    else
        *fields = (struct perf_sample){.pid = -1, .tid = -1, .cpu = -1};
    detail->record = record;
    detail->epoch = epoch;
    detail->misc = record->misc;

    struct origin origin = origin_of_record(recording, fields, epoch);
    origin.thread.pid = fields->pid;
    return sampling_move_to(sampling, origin) ? NULL : error_no_memory();
}

static void push_samples(struct sampling *sampling, struct sample_detail *detail)
{
    bool stays_whole = sampling->sampler->options->wants_whole_records;
    sampling->is_selected &= stays_whole || !record_is_guest(detail->record);
    if (sampling->stack)
        add_late_stacks(sampling, &detail->fields);
    if (!stays_whole && detail->fields.event->attr.sample_type & PERF_SAMPLE_READ)
        push_counters(sampling, detail);
    else
        push(sampling, detail);
}

struct error *sample_record(struct sampling *sampling, uint32_t epoch)
{
    static const struct step lost = {.kinds = STEP_ERROR, .error = TRACE_ERROR_LOST};
    const struct sampler *sampler = sampling->sampler;
    const struct recording *recording = sampler->setup->recording;
    const struct perf_record *record = recording->records[epoch].record;
    if (recording->record_count - epoch > RECORD_PREFETCH_LEAD)
        perf_record_prefetch(recording->records[epoch + RECORD_PREFETCH_LEAD].record);
    bool is_sample = record->type == PERF_RECORD_SAMPLE;
    bool is_loss = reports_lost_trace(sampling, record);
    if (!is_sample && !is_loss && !sampler->options->wants_sideband)
        return NULL;

    struct sample_detail *detail = sampling_detail(sampling, is_loss ? &lost : NULL);
    TRY_ALLOC(detail);
    TRY(read_record(sampling, epoch, detail));
    if (is_loss)
        sampling_push(sampling, (struct sample){SAMPLE_ERROR, .detail = detail});
    if (is_sample)
        push_samples(sampling, detail);
    else if (sampler->options->wants_sideband)
        sampling_push(sampling, (struct sample){SAMPLE_SIDEBAND, .detail = detail});
    return NULL;
}
