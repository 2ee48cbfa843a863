#include "analysis/tail/collector.h"

#include "base/order.h"
#include "decode/setup.h"

enum {
    FIRST_BUDGET = 32 << 10 /* This is twice the usual distance between PSBs. */
};

struct byte_range {
    const struct stream *stream;
    uint64_t start;
    uint64_t end;
};

typedef VEC(struct byte_range) range_list;

static struct error *add_timeslice(struct excerpt *excerpt, const struct selection *selection,
                                   struct timeslice timeslice, int32_t tid, uint32_t epoch)
{
    const struct decode_setup *setup = excerpt->setup;
    const struct recording *recording = setup->recording;
    struct thread_view thread = {.pid = -1, .tid = -1};
    if (tid != -1)
        thread = machine_thread(recording->machine, -1, tid, epoch);
    bool is_untraced = tid == 0 && recording->pt_event->attr.exclude_kernel;
    if (setup->window_count) {
        uint64_t last = setup->windows[setup->window_count - 1].end;
        timeslice.begin = MAX(timeslice.begin, setup->windows[0].start);
        timeslice.end = MIN(timeslice.end, last);
    }
    if (is_untraced || timeslice.begin > timeslice.end ||
        !selection_holds_thread(selection, &thread))
        return NULL;
    timeslice.key = tail_key(timeslice.stream, tid);
    return vec_push(&excerpt->timeslices, timeslice) ? NULL : error_no_memory();
}

static struct error *add_timeslices(struct excerpt *excerpt, const struct selection *selection,
                                    const struct stream *stream)
{
    const struct decode_setup *setup = excerpt->setup;
    struct timeslice timeslice = {.stream = stream, .end = NEVER};
    if (!stream_follows_cpu(setup, stream))
        return add_timeslice(excerpt, selection, timeslice, stream->tid, stream->exit_epoch);

    /* Without times, nothing tells where in the stream a thread is. */
    excerpt->is_whole |= !setup->is_timed;
    size_t count;
    const struct cpu_change *changes =
        machine_cpu_changes(setup->recording->machine, stream->cpu, &count);
    struct cpu_change running = {.tid = -1};
    for (size_t i = 0; i < count; i++) {
        if (changes[i].tid == running.tid)
            continue;
        timeslice.end = setup->record_merge_times[changes[i].epoch - 1];
        TRY(add_timeslice(excerpt, selection, timeslice, running.tid, running.epoch));
        timeslice.begin = timeslice.end;
        running = changes[i];
    }
    timeslice.end = NEVER;
    return add_timeslice(excerpt, selection, timeslice, running.tid, running.epoch);
}

static int compare_timeslices(const void *first, const void *second)
{
    const struct timeslice *a = first, *b = second;
    int order = COMPARE(a->key, b->key) ?: COMPARE(b->begin, a->begin);
    return order ?: COMPARE(a->stream, b->stream) ?: COMPARE(b->end, a->end);
}

struct error *excerpt_init(const struct decode_setup *setup, const struct selection *selection,
                           bool is_whole, struct excerpt *excerpt)
{
    const struct recording *recording = setup->recording;
    *excerpt = (struct excerpt){.setup = setup, .is_whole = is_whole || recording->aux_samples};
    for (size_t i = 0; i < recording->stream_count; i++) {
        if (selection_holds_cpu(selection, recording->streams[i].cpu))
            TRY(add_timeslices(excerpt, selection, &recording->streams[i]));
    }
    vec_sort(&excerpt->timeslices, compare_timeslices);

    vec_for_each (timeslice, &excerpt->timeslices) {
        bool is_new = timeslice == excerpt->timeslices.items || timeslice[-1].key != timeslice->key;
        if (is_new && !vec_push(&excerpt->budgets, (struct thread_budget){timeslice->key, timeslice,
                                                                          .budget = FIRST_BUDGET}))
            return error_no_memory();
        vec_last(&excerpt->budgets)->timeslice_count++;
    }
    return NULL;
}

void excerpt_deinit(struct excerpt *excerpt)
{
    vec_deinit(&excerpt->timeslices);
    vec_deinit(&excerpt->budgets);
    vec_deinit(&excerpt->streams);
    vec_deinit(&excerpt->buffers);
}

struct thread_budget *excerpt_find(const struct excerpt *excerpt, uint64_t key)
{
    struct thread_budget *budgets = excerpt->budgets.items;
    size_t count = excerpt->budgets.count;
    size_t index = PARTITION_POINT(i, count, budgets[i].key < key);
    return index < count && budgets[index].key == key ? &budgets[index] : NULL;
}

/* Finds a timeslice's bytes. A switch comes after its record, so the end has a PSB to spare. */
static struct byte_range locate(unsigned errata, const struct timeslice *timeslice)
{
    const struct stream *stream = timeslice->stream;
    struct byte_range range = {stream, 0, stream->size};
    uint64_t psb =
        timeslice->begin ? stream_find_psb_before(stream, errata, 0, timeslice->begin) : NO_OFFSET;
    range.start = psb == NO_OFFSET ? 0 : psb;
    if (timeslice->end == NEVER)
        return range;

    psb = stream_find_psb_before(stream, errata, range.start, timeslice->end + 1);
    psb = psb == NO_OFFSET ? range.start : psb;
    for (int i = 0; i < 2 && psb != NO_OFFSET; i++)
        psb = stream_find_psb(stream, psb + PACKET_PSB_SIZE);
    range.end = MIN(psb, range.end);
    return range;
}

static struct error *spend(const struct decode_setup *setup, struct thread_budget *thread_budget,
                           range_list *ranges)
{
    uint64_t left = thread_budget->budget;
    uint64_t since = 0;
    size_t taken = 0;
    for (; taken < thread_budget->timeslice_count && left; taken++) {
        const struct timeslice *timeslice = &thread_budget->timeslices[taken];
        struct byte_range range = locate(setup->errata, timeslice);
        since = timeslice->begin;
        /* A short timeslice keeps its whole PSB periods, and only what exceeds them is cut. */
        uint64_t start = range.end - range.start > left
                             ? stream_find_psb(timeslice->stream, range.end - left)
                             : NO_OFFSET;
        uint64_t time =
            start < range.end ? stream_psb_time(timeslice->stream, setup->errata, start) : NEVER;
        bool is_cut = start < range.end && (!setup->is_timed || time < timeslice->end);
        if (is_cut)
            range.start = start;
        TRY_ALLOC(vec_push(ranges, range));
        if (is_cut) {
            since = MAX(since, time);
            break;
        }
        left -= MIN(left, range.end - range.start);
    }
    thread_budget->is_whole = taken == thread_budget->timeslice_count;
    /* With no other timeslice, the excerpt cannot hold an earlier part of the thread. */
    bool has_time =
        setup->is_timed && (thread_budget->timeslice_count > 1 || thread_budget->timeslices->begin);
    thread_budget->since = has_time && since && !thread_budget->is_whole
                               ? ticks_to_ordered_time(&setup->conversion, since)
                               : 0;
    return NULL;
}

static int compare_ranges(const void *first, const void *second)
{
    const struct byte_range *a = first, *b = second;
    return COMPARE(a->stream, b->stream) ?: COMPARE(a->start, b->start);
}

static void merge_ranges(range_list *ranges)
{
    vec_sort(ranges, compare_ranges);
    size_t kept = 0;
    vec_for_each (range, ranges) {
        struct byte_range *last = kept ? &ranges->items[kept - 1] : NULL;
        if (last && last->stream == range->stream && range->start <= last->end)
            last->end = MAX(last->end, range->end);
        else
            ranges->items[kept++] = *range;
    }
    ranges->count = kept;
}

/* Appends a range to the last stream. That points to its buffers only once all have been added. */
static bool copy_range(struct excerpt *excerpt, const struct byte_range *range)
{
    const struct stream *from = range->stream;
    struct stream *to = vec_last(&excerpt->streams);
    size_t first = PARTITION_POINT(i, from->buffer_count,
                                   from->buffers[i].offset + from->buffers[i].size <= range->start);
    for (size_t i = first; i < from->buffer_count && from->buffers[i].offset < range->end; i++) {
        struct stream_buffer buffer = from->buffers[i];
        uint64_t skip = MAX(range->start, buffer.offset) - buffer.offset;
        buffer.data += skip;
        buffer.size = MIN(buffer.size, range->end - buffer.offset) - skip;
        buffer.offset = to->size;
        buffer.consecutive &= i > first;
        buffer.follows_damage &= i > first;
        if (!vec_push(&excerpt->buffers, buffer))
            return false;
        to->buffer_count++;
        to->size += buffer.size;
        excerpt->size += buffer.size;
    }
    return true;
}

static struct error *assemble(struct excerpt *excerpt, const range_list *ranges)
{
    excerpt->streams.count = excerpt->buffers.count = excerpt->size = 0;
    vec_for_each (range, ranges) {
        struct stream stream = *range->stream;
        stream.buffer_count = stream.size = 0;
        bool is_new = range == ranges->items || range[-1].stream != range->stream;
        if ((is_new && !vec_push(&excerpt->streams, stream)) || !copy_range(excerpt, range))
            return error_no_memory();
    }

    const struct stream_buffer *buffers = excerpt->buffers.items;
    vec_for_each (stream, &excerpt->streams) {
        stream->buffers = buffers;
        buffers += stream->buffer_count;
    }
    excerpt->recording = *excerpt->setup->recording;
    excerpt->recording.streams = excerpt->streams.items;
    excerpt->recording.stream_count = excerpt->streams.count;
    return NULL;
}

static struct error *choose_ranges(struct excerpt *excerpt, range_list *ranges)
{
    const struct recording *recording = excerpt->setup->recording;
    for (size_t i = 0; excerpt->is_whole && i < recording->stream_count; i++) {
        const struct stream *stream = &recording->streams[i];
        TRY_ALLOC(vec_push(ranges, (struct byte_range){stream, 0, stream->size}));
    }
    vec_for_each (thread_budget, &excerpt->budgets) {
        thread_budget->is_whole = true;
        thread_budget->since = 0;
        if (!excerpt->is_whole)
            TRY(spend(excerpt->setup, thread_budget, ranges));
    }
    merge_ranges(ranges);
    return NULL;
}

struct error *excerpt_cut(struct excerpt *excerpt)
{
    range_list ranges = {0};
    struct error *error = choose_ranges(excerpt, &ranges);
    if (!error)
        error = assemble(excerpt, &ranges);
    vec_deinit(&ranges);
    return error;
}
