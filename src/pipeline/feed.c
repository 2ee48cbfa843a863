#include "pipeline/feed.h"

enum {
    /* The streams share this much room for batches, by their size. */
    BATCH_BUDGET = 32 << 20,
    LARGEST_BATCH = 8 << 20,
    SMALLEST_BATCH = 4 << 10,
    CACHED_BATCH = 512 << 10, /* for one worker, which reads each batch straight after writing it */

    /* Many workers share this much for the chunks under way, and above that depth take turns. */
    DEPTH_BUDGET = 128 << 20,
    DEEPEST_DENSE = 64,

    BATCH_BYTES_PER_TRACE_BYTE = 64, /* about twice what ordinary code needs */
    SPARSE_CHUNK = 512 << 10,        /* where few steps are wanted, and no flow */
    SMALLEST_GUESS = 32 << 10,       /* below this, the warm-up costs more than the chunk */

    RELEASE_STEP = 4 << 20,
};

struct seam {
    uint64_t warm_up; /* the PSB before it */
    uint64_t offset;
};

struct stream_range {
    uint64_t start;
    uint64_t end;
};

struct chunk {
    struct task task;
    struct feed *feed;
    struct decoder *decoder;
    struct shared_batch *batch;
    struct error *error;
    uint64_t start; /* NO_OFFSET unless it is a guess */
    uint64_t end;
    struct chunk *next;
    struct stream_range used; /* trace that lies far behind, for its worker to release */
};

struct feed {
    struct feeds *feeds;
    const struct stream *stream;
    struct decoder *truth; /* NULL while the first chunk has it, and after the end */
    struct chunk *chunks;
    struct seam planned; /* where the last chunk ends */
    uint64_t chunk_size;
    size_t batch_limit;
    unsigned depth; /* chunks to keep under way */
    bool guesses;
    bool is_awake;
    uint64_t reached;
    uint64_t released;
};

struct feeds {
    const struct decode_setup *setup;
    struct pool *pool;
    struct block_cache *caches; /* by worker */
    struct batch_stock stock;
    unsigned max_depth;
    const struct feed *last_used;
    unsigned streak;
    struct digester digester;
    uint64_t progress;
    struct feed_counts counts;
    struct feed feeds[];
};

static bool is_dense(const struct decode_setup *setup)
{
    return setup->wants_flow || setup->marks_every_time || setup->options.steps_only;
}

static void size_feed(struct feed *feed, double share, unsigned workers, uint64_t chunk_size)
{
    const struct decode_setup *setup = feed->feeds->setup;
    size_t largest = MIN(DEPTH_BUDGET / feed->feeds->max_depth, LARGEST_BATCH);
    size_t limit = MIN(MAX((size_t)(share * BATCH_BUDGET), SMALLEST_BATCH), largest);
    uint64_t usual_size = is_dense(setup) ? limit / BATCH_BYTES_PER_TRACE_BYTE : SPARSE_CHUNK;

    feed->chunk_size = chunk_size ? chunk_size : usual_size;
    feed->guesses =
        decoder_can_guess(setup) && (chunk_size || (workers > 1 && usual_size >= SMALLEST_GUESS));
    feed->batch_limit = feed->guesses ? limit : MIN(limit, CACHED_BATCH);
    feed->depth =
        chunk_size ? feed->feeds->max_depth : 1 + (unsigned)(share * feed->feeds->max_depth);
}

struct error *feeds_create(const struct decode_setup *setup, struct pool *pool, unsigned workers,
                           uint64_t chunk_size, struct feeds **feeds)
{
    const struct recording *recording = setup->recording;
    struct feeds *created =
        calloc(1, sizeof(*created) + recording->stream_count * sizeof(struct feed));
    struct block_cache *caches = calloc(workers, sizeof(*caches));
    if (!created || !caches) {
        free(created);
        free(caches);
        return error_no_memory();
    }
    created->setup = setup;
    created->pool = pool;
    created->caches = caches;
    created->max_depth = is_dense(setup) ? MIN(workers + 2, DEEPEST_DENSE) : workers + 2;
    created->stock.most_spares = created->max_depth;

    double total = 0;
    for (size_t i = 0; i < recording->stream_count; i++)
        total += (double)recording->streams[i].size;
    for (size_t i = 0; i < recording->stream_count; i++) {
        struct feed *feed = &created->feeds[i];
        *feed = (struct feed){.feeds = created, .stream = &recording->streams[i]};
        size_feed(feed, (double)feed->stream->size / total, workers, chunk_size);
    }
    *feeds = created;
    return NULL;
}

void feeds_set_digester(struct feeds *feeds, struct digester digester)
{
    feeds->digester = digester;
    feeds->stock.destroy_digest = digester.destroy;
}

void feeds_release(struct feeds *feeds, struct shared_batch *batch)
{
    batch_stock_release(&feeds->stock, batch);
}

/* The file's pages count as the process's memory until they are let go. */
static void release_input(const struct feed *feed, struct stream_range range)
{
    while (range.start < range.end) {
        const struct stream_buffer *buffer = stream_buffer_at(feed->stream, range.start);
        uint64_t end = MIN(range.end, buffer->offset + buffer->size);
        perf_file_release(feed->feeds->setup->recording->file,
                          buffer->data + (range.start - buffer->offset), end - range.start);
        range.start = end;
    }
}

static void decode_chunk(struct task *task, unsigned worker)
{
    struct chunk *chunk = (struct chunk *)task;
    struct block_cache *cache = &chunk->feed->feeds->caches[worker];
    struct batch *batch = &chunk->batch->batch;
    release_input(chunk->feed, chunk->used);
    if (chunk->start != NO_OFFSET)
        chunk->error = decoder_warm_up(chunk->decoder, cache, chunk->start, batch);
    if (!chunk->error)
        chunk->error = decoder_run(chunk->decoder, cache, chunk->end, chunk->batch->limit, batch);

    const struct feeds *feeds = chunk->feed->feeds;
    if (!chunk->error && feeds->digester.digest) {
        chunk->error = feeds->digester.digest(feeds->digester.context, worker,
                                              (size_t)(chunk->feed - feeds->feeds), chunk->batch);
    }
}

/* Takes over the decoder, which may be NULL for want of memory. */
static struct error *insert_chunk(struct feed *feed, struct chunk **link, struct decoder *decoder,
                                  uint64_t start, uint64_t end)
{
    struct chunk *chunk = malloc(sizeof(*chunk));
    struct shared_batch *batch =
        batch_stock_take(&feed->feeds->stock, feed->is_awake ? feed->batch_limit : 0);
    if (!chunk || !batch || !decoder) {
        free(chunk);
        feeds_release(feed->feeds, batch);
        decoder_destroy(decoder);
        return error_no_memory();
    }
    *chunk = (struct chunk){{.run = decode_chunk}, feed, decoder, batch, NULL, start, end,
                            .next = *link};
    if (feed->reached >= feed->released + RELEASE_STEP) {
        chunk->used = (struct stream_range){feed->released, feed->reached};
        feed->released = feed->reached;
    }
    *link = chunk;
    return NULL;
}

static void drop_first_chunk(struct feed *feed)
{
    struct chunk *chunk = feed->chunks;
    pool_cancel(feed->feeds->pool, &chunk->task);
    feed->chunks = chunk->next;
    decoder_destroy(chunk->decoder);
    feeds_release(feed->feeds, chunk->batch);
    error_destroy(chunk->error);
    free(chunk);
}

static void stop(struct feed *feed)
{
    while (feed->chunks)
        drop_first_chunk(feed);
    decoder_destroy(feed->truth);
    feed->truth = NULL;
}

void feeds_destroy(struct feeds *feeds)
{
    if (!feeds)
        return;
    for (size_t i = 0; i < feeds->setup->recording->stream_count; i++)
        stop(&feeds->feeds[i]);
    hole_log_report(feeds->setup->recording->holes);
    batch_stock_deinit(&feeds->stock);
    free(feeds->caches);
    free(feeds);
}

static struct seam seam_after(const struct feed *feed, uint64_t offset)
{
    uint64_t warm_up = stream_find_psb(feed->stream, offset + feed->chunk_size - 1);
    if (warm_up == NO_OFFSET)
        return (struct seam){NO_OFFSET, NO_OFFSET};
    return (struct seam){warm_up, stream_find_psb(feed->stream, warm_up + PACKET_PSB_SIZE)};
}

/* A stream that alone is being read, as a thread's often is, may use every worker. */
static unsigned wanted_depth(const struct feed *feed)
{
    const struct feeds *feeds = feed->feeds;
    unsigned streak = feeds->last_used == feed ? feeds->streak : 0;
    return feed->guesses ? MIN(MAX(feed->depth, streak), feeds->max_depth) : 1;
}

/* With the true decoder at rest, puts the chunks that come after it under way. */
static struct error *plan(struct feed *feed, bool may_join)
{
    uint64_t reached = decoder_last_psb(feed->truth);
    while (feed->chunks && feed->chunks->start < reached + !may_join)
        drop_first_chunk(feed);
    if (!feed->chunks && feed->planned.offset <= reached)
        feed->planned = seam_after(feed, reached);

    uint64_t next_seam = feed->chunks ? feed->chunks->start : feed->planned.offset;
    bool continues = next_seam != reached;
    unsigned count = continues;
    struct chunk **tail = &feed->chunks;
    for (; *tail; tail = &(*tail)->next)
        count++;

    /* Guesses are copied from the true decoder, so it must not run until they are made. */
    struct chunk **first_new = tail;
    for (; count < wanted_depth(feed) && feed->planned.offset != NO_OFFSET; count++) {
        struct seam start = feed->planned;
        feed->planned = seam_after(feed, start.offset);
        TRY(insert_chunk(feed, tail, decoder_guess(feed->truth, start.warm_up), start.offset,
                         feed->planned.offset));
        tail = &(*tail)->next;
    }
    struct chunk *guesses = *first_new;

    if (continues) {
        struct decoder *truth = feed->truth;
        feed->truth = NULL;
        TRY(insert_chunk(feed, &feed->chunks, truth, NO_OFFSET, next_seam));
        pool_submit(feed->feeds->pool, &feed->chunks->task);
    }
    for (; guesses; guesses = guesses->next)
        pool_submit(feed->feeds->pool, &guesses->task);
    return NULL;
}

struct error *feeds_start(struct feeds *feeds, size_t stream, uint64_t offset)
{
    struct feed *feed = &feeds->feeds[stream];
    feed->reached = feed->released = offset;
    TRY(insert_chunk(feed, &feed->chunks, decoder_create(feeds->setup, stream, offset), NO_OFFSET,
                     NO_OFFSET));
    pool_submit(feeds->pool, &feed->chunks->task);
    return NULL;
}

void feeds_stop(struct feeds *feeds, size_t stream)
{
    stop(&feeds->feeds[stream]);
}

struct error *feeds_wake(struct feeds *feeds, size_t stream)
{
    struct feed *feed = &feeds->feeds[stream];
    if (feed->is_awake || !feed->truth)
        return NULL;
    feed->is_awake = true;
    return plan(feed, true);
}

/* Waits until the first chunk is done and known to be right. */
static struct error *settle_first_chunk(struct feed *feed)
{
    struct feeds *feeds = feed->feeds;
    for (;;) {
        struct chunk *chunk = feed->chunks;
        pool_wait(feeds->pool, &chunk->task);
        struct error *error = chunk->error;
        chunk->error = NULL;
        if (error || chunk->start == NO_OFFSET)
            return error;

        feeds->counts.guesses++;
        if (decoder_join(feed->truth, chunk->decoder, &chunk->batch->batch))
            return NULL;
        feeds->counts.redone++;
        TRY(plan(feed, false));
    }
}

struct error *feeds_next(struct feeds *feeds, size_t stream, struct shared_batch **batch)
{
    struct feed *feed = &feeds->feeds[stream];
    *batch = NULL;
    TRY(feeds_wake(feeds, stream));
    if (!feed->chunks)
        return NULL;
    feeds->streak = feeds->last_used == feed ? feeds->streak + 1 : 1;
    feeds->last_used = feed;
    TRY(settle_first_chunk(feed));

    struct chunk *chunk = feed->chunks;
    decoder_destroy(feed->truth);
    feed->truth = chunk->decoder;
    *batch = chunk->batch;
    feed->chunks = chunk->next;
    free(chunk);

    uint64_t reached = MAX(decoder_last_psb(feed->truth), feed->reached);
    feeds->progress += reached - feed->reached;
    feed->reached = reached;
    if (!decoder_is_finished(feed->truth))
        return feed->is_awake ? plan(feed, true) : NULL;
    stop(feed);
    return NULL;
}

bool feeds_have_ended(const struct feeds *feeds, size_t stream)
{
    return !feeds->feeds[stream].truth && !feeds->feeds[stream].chunks;
}

uint64_t feeds_progress(const struct feeds *feeds)
{
    return feeds->progress;
}

struct feed_counts feeds_counts(const struct feeds *feeds)
{
    return feeds->counts;
}
