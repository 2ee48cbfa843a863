#include <assert.h>

#include "base/order.h"
#include "pipeline/merge_heap.h"
#include "pipeline/pipeline.h"

enum {
    /* A step or a record costs about as much as this many entries of flow. */
    STEP_WEIGHT = 4,
    /* A batch with nothing to show takes memory all the same, until its list is cleared. */
    BATCH_WEIGHT = 2048,
    /* The end of a slice with more spans than this is found by a binary search. */
    FEW_SPANS = 8,
    /* So many streams are decoded before their time has come, so that the workers get to them. */
    EARLY_STREAMS = 4,
};

struct merge_stream {
    struct shared_batch *batch;
    const struct mark *marks; /* That batch's. */
    uint32_t next;            /* Its spans from here to `end` have not been taken. */
    uint32_t end;
    uint32_t index;         /* The stream's. */
    size_t mark_weight;     /* That of the batch's average span, without its flow. */
    uint64_t listed_in;     /* The number of the last list that holds the batch, or 0. */
    uint32_t awaited_epoch; /* If not 0, the stream is off the heap until this epoch. */
    bool is_early;          /* It has been woken, but is still in the batch that says when. */
};

struct merge {
    const struct decode_setup *setup;
    struct batch_source *source;
    struct waiting_stream *heap;
    size_t heap_size;
    uint32_t next_record;
    uint32_t first_awaited_epoch; /* The least epoch that any stream waits for, or 0. */
    struct stream_heap sleepers; /* Those that are not decoded ahead, by the time of their spans. */
    size_t early_count;
    uint64_t list_number;
    struct merge_stream *running; /* It is off the heap. NULL if none runs. */
    uint64_t last_merge_time;     /* The running stream may go on up to this merge time. */
    struct merge_stream inputs[];
};

/* Starts to decode ahead in the sleeping streams that run next. */
static struct error *wake_earliest(struct merge *merge)
{
    while (merge->early_count < EARLY_STREAMS && merge->sleepers.positions.count) {
        size_t stream = stream_heap_take(&merge->sleepers);
        /* Its time may have come while others were early. */
        if (!batch_source_is_asleep(merge->source, stream))
            continue;
        merge->inputs[stream].is_early = true;
        merge->early_count++;
        TRY(batch_source_wake(merge->source, stream));
    }
    return NULL;
}

/* Moves on to the stream's next batch that has spans, or to its end. */
static struct error *next_batch(struct merge *merge, size_t stream)
{
    struct merge_stream *input = &merge->inputs[stream];
    input->next = input->end = 0;
    input->listed_in = 0;
    merge->early_count -= input->is_early;
    input->is_early = false;
    do {
        batch_source_release(merge->source, input->batch);
        TRY(batch_source_next(merge->source, stream, &input->batch));
    } while (input->batch && input->batch->batch.marks.count < 2);
    if (!input->batch)
        return NULL;

    const struct batch *batch = &input->batch->batch;
    size_t steps = batch->arena_size / sizeof(struct step);
    input->marks = batch->marks.items;
    input->end = (uint32_t)batch->marks.count - 1;
    input->mark_weight = 1 + STEP_WEIGHT * steps / batch->marks.count;
    if (batch_source_is_asleep(merge->source, stream))
        TRY_ALLOC(stream_heap_add(&merge->sleepers,
                                  (struct stream_position){input->marks->merge_time, stream}));
    return NULL;
}

/* Returns the stream's next mark without taking it, or NULL at the stream's end. */
static ALWAYS_INLINE const struct mark *next_mark(const struct merge_stream *input)
{
    return likely(input->next < input->end) ? &input->marks[input->next] : NULL;
}

static ALWAYS_INLINE void add_to_heap(struct merge *merge, size_t stream, uint64_t merge_time)
{
    assert(merge->heap_size < merge->setup->recording->stream_count);
    merge_heap_put(merge->heap, merge->heap_size++,
                   (struct waiting_stream){merge_time, (uint32_t)stream});
}

static void await_epoch(struct merge *merge, size_t stream, uint32_t epoch)
{
    merge->inputs[stream].awaited_epoch = epoch;
    if (!merge->first_awaited_epoch || epoch < merge->first_awaited_epoch)
        merge->first_awaited_epoch = epoch;
}

/* As in perf, a stream that waits for a switch record is off the heap, which changes later ties. */
static ALWAYS_INLINE void make_wait(struct merge *merge, size_t stream, const struct mark *mark)
{
    if (mark && mark->awaited_epoch > merge->next_record)
        await_epoch(merge, stream, mark->awaited_epoch);
    else if (mark)
        add_to_heap(merge, stream, mark->merge_time);
}

static void wake_streams(struct merge *merge)
{
    merge->first_awaited_epoch = 0;
    for (size_t i = 0; i < merge->setup->recording->stream_count; i++) {
        uint32_t epoch = merge->inputs[i].awaited_epoch;
        merge->inputs[i].awaited_epoch = 0;
        if (epoch == merge->next_record)
            add_to_heap(merge, i, merge->setup->record_merge_times[epoch - 1]);
        else if (epoch)
            await_epoch(merge, i, epoch);
    }
}

struct error *merge_create(const struct decode_setup *setup, struct batch_source *source,
                           struct merge **merge)
{
    size_t count = setup->recording->stream_count;
    struct merge *created = calloc(1, sizeof(*created) + count * sizeof(struct merge_stream));
    struct waiting_stream *heap = calloc(count + 1, sizeof(*heap));
    if (!created || !heap) {
        free(created);
        free(heap);
        return error_no_memory();
    }
    created->setup = setup;
    created->source = source;
    created->heap = heap;
    *merge = created;
    for (size_t i = 0; i < count; i++) {
        created->inputs[i].index = (uint32_t)i;
        TRY(next_batch(created, i));
        make_wait(created, i, next_mark(&created->inputs[i]));
    }
    return wake_earliest(created);
}

void merge_destroy(struct merge *merge)
{
    if (!merge)
        return;
    for (size_t i = 0; i < merge->setup->recording->stream_count; i++)
        batch_source_release(merge->source, merge->inputs[i].batch);
    vec_deinit(&merge->sleepers.positions);
    free(merge->heap);
    free(merge);
}

void slice_list_clear(struct slice_list *list, struct batch_source *source)
{
    vec_for_each (spans, &list->batches)
        batch_source_release(source, spans->batch);
    list->slices.count = list->batches.count = list->weight = 0;
    list->records = (struct slice){0};
}

void slice_list_deinit(struct slice_list *list)
{
    assert(list->batches.count == 0);
    vec_deinit(&list->slices);
    vec_deinit(&list->batches);
}

/* Returns the weight of so many of the stream's next spans. */
static ALWAYS_INLINE size_t weight_of(const struct merge *merge, const struct merge_stream *input,
                                      size_t count)
{
    const struct mark *first = &input->marks[input->next], *end = first + count;
    size_t flow = merge->setup->every_instruction ? end->instructions - first->instructions
                                                  : end->position - first->position;
    return count * input->mark_weight + flow;
}

/* Returns how many of the running stream's spans come next, up to the one that fills the room. */
static ALWAYS_INLINE size_t count_spans(const struct merge *merge, const struct merge_stream *input,
                                        size_t room)
{
    const struct mark *marks = &input->marks[input->next];
    size_t left = input->end - input->next, count = 1;
    while (count < MIN(left, (size_t)FEW_SPANS) &&
           marks[count].merge_time <= merge->last_merge_time)
        count++;
    if (likely(count < FEW_SPANS && weight_of(merge, input, count) < room))
        return count;
    return 1 + PARTITION_POINT(i, MIN(left - 1, room),
                               marks[i + 1].merge_time <= merge->last_merge_time &&
                                   weight_of(merge, input, i + 1) < room);
}

/* Whether it is quick to see that span_is_empty() holds for each of some spans. */
static ALWAYS_INLINE bool are_empty(const struct mark *marks, size_t count)
{
    if (marks->position != marks[count].position || count > FEW_SPANS)
        return false;
    while (count && !marks[count - 1].step)
        count--;
    return !count;
}

static struct error *list_batch(const struct merge *merge, struct merge_stream *input,
                                uint32_t first, struct slice_list *list)
{
    TRY_ALLOC(
        vec_push(&list->batches, (struct slice){input->batch, input->index, first, input->end}));
    input->batch->holders++;
    list->weight += input->listed_in ? 0 : BATCH_WEIGHT;
    input->listed_in = merge->list_number;
    return NULL;
}

static ALWAYS_INLINE struct error *take_spans(const struct merge *merge, struct merge_stream *input,
                                              size_t max_weight, struct slice_list *list)
{
    assert(input->next < input->end);
    size_t count = count_spans(merge, input, max_weight - list->weight);
    struct slice slice = {input->batch, input->index, input->next, input->next + (uint32_t)count};
    list->weight += weight_of(merge, input, count);
    input->next = slice.end;
    if (are_empty(&input->marks[slice.first], count))
        return NULL;
    if (unlikely(input->listed_in != merge->list_number))
        TRY(list_batch(merge, input, slice.first, list));
    TRY_ALLOC(vec_push(&list->slices, slice));
    return NULL;
}

static uint64_t next_record_time(const struct merge *merge)
{
    return merge->next_record < merge->setup->recording->record_count
               ? merge->setup->record_merge_times[merge->next_record]
               : UINT64_MAX;
}

static bool record_is_next(const struct merge *merge)
{
    return merge->next_record < merge->setup->recording->record_count &&
           (merge->heap_size == 0 || next_record_time(merge) <= merge->heap[0].merge_time);
}

static struct error *take_records(struct merge *merge, size_t max_weight, struct slice_list *list)
{
    uint32_t first = merge->next_record;
    do {
        if (++merge->next_record == merge->first_awaited_epoch)
            wake_streams(merge);
        list->weight += STEP_WEIGHT;
    } while (record_is_next(merge) && list->weight < max_weight);
    list->records.first = list->records.end ? list->records.first : first;
    list->records.end = merge->next_record;
    TRY_ALLOC(vec_push(&list->slices, (struct slice){.first = first, .end = merge->next_record}));
    return NULL;
}

static void run_earliest(struct merge *merge)
{
    assert(merge->heap_size > 0);
    merge->running = &merge->inputs[merge->heap[0].stream];
    merge_heap_remove_first(merge->heap, --merge->heap_size);
    merge->last_merge_time = merge->heap_size ? merge->heap[0].merge_time : UINT64_MAX;
    if (merge->next_record < merge->setup->recording->record_count) {
        uint64_t before_record = merge->setup->record_merge_times[merge->next_record] - 1;
        merge->last_merge_time = MIN(merge->last_merge_time, before_record);
    }
}

/* Puts the running stream back if it has passed another, or the next record. */
static ALWAYS_INLINE struct error *check_running(struct merge *merge, struct merge_stream *input)
{
    if (unlikely(input->next == input->end)) {
        TRY(next_batch(merge, input->index));
        TRY(wake_earliest(merge));
    }
    const struct mark *mark = next_mark(input);
    if (!mark || mark->merge_time > merge->last_merge_time) {
        make_wait(merge, input->index, mark);
        merge->running = NULL;
    }
    return NULL;
}

/*
 * With CYC packets on several CPUs, a stream runs for a span or two before it has passed another.
 * This takes such turns with its state in registers, and stops before any other.
 */
static NEVER_INLINE void take_short_turns(struct merge *merge, size_t max_weight,
                                          struct slice_list *list)
{
    assert(!merge->running && merge->heap_size > 1);
    struct waiting_stream *heap = merge->heap;
    const size_t last = merge->heap_size - 1;
    const struct waiting_stream *third = &heap[MIN(last, 2U)];
    const uint64_t record_time = next_record_time(merge);
    size_t room = max_weight - list->weight;
    struct slice *out = list->slices.items + list->slices.count;
    for (const struct slice *end = list->slices.items + list->slices.capacity; out < end;) {
        struct merge_stream *input = &merge->inputs[heap[0].stream];
        uint64_t until = MIN(heap[1].merge_time, third->merge_time);
        if (unlikely(until >= record_time || input->end - input->next <= FEW_SPANS))
            break;
        const struct mark *first = &input->marks[input->next], *next = first + 1;
        uintptr_t contents = (uintptr_t)first->step;
        uint32_t count = 1;
        for (; next->merge_time <= until && count < FEW_SPANS; count++)
            contents |= (uintptr_t)next++->step;
        contents |= next->position - first->position;
        size_t weight = weight_of(merge, input, count);
        if (unlikely(count == FEW_SPANS || weight >= room || next->awaited_epoch ||
                     (input->listed_in != merge->list_number && contents)))
            break;
        room -= weight;
        if (likely(contents))
            *out++ = (struct slice){input->batch, input->index, input->next, input->next + count};
        input->next += count;
        merge_heap_remove_first(heap, last);
        merge_heap_put(heap, last, (struct waiting_stream){next->merge_time, input->index});
    }
    list->weight = max_weight - room;
    list->slices.count = (size_t)(out - list->slices.items);
}

struct error *merge_next(struct merge *merge, size_t max_weight, struct slice_list *list)
{
    assert(list->weight == 0);
    merge->list_number++;
    while (list->weight < max_weight) {
        if (merge->running)
            TRY(check_running(merge, merge->running));
        if (!merge->running && merge->heap_size > 1 && list->slices.capacity &&
            !merge->setup->options.settings.no_fast_paths)
            take_short_turns(merge, max_weight, list);
        if (!merge->running && unlikely(record_is_next(merge))) {
            TRY(take_records(merge, max_weight, list));
            continue;
        }
        if (!merge->running) {
            if (merge->heap_size == 0)
                break;
            run_earliest(merge);
        }
        TRY(take_spans(merge, merge->running, max_weight, list));
    }
    vec_for_each (spans, &list->batches) {
        if (merge->inputs[spans->stream].batch == spans->batch)
            spans->end = merge->inputs[spans->stream].next;
    }
    return NULL;
}
