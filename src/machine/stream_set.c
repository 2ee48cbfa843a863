#include "machine/timelines.h"

#include "base/limits.h"
#include "base/map.h"
#include "base/order.h"
#include "machine/sideband.h"
#include "machine/stream.h"
#include "perfdata/format.h"
#include "perfdata/software.h"

/* This is a buffer as it was recorded, before overlaps are removed. */
struct piece {
    const struct perf_record *record;
    int32_t ring;
    int32_t cpu;
    int32_t tid;
    struct stream_buffer buffer;
};

struct gatherer {
    const struct recording *recording;
    VEC(struct piece) pieces;
    struct map exits;  /* the first EXIT of each tid, among the recording's records */
    struct map losses; /* the places at which the kernel found a ring full, by loss_key() */
};

static struct error *add_piece(struct gatherer *gatherer, const struct piece *piece)
{
    return !piece->buffer.size || vec_push(&gatherer->pieces, *piece) ? NULL : error_no_memory();
}

static uint64_t loss_key(const struct recording *recording, int32_t cpu, int32_t tid,
                         uint64_t offset)
{
    return hash_u64((uint32_t)(recording->pt.per_cpu ? cpu : tid)) + offset;
}

static struct error *add_loss(struct gatherer *gatherer, const struct perf_record *record)
{
    struct perf_sample sample;
    TRY(perf_sample_parse(gatherer->recording->file, record, &sample));
    struct cursor body = perf_record_body(record);
    uint64_t end = cursor_u64(&body);
    end += cursor_u64(&body);
    TRY_ALLOC(map_put(&gatherer->losses, loss_key(gatherer->recording, sample.cpu, sample.tid, end),
                      gatherer));
    return NULL;
}

static struct error *add_auxtrace(struct gatherer *gatherer, const struct perf_trace_piece *trace)
{
    const struct perf_auxtrace *fields = &trace->fields;
    struct stream_buffer buffer = {
        .data = trace->data,
        .size = fields->size,
        .reference = fields->reference,
        .consecutive = !trace->follows_gap,
        .follows_loss = map_get(&gatherer->losses, loss_key(gatherer->recording, fields->cpu,
                                                            fields->tid, fields->offset)),
        .is_torn = trace->is_torn,
        .least_hole = trace->least_hole,
        .sample_pid = -1,
        .sample_tid = -1,
    };
    return add_piece(
        gatherer, &(struct piece){trace->record, fields->ring, fields->cpu, fields->tid, buffer});
}

static struct error *add_sample(struct gatherer *gatherer, uint32_t epoch)
{
    const struct recording *recording = gatherer->recording;
    const struct timed_record *timed = &recording->records[epoch];
    struct perf_sample sample;
    TRY(perf_sample_parse(recording->file, timed->record, &sample));
    const struct perf_id *id = perf_file_find_id(recording->file, sample.id);
    if (!id)
        return NULL;

    struct stream_buffer buffer = {
        .data = sample.aux.data,
        .size = sample.aux.count,
        .reference = timed->time ? time_to_ticks(&recording->pt.clock, timed->time) : 0,
        .sample_epoch = epoch,
        .sample_pid = sample.pid,
        .sample_tid = sample.tid,
    };
    return add_piece(gatherer,
                     &(struct piece){timed->record, ring_of_id(id), id->cpu, id->tid, buffer});
}

static struct error *add_exit(struct gatherer *gatherer, const struct timed_record *timed)
{
    struct cursor body = perf_record_body(timed->record);
    cursor_u64(&body); /* the pid and the parent's */
    uint32_t tid = cursor_u32(&body);
    if (body.overrun || map_get(&gatherer->exits, tid))
        return NULL;
    return map_put(&gatherer->exits, tid, (void *)timed) ? NULL : error_no_memory();
}

static int compare_pieces(const void *first, const void *second)
{
    const struct piece *a = first, *b = second;
    if (a->ring != b->ring)
        return COMPARE(a->ring, b->ring);
    return a->record != b->record ? COMPARE(a->record, b->record)
                                  : COMPARE(a->buffer.data, b->buffer.data);
}

static struct error *gather(struct gatherer *gatherer)
{
    const struct recording *recording = gatherer->recording;
    for (uint32_t epoch = 0; epoch < recording->record_count; epoch++) {
        uint32_t type = recording->records[epoch].record->type;
        if (type == PERF_RECORD_SAMPLE && recording->aux_samples)
            TRY(add_sample(gatherer, epoch));
        else if (type == PERF_RECORD_EXIT)
            TRY(add_exit(gatherer, &recording->records[epoch]));
        else if (record_aux_flags(recording->records[epoch].record) & PERF_AUX_FLAG_TRUNCATED)
            TRY(add_loss(gatherer, recording->records[epoch].record));
    }
    for (size_t i = 0; i < recording->file->piece_count; i++)
        TRY(add_auxtrace(gatherer, &recording->file->pieces[i]));
    vec_sort(&gatherer->pieces, compare_pieces);
    return NULL;
}

/* perf trusts TSC only if every PT event has it. */
static bool has_tsc(const struct recording *recording)
{
    for (size_t i = 0; i < recording->file->event_count; i++) {
        const struct perf_event_attr *attr = &recording->file->events[i].attr;
        if (attr->type == recording->pt.pmu_type && !(attr->config & recording->pt.tsc_bit))
            return false;
    }
    return true;
}

/* Fills `buffers` from the pieces of one ring. */
static struct error *join_pieces(const struct recording *recording, bool by_tsc,
                                 const struct piece *pieces, size_t count,
                                 struct stream_buffer *buffers, struct stream *stream)
{
    bool may_overlap = recording->pt.snapshot || recording->aux_samples;
    struct overlap_base base = {0};
    for (size_t i = 0; i < count; i++) {
        struct stream_buffer buffer = pieces[i].buffer;
        struct overlap overlap = {.consecutive = i > 0 && buffer.consecutive};
        if (may_overlap && i > 0)
            TRY(overlap_find(&base, buffer.data, buffer.size, &overlap));
        if (overlap.skip == buffer.size)
            continue;
        if (may_overlap)
            base = overlap_base_over(buffer.data, buffer.size, by_tsc);

        buffer.data += overlap.skip;
        buffer.size -= overlap.skip;
        buffer.offset = stream->size;
        bool is_new_snapshot = may_overlap && i > 0 && pieces[i].record != pieces[i - 1].record;
        buffer.follows_damage = stream->buffer_count && !overlap.consecutive && !is_new_snapshot;
        buffer.follows_pause = recording->pt.snapshot && is_new_snapshot &&
                               !recording_is_from_software(recording->file);
        buffer.consecutive = overlap.consecutive;
        buffers[stream->buffer_count++] = buffer;
        stream->size += buffer.size;
    }
    return NULL;
}

static struct error *build(const struct gatherer *gatherer, struct stream_set *set)
{
    const struct recording *recording = gatherer->recording;
    const struct piece *pieces = gatherer->pieces.items;
    size_t count = gatherer->pieces.count;
    bool by_tsc = has_tsc(recording);
    /* The streams point into the buffers, which therefore must not move. */
    TRY_ALLOC(vec_reserve(&set->buffers, count));

    size_t cpu_count = 0;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && pieces[end].ring == pieces[first].ring)
            end++;
        const struct timed_record *exit = map_get(&gatherer->exits, (uint32_t)pieces[first].tid);
        struct stream_buffer *buffers = set->buffers.items + set->buffers.count;
        struct stream stream = {
            .ring = pieces[first].ring,
            .cpu = pieces[first].cpu,
            .tid = pieces[first].tid,
            .exit_epoch = exit ? (uint32_t)(exit - recording->records) : recording->record_count,
            .buffers = buffers,
        };
        TRY(join_pieces(recording, by_tsc, pieces + first, end - first, buffers, &stream));
        set->buffers.count += stream.buffer_count;
        TRY_ALLOC(vec_push(&set->streams, stream));
        cpu_count += stream.cpu >= 0;
        TRY(limit_check("the recording", cpu_count, MAX_CPUS, "CPUs"));
        TRY(limit_check("the recording", set->streams.count, MAX_STREAMS, "trace streams"));
    }
    return NULL;
}

struct error *stream_set_init(const struct recording *recording, struct stream_set *set)
{
    *set = (struct stream_set){0};
    struct gatherer gatherer = {.recording = recording};
    struct error *error = gather(&gatherer);
    if (!error)
        error = build(&gatherer, set);
    vec_deinit(&gatherer.pieces);
    map_deinit(&gatherer.exits);
    map_deinit(&gatherer.losses);
    return error;
}

void stream_set_deinit(struct stream_set *set)
{
    vec_deinit(&set->streams);
    vec_deinit(&set->buffers);
}
