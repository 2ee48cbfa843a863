#include "analysis/pass/missing.h"

#include "base/limits.h"
#include "base/order.h"
#include "machine/sideband.h"
#include "perfdata/zeros.h"

/* A time in which a CPU's trace is missing, in ticks. The end is not a part of it. */
struct blank {
    int32_t cpu;
    uint64_t begin;
    uint64_t end;
    bool is_overwritten;
};

struct arrival {
    struct cpu_change change;
    int32_t cpu;
};

struct finder {
    struct missing_trace *missing;
    const struct recording *recording;
    struct map streams; /* Keyed by CPU. */
    VEC(struct blank) blanks;
    VEC(struct arrival) arrivals;
    struct map kept_until; /* Maps a thread's key to when the trace of its last run breaks off. */
    struct arena arena;
};

static uint64_t ticks_of(const struct recording *recording, const struct cpu_change *change)
{
    return time_to_ticks(&recording->pt.clock, recording->records[change->epoch - 1].time);
}

static struct error *add_run(struct missing_trace *missing, uint64_t ticks,
                             struct thread_view thread)
{
    if (thread.tid <= 0)
        return NULL;
    struct stream_position position = {ticks, missing->runs.count};
    bool fits = vec_push(&missing->runs, (struct unseen_run){ticks, thread}) &&
                stream_heap_add(&missing->untaken, position);
    return fits ? NULL : error_no_memory();
}

/* Adds the thread that a CPU ran as its trace broke off, and those that came before it went on. */
static struct error *add_runs(struct missing_trace *missing, struct blank blank)
{
    const struct recording *recording = missing->recording;
    size_t count;
    const struct cpu_change *changes = machine_cpu_changes(recording->machine, blank.cpu, &count);
    size_t next = PARTITION_POINT(i, count, ticks_of(recording, &changes[i]) < blank.begin);
    if (next) {
        uint64_t time = ticks_to_ordered_time(&recording->pt.clock, blank.begin);
        uint32_t epoch = (uint32_t)PARTITION_POINT(i, recording->record_count,
                                                   recording->records[i].time < time);
        struct thread_view thread =
            machine_thread(recording->machine, -1, changes[next - 1].tid, epoch);
        if (thread.cpu == blank.cpu)
            TRY(add_run(missing, blank.begin, thread));
    }
    for (; next < count && ticks_of(recording, &changes[next]) < blank.end; next++) {
        const struct cpu_change *change = &changes[next];
        TRY(add_run(missing, ticks_of(recording, change),
                    machine_thread(recording->machine, -1, change->tid, change->epoch)));
    }
    return NULL;
}

/* Returns the time of the first PSB from an offset on, or NEVER. No erratum affects a TSC. */
static uint64_t time_of_next_psb(const struct stream *stream, uint64_t offset)
{
    uint64_t psb = stream_find_psb(stream, offset);
    return psb == NO_OFFSET ? NEVER : stream_psb_time(stream, 0, psb);
}

struct error *missing_trace_add_hole(struct missing_trace *missing, const struct stream *stream,
                                     uint64_t ticks, uint64_t offset)
{
    return add_runs(missing, (struct blank){stream->cpu, ticks, time_of_next_psb(stream, offset),
                                            .is_overwritten = false});
}

const struct unseen_run *missing_trace_take_run(struct missing_trace *missing, uint64_t ticks)
{
    if (!stream_heap_has_earlier(&missing->untaken, (struct stream_position){ticks, 0}))
        return NULL;
    return &missing->runs.items[stream_heap_take(&missing->untaken)];
}

static struct error *add_blank(struct finder *finder, struct blank blank)
{
    return blank.begin >= blank.end || vec_push(&finder->blanks, blank) ? NULL : error_no_memory();
}

/* Tracing starts with a PSB, and in the kernel, so a trace that starts otherwise lacks its start.
 */
static bool lacks_start(const struct recording *recording, const struct stream *stream)
{
    const struct stream_buffer *first = stream->buffers;
    size_t padding = count_leading_zeros(first->data, first->size);
    if (stream_find_psb(stream, 0) != padding)
        return true;
    struct packet_iterator packets = {first->data + padding, first->data + first->size, 0};
    for (struct packet packet; packet_next(&packets, &packet) && packet.type != PACKET_PSBEND;) {
        if (packet.type == PACKET_FUP)
            return recording->pt_event->attr.exclude_kernel;
    }
    return false;
}

/* A whole buffer has all of the trace up to the time at which it was saved. */
static uint64_t end_of_buffer(const struct stream *stream, const struct stream_buffer *buffer)
{
    if (buffer->reference && !buffer->is_torn)
        return buffer->reference;
    struct stream before = *stream;
    before.buffer_count = (size_t)(buffer + 1 - stream->buffers);
    before.size = buffer->offset + buffer->size;
    uint64_t psb = stream_find_psb_before(&before, 0, 0, NEVER);
    return psb == NO_OFFSET ? 0 : stream_psb_time(stream, 0, psb);
}

/* Damage inside a stream is left to missing_trace_add_hole(), which knows just when it begins. */
static struct error *find_blanks_of_stream(struct finder *finder, const struct stream *stream)
{
    const struct recording *recording = finder->recording;
    bool is_snapshot = recording->pt.snapshot;
    if ((is_snapshot || recording->file->damage_count) && lacks_start(recording, stream))
        TRY(add_blank(finder,
                      (struct blank){stream->cpu, 0, time_of_next_psb(stream, 0), is_snapshot}));

    const struct stream_buffer *last = &stream->buffers[stream->buffer_count - 1];
    for (const struct stream_buffer *buffer = stream->buffers; buffer < last; buffer++) {
        if (!buffer[1].consecutive && !buffer[1].follows_damage)
            TRY(add_blank(finder,
                          (struct blank){stream->cpu, end_of_buffer(stream, buffer),
                                         time_of_next_psb(stream, buffer[1].offset), is_snapshot}));
    }
    if (!recording->file->lacks_end && !(is_snapshot && last->reference))
        return NULL;
    return add_blank(finder,
                     (struct blank){stream->cpu, end_of_buffer(stream, last), NEVER, false});
}

/* Nothing says when tracing went on after the kernel had stopped it, but for the next PSB. */
static struct error *find_blank_of_loss(struct finder *finder, const struct timed_record *timed)
{
    const struct recording *recording = finder->recording;
    struct perf_sample sample;
    TRY(perf_sample_parse(recording->file, timed->record, &sample));
    const struct stream *stream = map_get(&finder->streams, (uint32_t)sample.cpu);
    if (!stream)
        return NULL;
    uint64_t ticks = time_to_ticks(&recording->pt.clock, timed->time);
    uint64_t psb = stream_find_psb_before(stream, 0, 0, ticks);
    uint64_t end = time_of_next_psb(stream, psb == NO_OFFSET ? 0 : psb + PACKET_PSB_SIZE);
    return add_blank(finder, (struct blank){stream->cpu, ticks, end, false});
}

static int compare_blanks(const void *first, const void *second)
{
    const struct blank *a = first, *b = second;
    return COMPARE(a->cpu, b->cpu) ?: COMPARE(a->begin, b->begin) ?: COMPARE(a->end, b->end);
}

static void join_blanks(struct finder *finder)
{
    vec_sort(&finder->blanks, compare_blanks);
    size_t kept = 0;
    vec_for_each (blank, &finder->blanks) {
        struct blank *last = kept ? &finder->blanks.items[kept - 1] : NULL;
        if (last && last->cpu == blank->cpu && blank->begin <= last->end)
            last->end = MAX(last->end, blank->end);
        else
            finder->blanks.items[kept++] = *blank;
    }
    finder->blanks.count = kept;
}

static struct error *find_blanks(struct finder *finder)
{
    const struct recording *recording = finder->recording;
    for (size_t i = 0; i < recording->stream_count; i++) {
        const struct stream *stream = &recording->streams[i];
        TRY_ALLOC(map_put(&finder->streams, (uint32_t)stream->cpu, (void *)stream));
        TRY(find_blanks_of_stream(finder, stream));
    }
    for (int32_t cpu = 0; recording->file->damage_count && cpu < MAX_CPUS; cpu++) {
        if (!map_get(&finder->streams, (uint32_t)cpu))
            TRY(add_blank(finder, (struct blank){cpu, 0, NEVER, false}));
    }
    for (uint32_t epoch = 0; epoch < recording->record_count; epoch++) {
        if (record_reports_lost_trace(recording->records[epoch].record))
            TRY(find_blank_of_loss(finder, &recording->records[epoch]));
    }
    join_blanks(finder);
    return NULL;
}

/* Returns the CPU's first blank that ends after a time, or NULL. */
static const struct blank *next_blank(const struct finder *finder, int32_t cpu, uint64_t ticks)
{
    const struct blank *blanks = finder->blanks.items;
    size_t index =
        PARTITION_POINT(i, finder->blanks.count,
                        blanks[i].cpu != cpu ? blanks[i].cpu < cpu : blanks[i].end <= ticks);
    return index < finder->blanks.count && blanks[index].cpu == cpu ? &blanks[index] : NULL;
}

/*
 * The time before a snapshot is left out on purpose. It is a gap only where the ring of a thread's
 * last CPU goes on beyond it, so that the snapshot has the thread's earlier run and not this one.
 */
static struct error *take_arrival(struct finder *finder, const struct arrival *arrival)
{
    const struct recording *recording = finder->recording;
    const struct cpu_change *change = &arrival->change;
    struct thread_view thread = machine_thread(recording->machine, -1, change->tid, change->epoch);
    /* The records of whole CPUs also name threads that are not traced, and these have no code. */
    if (thread.tid <= 0 || (!thread.space && change->kind != CPU_TRACE_START))
        return NULL;
    uint64_t *kept_until = map_get_or_add(&finder->kept_until, thread_key(&thread), &finder->arena,
                                          sizeof(*kept_until));
    TRY_ALLOC(kept_until);

    uint64_t ticks = ticks_of(recording, change);
    const struct blank *blank = next_blank(finder, arrival->cpu, ticks);
    bool is_blank = blank && blank->begin <= ticks;
    struct origin origin = {recording->records[change->epoch - 1].time, arrival->cpu, thread, NULL};
    if (is_blank && blank->is_overwritten && blank->end <= *kept_until &&
        !vec_push(&finder->missing->gaps, (struct missing_gap){MISSING_OVERWRITTEN, origin}))
        return error_no_memory();
    *kept_until = is_blank ? 0 : blank ? blank->begin : NEVER;
    return NULL;
}

static int compare_arrivals(const void *first, const void *second)
{
    const struct arrival *a = first, *b = second;
    return COMPARE(a->change.epoch, b->change.epoch);
}

static struct error *find_overwritten(struct finder *finder)
{
    const struct recording *recording = finder->recording;
    for (size_t i = 0; i < recording->stream_count; i++) {
        size_t count;
        int32_t cpu = recording->streams[i].cpu;
        const struct cpu_change *changes = machine_cpu_changes(recording->machine, cpu, &count);
        for (size_t j = 0; j < count; j++) {
            TRY_ALLOC(vec_push(&finder->arrivals, (struct arrival){changes[j], cpu}));
        }
    }
    vec_sort(&finder->arrivals, compare_arrivals);
    vec_for_each (arrival, &finder->arrivals)
        TRY(take_arrival(finder, arrival));
    return NULL;
}

static struct error *find_unseen_runs(struct finder *finder)
{
    TRY(find_blanks(finder));
    vec_for_each (blank, &finder->blanks)
        TRY(add_runs(finder->missing, *blank));
    return finder->recording->pt.snapshot ? find_overwritten(finder) : NULL;
}

struct error *missing_trace_init(const struct recording *recording, struct missing_trace *missing)
{
    *missing = (struct missing_trace){.recording = recording};
    if (!recording->pt_event)
        return NULL;
    TRY(missing_trace_find_cut_off(missing));
    if (!recording->pt.per_cpu || recording->aux_samples || !recording_is_timed(recording))
        return NULL;

    struct finder finder = {missing, recording, .streams = {0}};
    struct error *error = find_unseen_runs(&finder);
    map_deinit(&finder.streams);
    vec_deinit(&finder.blanks);
    vec_deinit(&finder.arrivals);
    map_deinit(&finder.kept_until);
    arena_deinit(&finder.arena);
    return error;
}

void missing_trace_deinit(struct missing_trace *missing)
{
    vec_deinit(&missing->gaps);
    vec_deinit(&missing->runs);
    vec_deinit(&missing->untaken.positions);
}

struct error *missing_trace_count_gaps(const struct missing_trace *missing,
                                       const struct selection *selection, uint64_t *count)
{
    const struct recording *recording = missing->recording;
    *count += recording->file->damage_count;
    vec_for_each (gap, &missing->gaps)
        *count += selection_holds(selection, &gap->origin);
    for (uint32_t epoch = 0; epoch < recording->record_count; epoch++) {
        const struct perf_record *record = recording->records[epoch].record;
        struct perf_sample sample;
        if (record->type != PERF_RECORD_LOST)
            continue;
        TRY(perf_sample_parse(recording->file, record, &sample));
        struct origin origin = origin_of_record(recording, &sample, epoch);
        *count += selection_holds_loss(selection, &origin);
    }
    return NULL;
}
