#include "pipeline/merge.h"

/* A step or a record costs about as much as this many entries of flow. */
enum {
    STEP_WEIGHT = 4
};

/* The heap's top two levels, which hold the streams that run next. */
enum {
    WAKE_AHEAD = 3
};

struct lane {
    struct shared_batch *batch;
    uint32_t next_mark;
    uint32_t awaited_epoch; /* 0 unless it is off the heap until then */
};

struct waiting_lane {
    uint64_t horizon;
    uint32_t stream;
};

struct merge {
    const struct decode_setup *setup;
    struct feeds *feeds;
    struct waiting_lane *heap;
    size_t heap_size;
    uint32_t next_record;
    uint32_t first_awaited_epoch; /* of any lane, or 0 */
    bool is_running;
    uint32_t running;
    uint64_t last_horizon; /* that the running lane may pass */
    struct lane lanes[];
};

struct error *merge_create(const struct decode_setup *setup, struct feeds *feeds,
                           struct merge **merge)
{
    size_t count = setup->recording->stream_count;
    struct merge *created = calloc(1, sizeof(*created) + count * sizeof(struct lane));
    struct waiting_lane *heap = calloc(count + 1, sizeof(*heap));
    if (!created || !heap) {
        free(created);
        free(heap);
        return error_no_memory();
    }
    created->setup = setup;
    created->feeds = feeds;
    created->heap = heap;
    *merge = created;
    return NULL;
}

void merge_destroy(struct merge *merge)
{
    if (!merge)
        return;
    for (size_t i = 0; i < merge->setup->recording->stream_count; i++)
        feeds_release(merge->feeds, merge->lanes[i].batch);
    free(merge->heap);
    free(merge);
}

/*
 * CPUs share the crystal clock, so ties are common, and how the heap breaks them shows in the
 * output. perf's is a bottom-up heap that never lifts an equal, and prefers the right child.
 */
static void fill_hole(struct merge *merge, size_t hole, struct waiting_lane lane)
{
    for (; hole > 0 && merge->heap[(hole - 1) / 2].horizon > lane.horizon; hole = (hole - 1) / 2)
        merge->heap[hole] = merge->heap[(hole - 1) / 2];
    merge->heap[hole] = lane;
}

static uint32_t pop_earliest(struct merge *merge)
{
    struct waiting_lane *heap = merge->heap;
    uint32_t stream = heap[0].stream;
    size_t last = --merge->heap_size;
    size_t hole = 0;
    for (size_t child = 1; child <= last; child = 2 * hole + 1) {
        child += child < last && heap[child + 1].horizon <= heap[child].horizon;
        heap[hole] = heap[child];
        hole = child;
    }
    if (hole != last)
        fill_hole(merge, hole, heap[last]);
    return stream;
}

/* The lane's next mark, or NULL at the stream's end. */
static struct error *peek(struct merge *merge, size_t stream, const struct mark **mark)
{
    struct lane *lane = &merge->lanes[stream];
    *mark = NULL;
    while (!lane->batch || lane->next_mark + 1 >= lane->batch->batch.marks.count) {
        feeds_release(merge->feeds, lane->batch);
        lane->next_mark = 0;
        TRY(feeds_next(merge->feeds, stream, &lane->batch));
        if (!lane->batch)
            return NULL;
    }
    *mark = &lane->batch->batch.marks.items[lane->next_mark];
    return NULL;
}

static void add_to_heap(struct merge *merge, size_t stream, uint64_t horizon)
{
    fill_hole(merge, merge->heap_size++, (struct waiting_lane){horizon, (uint32_t)stream});
}

static void await_epoch(struct merge *merge, size_t stream, uint32_t epoch)
{
    merge->lanes[stream].awaited_epoch = epoch;
    if (!merge->first_awaited_epoch || epoch < merge->first_awaited_epoch)
        merge->first_awaited_epoch = epoch;
}

/* As in perf, a lane that waits for a switch record is off the heap, which changes later ties. */
static void make_wait(struct merge *merge, size_t stream, const struct mark *mark)
{
    if (mark && mark->awaited_epoch > merge->next_record)
        await_epoch(merge, stream, mark->awaited_epoch);
    else if (mark)
        add_to_heap(merge, stream, mark->horizon);
}

static void wake_lanes(struct merge *merge)
{
    merge->first_awaited_epoch = 0;
    for (size_t i = 0; i < merge->setup->recording->stream_count; i++) {
        uint32_t epoch = merge->lanes[i].awaited_epoch;
        merge->lanes[i].awaited_epoch = 0;
        if (epoch == merge->next_record)
            add_to_heap(merge, i, merge->setup->record_horizons[epoch - 1]);
        else if (epoch)
            await_epoch(merge, i, epoch);
    }
}

struct error *merge_add_stream(struct merge *merge, size_t stream)
{
    const struct mark *mark;
    TRY(peek(merge, stream, &mark));
    make_wait(merge, stream, mark);
    return NULL;
}

static size_t span_weight(const struct decode_setup *setup, const struct mark *mark)
{
    size_t flow = setup->every_instruction ? mark[1].instructions - mark->instructions
                                           : mark[1].position - mark->position;
    return 1 + flow + (mark->step ? STEP_WEIGHT : 0);
}

static void take_spans(struct merge *merge, size_t max_weight, struct slice *slice)
{
    struct lane *lane = &merge->lanes[merge->running];
    const struct batch *batch = &lane->batch->batch;
    *slice = (struct slice){lane->batch, merge->running, lane->next_mark, lane->next_mark, 0};
    do {
        slice->weight += span_weight(merge->setup, &batch->marks.items[slice->end++]);
    } while (slice->end + 1 < batch->marks.count && slice->weight < max_weight &&
             batch->marks.items[slice->end].horizon <= merge->last_horizon);
    lane->next_mark = slice->end;
    lane->batch->holders++;
}

static bool record_is_next(const struct merge *merge)
{
    return merge->next_record < merge->setup->recording->record_count &&
           (merge->heap_size == 0 ||
            merge->setup->record_horizons[merge->next_record] <= merge->heap[0].horizon);
}

static void take_records(struct merge *merge, size_t max_weight, struct slice *slice)
{
    *slice = (struct slice){.first = merge->next_record};
    do {
        if (++merge->next_record == merge->first_awaited_epoch)
            wake_lanes(merge);
        slice->weight += STEP_WEIGHT;
    } while (record_is_next(merge) && slice->weight < max_weight);
    slice->end = merge->next_record;
}

static void run_earliest(struct merge *merge)
{
    merge->running = pop_earliest(merge);
    merge->is_running = true;
    merge->last_horizon = merge->heap_size ? merge->heap[0].horizon : UINT64_MAX;
    if (merge->next_record < merge->setup->recording->record_count) {
        uint64_t before_record = merge->setup->record_horizons[merge->next_record] - 1;
        merge->last_horizon = MIN(merge->last_horizon, before_record);
    }
}

struct error *merge_next(struct merge *merge, size_t max_weight, struct slice *slice)
{
    if (merge->is_running) {
        const struct mark *mark;
        TRY(peek(merge, merge->running, &mark));
        merge->is_running = mark && mark->horizon <= merge->last_horizon;
        if (!merge->is_running)
            make_wait(merge, merge->running, mark);
    }
    if (!merge->is_running && merge->heap_size && !record_is_next(merge)) {
        for (size_t i = 0; i < MIN(merge->heap_size, (size_t)WAKE_AHEAD); i++)
            TRY(feeds_wake(merge->feeds, merge->heap[i].stream));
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
