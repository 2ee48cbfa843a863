#include <assert.h>

#include "pipeline/batch_pool.h"
#include "pipeline/counter.h"

enum {
    /* The streams share this much room for batches, in proportion to their sizes. */
    BATCH_BUDGET = 32 << 20,
    LARGEST_BATCH = 8 << 20,
    SMALLEST_BATCH = 4 << 10,
    CACHED_BATCH = 512 << 10, /* Used without guessing, so that a batch stays in the cache. */

    /* The chunks under way share this much memory. With flow, there are at most DEEPEST_DENSE. */
    DEPTH_BUDGET = 128 << 20,
    DEEPEST_DENSE = 64,

    BATCH_BYTES_PER_TRACE_BYTE = 64, /* This is about twice what ordinary code needs. */
    CALL_BYTES_PER_TRACE_BYTE = 32,  /* Likewise, for a flow of only calls and returns. */
    CYC_BYTES_PER_TRACE_BYTE = 40,   /* Likewise, where CYC packets give only stamps. */
    SPARSE_CHUNK = 512 << 10,        /* Used where only a few steps are wanted, and no flow. */
    SMALLEST_GUESS = 32 << 10,       /* Below this, the warm-up costs more than the chunk. */

    RELEASE_STEP = 4 << 20,
};

static const struct seam no_guess = {NO_OFFSET, NO_OFFSET};

struct stream_range {
    uint64_t start;
    uint64_t end;
};

struct chunk {
    struct task task;
    struct chunk_queue *queue;
    struct decoder *decoder;
    struct batch_room room;
    struct shared_batch *batch; /* NULL until a worker starts on the chunk. */
    struct error *error;
    struct seam start; /* Its offset is NO_OFFSET unless the chunk starts from a guess. */
    uint64_t end;
    struct chunk *next;
    struct stream_range used; /* Trace that is done with, whose pages the worker releases. */
};

struct chunk_queue {
    struct batch_source *source;
    const struct stream *stream;
    struct decoder *verified; /* The true state. NULL while a chunk has it, and at the end. */
    struct chunk *chunks;
    struct seam planned;    /* Where the last of the chunks ends. */
    struct counter counter; /* It is used only if guesses need totals. */
    uint64_t chunk_size;
    size_t batch_limit;
    unsigned depth; /* How many chunks to keep under way. */
    bool guesses;
    bool is_awake;
    uint64_t reached;
    uint64_t released;
};

struct batch_source {
    const struct decode_setup *setup;
    struct pool *pool;
    struct block_cache **caches; /* Indexed by worker. */
    unsigned workers;
    struct batch_pool batches;
    enum guessing guessing;
    struct counting counting;
    unsigned max_depth;
    const struct chunk_queue *last_used;
    unsigned streak;
    const struct pipeline_stages *stages;
    uint64_t progress;
    struct seam_counts counts;
    struct chunk_queue queues[];
};

static bool is_dense(const struct decode_setup *setup)
{
    return setup->wants_flow || setup->marks_every_time || setup->options.steps_only;
}

static void size_queue(struct chunk_queue *queue, double share, unsigned workers,
                       uint64_t chunk_size)
{
    const struct decode_setup *setup = queue->source->setup;
    size_t largest = MIN(DEPTH_BUDGET / queue->source->max_depth, LARGEST_BATCH);
    size_t limit = MIN(MAX((size_t)(share * BATCH_BUDGET), SMALLEST_BATCH), largest);
    size_t growth = setup->options.only_calls ? CALL_BYTES_PER_TRACE_BYTE
                    : setup->expects_cyc && setup->options.times_in_stamps
                        ? CYC_BYTES_PER_TRACE_BYTE
                        : BATCH_BYTES_PER_TRACE_BYTE;
    uint64_t usual_size = is_dense(setup) ? limit / growth : SPARSE_CHUNK;

    queue->chunk_size = chunk_size ? chunk_size : usual_size;
    /* Counting is extra work, which pays only if the other streams would leave workers idle. */
    enum guessing guessing = queue->source->guessing;
    bool has_workers = guessing == GUESSES_WITH_TOTALS ? share * workers > 1.25 : workers > 1;
    queue->guesses =
        guessing != GUESSES_NEVER && (chunk_size || (has_workers && usual_size >= SMALLEST_GUESS));
    queue->counter = (struct counter){.counting = &queue->source->counting,
                                      .stream = queue->stream,
                                      .chunk_size = queue->chunk_size};
    queue->batch_limit = queue->guesses ? limit : MIN(limit, CACHED_BATCH);
    queue->depth =
        chunk_size ? queue->source->max_depth : 1 + (unsigned)(share * queue->source->max_depth);
}

struct error *batch_source_create(const struct decode_setup *setup, struct pool *pool,
                                  const struct pipeline_options *options,
                                  const struct pipeline_stages *stages,
                                  struct batch_source **source)
{
    unsigned workers = options->workers;
    const struct recording *recording = setup->recording;
    struct batch_source *created =
        calloc(1, sizeof(*created) + recording->stream_count * sizeof(struct chunk_queue));
    struct block_cache **caches = calloc(workers, sizeof(struct block_cache *));
    if (!created || !caches) {
        free(created);
        free(caches);
        return error_no_memory();
    }
    created->setup = setup;
    created->pool = pool;
    created->caches = caches;
    created->workers = workers;
    created->stages = stages;
    created->guessing = decoder_guessing(setup);
    created->counting = (struct counting){decode_setup_for_counting(setup), pool, caches,
                                          .alternates = workers == 2};
    created->max_depth = is_dense(setup) ? MIN(workers + 2, DEEPEST_DENSE) : workers + 2;
    created->batches =
        (struct batch_pool){workers, created->max_depth + MIN(stages->job_count, DEEPEST_DENSE),
                            stages->destroy_attachment, .lock = PTHREAD_MUTEX_INITIALIZER};

    double total = 0;
    for (size_t i = 0; i < recording->stream_count; i++)
        total += (double)recording->streams[i].size;
    for (size_t i = 0; i < recording->stream_count; i++) {
        struct chunk_queue *queue = &created->queues[i];
        *queue = (struct chunk_queue){.source = created, .stream = &recording->streams[i]};
        size_queue(queue, (double)queue->stream->size / total, workers, options->chunk_size);
    }
    *source = created;
    return NULL;
}

void batch_source_release(struct batch_source *source, struct shared_batch *batch)
{
    batch_pool_release(&source->batches, batch);
}

/* The file's pages count as the process's memory until they are let go. */
static void release_input(const struct chunk_queue *queue, struct stream_range range)
{
    while (range.start < range.end) {
        const struct stream_buffer *buffer = stream_buffer_at(queue->stream, range.start);
        uint64_t end = MIN(range.end, buffer->offset + buffer->size);
        perf_file_release(queue->source->setup->recording->file,
                          buffer->data + (range.start - buffer->offset), end - range.start);
        range.start = end;
    }
}

static struct error *decode_and_scan(struct chunk *chunk, unsigned worker)
{
    struct batch_source *source = chunk->queue->source;
    struct block_cache *cache = cache_of_worker(source->caches, worker);
    chunk->batch = batch_pool_take(&source->batches, chunk->room, worker);
    TRY_ALLOC(cache && chunk->batch);
    if (chunk->start.offset != NO_OFFSET)
        TRY(decoder_warm_up(chunk->decoder, cache, chunk->start.offset));
    TRY(decoder_run(chunk->decoder, cache, chunk->end, chunk->room.limit, &chunk->batch->batch));
    if (shared_batch_is_small(chunk->batch))
        batch_trim(&chunk->batch->batch);

    const struct pipeline_stages *stages = source->stages;
    size_t stream = (size_t)(chunk->queue - source->queues);
    return stages->scan ? stages->scan(stages->context, worker, stream, chunk->batch) : NULL;
}

static void decode_chunk(struct task *task, unsigned worker)
{
    struct chunk *chunk = (struct chunk *)task;
    release_input(chunk->queue, chunk->used);
    chunk->error = decode_and_scan(chunk, worker);
}

/* Adds a chunk, which takes over the decoder. A NULL decoder means that memory ran out. */
static struct error *insert_chunk(struct chunk_queue *queue, struct chunk **link,
                                  struct decoder *decoder, struct seam start, uint64_t end)
{
    struct chunk *chunk = malloc(sizeof(*chunk));
    if (!chunk || !decoder) {
        free(chunk);
        decoder_destroy(decoder);
        return error_no_memory();
    }
    *chunk = (struct chunk){
        .task.run = decode_chunk,
        .queue = queue,
        .decoder = decoder,
        .room =
            batch_pool_reserve(&queue->source->batches, queue->is_awake ? queue->batch_limit : 0),
        .start = start,
        .end = end,
        .next = *link,
    };
    if (queue->reached >= queue->released + RELEASE_STEP) {
        chunk->used = (struct stream_range){queue->released, queue->reached};
        queue->released = queue->reached;
    }
    *link = chunk;
    return NULL;
}

static void drop_first_chunk(struct chunk_queue *queue)
{
    struct chunk *chunk = queue->chunks;
    pool_cancel(queue->source->pool, &chunk->task);
    queue->chunks = chunk->next;
    decoder_destroy(chunk->decoder);
    if (!chunk->batch)
        batch_pool_unreserve(&queue->source->batches, chunk->room);
    batch_source_release(queue->source, chunk->batch);
    error_destroy(chunk->error);
    free(chunk);
}

static void stop(struct chunk_queue *queue)
{
    while (queue->chunks)
        drop_first_chunk(queue);
    counter_stop(&queue->counter);
    decoder_destroy(queue->verified);
    queue->verified = NULL;
}

void batch_source_destroy(struct batch_source *source)
{
    if (!source)
        return;
    for (size_t i = 0; i < source->setup->recording->stream_count; i++)
        stop(&source->queues[i]);
    hole_log_report(source->setup->recording->holes);
    batch_pool_deinit(&source->batches);
    for (unsigned i = 0; i < source->workers; i++)
        free(source->caches[i]);
    free(source->caches);
    free(source);
}

/* Returns how many chunks to decode ahead. A stream that is read alone may use every worker. */
static unsigned wanted_depth(const struct chunk_queue *queue)
{
    const struct batch_source *source = queue->source;
    unsigned streak = source->last_used == queue ? source->streak : 0;
    return queue->guesses ? MIN(MAX(queue->depth, streak), source->max_depth) : 1;
}

static bool needs_totals(const struct chunk_queue *queue)
{
    return queue->guesses && queue->source->guessing == GUESSES_WITH_TOTALS;
}

/* Adds guessed chunks at the end of the `count` that are under way, but does not submit them. */
static struct error *add_guesses(struct chunk_queue *queue, struct chunk **tail, unsigned count)
{
    if (needs_totals(queue))
        TRY(counter_advance(&queue->counter, queue->verified, 2 * (wanted_depth(queue) - 1)));
    for (; count < wanted_depth(queue) && queue->planned.offset != NO_OFFSET; count++) {
        struct seam start = queue->planned;
        if (needs_totals(queue) && !counter_reaches(&queue->counter, start.warm_up))
            break;
        queue->planned = seam_after(queue->stream, start.offset, queue->chunk_size);
        struct decoder *guess = decoder_guess(queue->verified, queue->source->setup, start.warm_up);
        TRY(insert_chunk(queue, tail, guess, start, queue->planned.offset));
        tail = &(*tail)->next;
    }
    return NULL;
}

static struct error *submit_guess(struct chunk_queue *queue, struct chunk *chunk)
{
    if (needs_totals(queue)) {
        struct decoder_totals totals;
        TRY(counter_totals_at(&queue->counter, chunk->start.warm_up, &totals));
        decoder_assume(chunk->decoder, &totals);
    }
    pool_submit(queue->source->pool, &chunk->task);
    return NULL;
}

/*
 * Submits the next chunks. The verified decoder must not be running. This drops the guessed chunks
 * that start before the decoder's position, and also one that starts right at it unless `may_join`.
 */
static struct error *plan(struct chunk_queue *queue, bool may_join)
{
    assert(queue->verified);
    uint64_t reached = decoder_last_psb(queue->verified);
    while (queue->chunks && queue->chunks->start.offset < reached + !may_join)
        drop_first_chunk(queue);
    if (!queue->chunks && queue->planned.offset <= reached)
        queue->planned = seam_after(queue->stream, reached, queue->chunk_size);

    uint64_t next_seam = queue->chunks ? queue->chunks->start.offset : queue->planned.offset;
    bool continues = next_seam != reached;
    unsigned count = continues;
    struct chunk **tail = &queue->chunks;
    for (; *tail; tail = &(*tail)->next)
        count++;

    /* Guesses are copied from the verified decoder, so it must not run until they are made. */
    TRY(add_guesses(queue, tail, count));
    struct chunk *guesses = *tail;

    if (continues) {
        struct decoder *verified = queue->verified;
        queue->verified = NULL;
        TRY(insert_chunk(queue, &queue->chunks, verified, no_guess, next_seam));
        pool_submit(queue->source->pool, &queue->chunks->task);
    }
    for (; guesses; guesses = guesses->next)
        TRY(submit_guess(queue, guesses));
    return NULL;
}

/* Decodes only as far as the stream's next time, which tells the merge when to wake it. */
static struct error *look_for_time(struct chunk_queue *queue, struct decoder *decoder)
{
    assert(!queue->chunks && !queue->verified);
    queue->is_awake = false;
    TRY(insert_chunk(queue, &queue->chunks, decoder, no_guess, NO_OFFSET));
    pool_submit(queue->source->pool, &queue->chunks->task);
    return NULL;
}

struct error *batch_source_start(struct batch_source *source, size_t stream, uint64_t offset)
{
    struct chunk_queue *queue = &source->queues[stream];
    queue->reached = queue->released = offset;
    struct decoder *decoder = decoder_create(source->setup, stream, offset);
    if (decoder && !queue->guesses && queue->batch_limit < SMALL_BATCH)
        decoder_allow_rests(decoder, queue->batch_limit);
    return look_for_time(queue, decoder);
}

/* Goes on after a batch has been taken. */
static struct error *decode_ahead(struct chunk_queue *queue)
{
    struct decoder *decoder = queue->verified;
    if (!decoder_is_resting(decoder))
        return queue->is_awake ? plan(queue, true) : NULL;
    queue->verified = NULL;
    return look_for_time(queue, decoder);
}

void batch_source_stop(struct batch_source *source, size_t stream)
{
    stop(&source->queues[stream]);
}

bool batch_source_is_asleep(const struct batch_source *source, size_t stream)
{
    return !source->queues[stream].is_awake && source->queues[stream].verified;
}

struct error *batch_source_wake(struct batch_source *source, size_t stream)
{
    struct chunk_queue *queue = &source->queues[stream];
    if (!batch_source_is_asleep(source, stream))
        return NULL;
    queue->is_awake = true;
    return plan(queue, true);
}

/* Waits until the first chunk is done and known to be right. */
static struct error *settle_first_chunk(struct chunk_queue *queue)
{
    struct batch_source *source = queue->source;
    for (;;) {
        struct chunk *chunk = queue->chunks;
        pool_wait(source->pool, &chunk->task);
        struct error *error = chunk->error;
        chunk->error = NULL;
        if (error || chunk->start.offset == NO_OFFSET)
            return error;

        source->counts.guesses++;
        if (decoder_join(queue->verified, chunk->decoder))
            return NULL;
        source->counts.redone++;
        TRY(plan(queue, false));
    }
}

struct error *batch_source_next(struct batch_source *source, size_t stream,
                                struct shared_batch **batch)
{
    struct chunk_queue *queue = &source->queues[stream];
    *batch = NULL;
    TRY(batch_source_wake(source, stream));
    if (!queue->chunks)
        return NULL;
    source->streak = source->last_used == queue ? source->streak + 1 : 1;
    source->last_used = queue;
    TRY(settle_first_chunk(queue));

    struct chunk *chunk = queue->chunks;
    decoder_destroy(queue->verified);
    queue->verified = chunk->decoder;
    *batch = chunk->batch;
    queue->chunks = chunk->next;
    free(chunk);
    vec_for_each (dso, &(*batch)->batch.missing)
        dso_report_missing(*dso);

    uint64_t reached = MAX(decoder_last_psb(queue->verified), queue->reached);
    source->progress += reached - queue->reached;
    queue->reached = reached;
    if (decoder_is_finished(queue->verified)) {
        stop(queue);
        return NULL;
    }
    struct error *error = decode_ahead(queue);
    if (error) {
        batch_source_release(source, *batch);
        *batch = NULL;
    }
    return error;
}

bool batch_source_has_ended(const struct batch_source *source, size_t stream)
{
    return !source->queues[stream].verified && !source->queues[stream].chunks;
}

uint64_t batch_source_progress(const struct batch_source *source)
{
    return source->progress;
}

struct seam_counts batch_source_counts(const struct batch_source *source)
{
    return source->counts;
}
