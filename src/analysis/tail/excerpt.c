#include "analysis/tail/excerpt.h"

#include "base/order.h"
#include "decode/psb_time.h"
#include "decode/schedule.h"

enum {
    FIRST_BUDGET = 32 << 10 /* This is twice the usual distance between PSBs. */
};

struct byte_range {
    const struct stream *stream;
    uint64_t start;
    uint64_t end;
};

typedef VEC(struct byte_range) range_list;

static struct error *add_stint(struct excerpt *excerpt, const struct selection *selection,
                               struct stint stint, int32_t tid, uint32_t epoch)
{
    const struct decode_setup *setup = excerpt->setup;
    const struct recording *recording = setup->recording;
    struct thread_view thread = {.pid = -1, .tid = -1};
    if (tid != -1)
        thread = machine_thread(recording->machine, -1, tid, epoch);
    bool is_untraced = tid == 0 && recording->pt_event->attr.exclude_kernel;
    if (setup->window_count) {
        uint64_t last = setup->windows[setup->window_count - 1].end;
        stint.begin = MAX(stint.begin, setup->windows[0].start);
        stint.end = MIN(stint.end, last);
    }
    if (is_untraced || stint.begin > stint.end || !selection_holds_thread(selection, &thread))
        return NULL;
    stint.key = tail_key(stint.stream, tid);
    return vec_push(&excerpt->stints, stint) ? NULL : error_no_memory();
}

static struct error *add_stints(struct excerpt *excerpt, const struct selection *selection,
                                const struct stream *stream)
{
    const struct decode_setup *setup = excerpt->setup;
    struct stint stint = {.stream = stream, .end = NEVER};
    if (!stream_follows_cpu(setup, stream))
        return add_stint(excerpt, selection, stint, stream->tid, stream->exit_epoch);

    /* Without times, nothing tells where in the stream a thread is. */
    excerpt->is_whole |= !setup->is_timed;
    size_t count;
    const struct cpu_change *changes =
        machine_cpu_changes(setup->recording->machine, stream->cpu, &count);
    struct cpu_change running = {.tid = -1};
    for (size_t i = 0; i < count; i++) {
        if (changes[i].tid == running.tid)
            continue;
        stint.end = setup->record_horizons[changes[i].epoch - 1];
        TRY(add_stint(excerpt, selection, stint, running.tid, running.epoch));
        stint.begin = stint.end;
        running = changes[i];
    }
    stint.end = NEVER;
    return add_stint(excerpt, selection, stint, running.tid, running.epoch);
}

static int compare_stints(const void *first, const void *second)
{
    const struct stint *a = first, *b = second;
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
            TRY(add_stints(excerpt, selection, &recording->streams[i]));
    }
    vec_sort(&excerpt->stints, compare_stints);

    vec_for_each (stint, &excerpt->stints) {
        bool is_new = stint == excerpt->stints.items || stint[-1].key != stint->key;
        if (is_new && !vec_push(&excerpt->allowances,
                                (struct allowance){stint->key, stint, .budget = FIRST_BUDGET}))
            return error_no_memory();
        vec_last(&excerpt->allowances)->stint_count++;
    }
    return NULL;
}

void excerpt_deinit(struct excerpt *excerpt)
{
    vec_deinit(&excerpt->stints);
    vec_deinit(&excerpt->allowances);
    vec_deinit(&excerpt->streams);
    vec_deinit(&excerpt->buffers);
}

struct allowance *excerpt_find(const struct excerpt *excerpt, uint64_t key)
{
    struct allowance *allowances = excerpt->allowances.items;
    size_t count = excerpt->allowances.count;
    size_t index = PARTITION_POINT(i, count, allowances[i].key < key);
    return index < count && allowances[index].key == key ? &allowances[index] : NULL;
}

/* Finds a timeslice's bytes. A switch comes after its record, so the end has a PSB to spare. */
static struct byte_range locate(unsigned errata, const struct stint *stint)
{
    const struct stream *stream = stint->stream;
    struct byte_range range = {stream, 0, stream->size};
    uint64_t psb =
        stint->begin ? stream_find_psb_before(stream, errata, 0, stint->begin) : NO_OFFSET;
    range.start = psb == NO_OFFSET ? 0 : psb;
    if (stint->end == NEVER)
        return range;

    psb = stream_find_psb_before(stream, errata, range.start, stint->end + 1);
    psb = psb == NO_OFFSET ? range.start : psb;
    for (int i = 0; i < 2 && psb != NO_OFFSET; i++)
        psb = stream_find_psb(stream, psb + PACKET_PSB_SIZE);
    range.end = MIN(psb, range.end);
    return range;
}

static struct error *spend(const struct decode_setup *setup, struct allowance *allowance,
                           range_list *ranges)
{
    uint64_t left = allowance->budget;
    uint64_t since = 0;
    size_t taken = 0;
    for (; taken < allowance->stint_count && left; taken++) {
        const struct stint *stint = &allowance->stints[taken];
        struct byte_range range = locate(setup->errata, stint);
        since = stint->begin;
        /* A short timeslice keeps its whole PSB periods, and only what exceeds them is cut. */
        uint64_t start = range.end - range.start > left
                             ? stream_find_psb(stint->stream, range.end - left)
                             : NO_OFFSET;
        uint64_t time =
            start < range.end ? stream_psb_time(stint->stream, setup->errata, start) : NEVER;
        bool is_cut = start < range.end && (!setup->is_timed || time < stint->end);
        if (is_cut)
            range.start = start;
        if (!vec_push(ranges, range))
            return error_no_memory();
        if (is_cut) {
            since = MAX(since, time);
            break;
        }
        left -= MIN(left, range.end - range.start);
    }
    allowance->is_whole = taken == allowance->stint_count;
    /* With no other timeslice, the excerpt cannot hold an earlier part of the thread. */
    bool has_time = setup->is_timed && (allowance->stint_count > 1 || allowance->stints->begin);
    allowance->since =
        has_time && since && !allowance->is_whole ? ticks_to_time(&setup->conversion, since) : 0;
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
        if (!vec_push(ranges, (struct byte_range){stream, 0, stream->size}))
            return error_no_memory();
    }
    vec_for_each (allowance, &excerpt->allowances) {
        allowance->is_whole = true;
        allowance->since = 0;
        if (!excerpt->is_whole)
            TRY(spend(excerpt->setup, allowance, ranges));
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
