#include <assert.h>

#include "pipeline/pipeline.h"

/* A step or a record costs about as much as this many entries of flow. */
enum {
    STEP_WEIGHT = 4
};

struct merge_stream {
    struct shared_batch *batch;
    uint32_t next_mark;
    uint32_t awaited_epoch; /* If not 0, the stream is off the heap until this epoch. */
};

struct waiting_stream {
    uint64_t merge_time;
    uint32_t stream;
};

struct merge {
    const struct decode_setup *setup;
    struct batch_source *source;
    struct waiting_stream *heap;
    size_t heap_size;
    uint32_t next_record;
    uint32_t first_awaited_epoch; /* The least epoch that any stream waits for, or 0. */
    bool is_running;
    uint32_t running;
    uint64_t last_merge_time; /* The running stream may go on up to this merge time. */
    struct merge_stream inputs[];
};

/*
 * CPUs share the crystal clock, so ties are common, and how the heap breaks them shows in the
 * output. To get perf's order, this heap sifts bottom-up, never moves an entry above an equal one,
 * and takes the right child on a tie.
 */
static void fill_hole(struct merge *merge, size_t hole, struct waiting_stream input)
{
    for (; hole > 0 && merge->heap[(hole - 1) / 2].merge_time > input.merge_time;
         hole = (hole - 1) / 2)
        merge->heap[hole] = merge->heap[(hole - 1) / 2];
    merge->heap[hole] = input;
}

static uint32_t pop_earliest(struct merge *merge)
{
    assert(merge->heap_size > 0);
    struct waiting_stream *heap = merge->heap;
    uint32_t stream = heap[0].stream;
    size_t last = --merge->heap_size;
    size_t hole = 0;
    for (size_t child = 1; child <= last; child = 2 * hole + 1) {
        child += child < last && heap[child + 1].merge_time <= heap[child].merge_time;
        heap[hole] = heap[child];
        hole = child;
    }
    if (hole != last)
        fill_hole(merge, hole, heap[last]);
    return stream;
}

/* Gives the stream's next mark without taking it, or NULL at the stream's end. */
static struct error *peek(struct merge *merge, size_t stream, const struct mark **mark)
{
    struct merge_stream *input = &merge->inputs[stream];
    *mark = NULL;
    while (!input->batch || input->next_mark + 1 >= input->batch->batch.marks.count) {
        batch_source_release(merge->source, input->batch);
        input->next_mark = 0;
        TRY(batch_source_next(merge->source, stream, &input->batch));
        if (!input->batch)
            return NULL;
    }
    *mark = &input->batch->batch.marks.items[input->next_mark];
    return NULL;
}

static void add_to_heap(struct merge *merge, size_t stream, uint64_t merge_time)
{
    assert(merge->heap_size < merge->setup->recording->stream_count);
    fill_hole(merge, merge->heap_size++, (struct waiting_stream){merge_time, (uint32_t)stream});
}

static void await_epoch(struct merge *merge, size_t stream, uint32_t epoch)
{
    merge->inputs[stream].awaited_epoch = epoch;
    if (!merge->first_awaited_epoch || epoch < merge->first_awaited_epoch)
        merge->first_awaited_epoch = epoch;
}

/* As in perf, a stream that waits for a switch record is off the heap, which changes later ties. */
static void make_wait(struct merge *merge, size_t stream, const struct mark *mark)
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
        const struct mark *mark;
        TRY(peek(created, i, &mark));
        make_wait(created, i, mark);
    }
    return NULL;
}

void merge_destroy(struct merge *merge)
{
    if (!merge)
        return;
    for (size_t i = 0; i < merge->setup->recording->stream_count; i++)
        batch_source_release(merge->source, merge->inputs[i].batch);
    free(merge->heap);
    free(merge);
}

static size_t span_weight(const struct decode_setup *setup, const struct mark *mark)
{
    size_t flow = setup->every_instruction ? mark[1].instructions - mark->instructions
                                           : mark[1].position - mark->position;
    return 1 + flow + (mark->step ? STEP_WEIGHT : 0);
}

static void take_spans(struct merge *merge, size_t max_weight, struct slice *slice)
{
    struct merge_stream *input = &merge->inputs[merge->running];
    const struct batch *batch = &input->batch->batch;
    assert(input->next_mark + 1 < batch->marks.count);
    *slice = (struct slice){input->batch, merge->running, input->next_mark, input->next_mark, 0};
    do {
        slice->weight += span_weight(merge->setup, &batch->marks.items[slice->end++]);
    } while (slice->end + 1 < batch->marks.count && slice->weight < max_weight &&
             batch->marks.items[slice->end].merge_time <= merge->last_merge_time);
    input->next_mark = slice->end;
    input->batch->holders++;
}

static bool record_is_next(const struct merge *merge)
{
    return merge->next_record < merge->setup->recording->record_count &&
           (merge->heap_size == 0 ||
            merge->setup->record_merge_times[merge->next_record] <= merge->heap[0].merge_time);
}

static void take_records(struct merge *merge, size_t max_weight, struct slice *slice)
{
    *slice = (struct slice){.first = merge->next_record};
    do {
        if (++merge->next_record == merge->first_awaited_epoch)
            wake_streams(merge);
        slice->weight += STEP_WEIGHT;
    } while (record_is_next(merge) && slice->weight < max_weight);
    slice->end = merge->next_record;
}

static void run_earliest(struct merge *merge)
{
    merge->running = pop_earliest(merge);
    merge->is_running = true;
    merge->last_merge_time = merge->heap_size ? merge->heap[0].merge_time : UINT64_MAX;
    if (merge->next_record < merge->setup->recording->record_count) {
        uint64_t before_record = merge->setup->record_merge_times[merge->next_record] - 1;
        merge->last_merge_time = MIN(merge->last_merge_time, before_record);
    }
}

struct error *merge_next(struct merge *merge, size_t max_weight, struct slice *slice)
{
    if (merge->is_running) {
        const struct mark *mark;
        TRY(peek(merge, merge->running, &mark));
        merge->is_running = mark && mark->merge_time <= merge->last_merge_time;
        if (!merge->is_running)
            make_wait(merge, merge->running, mark);
    }
    if (!merge->is_running && merge->heap_size && !record_is_next(merge)) {
        for (size_t i = 0; i < MIN(merge->heap_size, (size_t)WAKE_AHEAD); i++)
            TRY(batch_source_wake(merge->source, merge->heap[i].stream));
        run_earliest(merge);
    }

    if (merge->is_running)
        take_spans(merge, max_weight, slice);
    else if (record_is_next(merge))
        take_records(merge, max_weight, slice);
    else
        *slice = (struct slice){0};
    return NULL;
}
