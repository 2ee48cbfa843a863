/*
 * The one driver of every pass over a recording's trace.
 *
 * The driver owns the worker threads. They decode each stream ahead, in chunks, into batches, which
 * the calling thread takes from a batch source. A pass is a table of stages that turn those batches
 * into jobs:
 *
 *     decode -> scan     ->   fill             ->  work        ->  pipeline_next()
 *     on any worker           calling thread,      on any          calling thread,
 *                             in order             worker          in the order of `fill`
 *
 * A pass whose work depends on the jobs before it can put two more stages between `fill` and
 * `work`. `summarize` finds on any worker what a job changes, and `carry` applies that in order.
 *
 * Only a fixed number of jobs are under way, and a stream is decoded only a few chunks ahead, so a
 * slow consumer holds everything back and memory stays bounded. Every function here must be called
 * from the thread that created the pipeline, which is also worker 0.
 *
 *   pipeline.c      the workers and the ring of jobs
 *   batch_source.c  chunks, and the check at each seam between two of them
 *   counter.c       the totals of instructions and cycles that a chunk starts from
 *   batch_pool.c    the memory of batches
 *   merge.c         streams and records in perf's order
 *   merge_heap.h    the heap that breaks ties as perf's does
 *   stream_heap.c   streams in order of time alone
 */
#ifndef PTSCOPE_PIPELINE_PIPELINE_H
#define PTSCOPE_PIPELINE_PIPELINE_H

#include "base/pool.h"
#include "decode/decoder.h"

enum {
    MAX_WORKERS = 1024
};

struct pipeline_options {
    unsigned workers;
    /* In bytes of trace, or 0 to choose. If it is given, even one worker guesses at seams. */
    uint64_t chunk_size;
};

/* How many chunks started from a guessed state, and how many of those had to be decoded again. */
struct seam_counts {
    uint64_t guesses;
    uint64_t redone;
};

/* The memory that a batch may take. */
struct batch_room {
    size_t limit; /* A decoder pauses once it has written this many bytes. */
    size_t extra; /* The part of the limit that exceeds the stream's share of memory. */
};

/* A batch with a reference count. It is recycled when its last holder releases it. */
struct shared_batch {
    struct batch batch;
    unsigned holders;
    unsigned home; /* The worker that has decoded it. */
    struct batch_room room;
    void *attachment; /* Belongs to the `scan` stage. It starts as NULL, and survives recycling. */
};

enum {
    SMALL_BATCH = 64 << 10
};

/* Whether it is one of so many batches that wait, that it should keep no room to spare. */
static inline bool shared_batch_is_small(const struct shared_batch *batch)
{
    return batch->room.limit < SMALL_BATCH;
}

/* What a pass does. Every function but `fill` and `release` may be NULL. */
struct pipeline_stages {
    void *context;
    size_t job_size;    /* The driver allocates the jobs, as zeros, and reuses them in a ring. */
    unsigned job_count; /* How many may be under way at once. */

    /* Runs on the worker that has just decoded the batch, while it is still in that CPU's cache. */
    struct error *(*scan)(void *context, unsigned worker, size_t stream,
                          struct shared_batch *batch);
    /* Takes batches from the source for the next job. Leaves `is_filled` false if none is left. */
    struct error *(*fill)(void *context, void *job, bool *is_filled);
    /* Returns the home of the batch that a filled job mostly reads, or NO_HOME. */
    unsigned (*home)(const void *job);
    /* A pass has both of these or neither. */
    struct error *(*summarize)(void *context, unsigned worker, void *job);
    struct error *(*carry)(void *context, void *job);
    struct error *(*work)(void *context, unsigned worker, void *job);
    /* Releases the batches that a job holds. It must accept a job that holds none. */
    void (*release)(void *context, void *job);

    void (*deinit_job)(void *job);
    void (*destroy_attachment)(void *attachment);
};

struct pipeline;
struct batch_source;

/* No stream is decoded until the caller starts it with batch_source_start(). */
MUST_USE struct error *pipeline_create(const struct decode_setup *setup,
                                       const struct pipeline_options *options,
                                       const struct pipeline_stages *stages,
                                       struct pipeline **pipeline);

/* Cancels what is under way. The caller must first release the batches that no job holds. */
void pipeline_destroy(struct pipeline *pipeline);

struct batch_source *pipeline_source(const struct pipeline *pipeline);

/*
 * Gives the next finished job, which stays valid until the next call, or NULL after the last. After
 * an error the pipeline can only be destroyed.
 */
MUST_USE struct error *pipeline_next(struct pipeline *pipeline, void **job);

/* Runs every job to its end, for a pass whose stages leave nothing more to do. */
MUST_USE struct error *pipeline_run(struct pipeline *pipeline);

/*
 * The batch source gives each stream's batches in order.
 *
 * It cuts a stream into chunks at PSB packets, and no result may depend on where. The chunk that is
 * needed next continues the verified decoder. Later chunks start from a guess of its state, and are
 * decoded again if the guess proves wrong at the seam. A bad guess costs time, never correctness.
 */

/* Only the driver creates and destroys a source. Destroying it reports holes in the file. */
MUST_USE struct error *batch_source_create(const struct decode_setup *setup, struct pool *pool,
                                           const struct pipeline_options *options,
                                           const struct pipeline_stages *stages,
                                           struct batch_source **source);
void batch_source_destroy(struct batch_source *source);

/*
 * Starts to decode a stream at a byte offset. Its first batch only tells when it begins, and no
 * more is decoded until it is woken, so a thread's stream costs little before its time has come.
 */
MUST_USE struct error *batch_source_start(struct batch_source *source, size_t stream,
                                          uint64_t offset);

/* Whether the stream's last batch only told when it begins, or goes on after a rest. */
bool batch_source_is_asleep(const struct batch_source *source, size_t stream);

/* Starts to decode ahead in a stream whose further batches will soon be wanted. */
MUST_USE struct error *batch_source_wake(struct batch_source *source, size_t stream);

/* Gives up the rest of a stream. */
void batch_source_stop(struct batch_source *source, size_t stream);

/* Gives the stream's next batch, which the caller must release, or NULL after the last. */
MUST_USE struct error *batch_source_next(struct batch_source *source, size_t stream,
                                         struct shared_batch **batch);

/* Drops one reference to the batch, which may be NULL. */
void batch_source_release(struct batch_source *source, struct shared_batch *batch);

/* Whether batch_source_next() has given the stream's last batch. */
bool batch_source_has_ended(const struct batch_source *source, size_t stream);

/* Returns how many bytes of trace the batches taken so far were decoded from. */
uint64_t batch_source_progress(const struct batch_source *source);

struct seam_counts batch_source_counts(const struct batch_source *source);

/*
 * A merge puts the spans of all streams, and the recording's own records, in perf's order.
 *
 * The stream that is furthest behind runs until it passes the next stream or reaches the next
 * record. On a tie it keeps running, so this is not a sort by time and CPU.
 */
struct merge;

/* Consecutive spans of one batch or, if `batch` is NULL, consecutive records. */
struct slice {
    struct shared_batch *batch;
    uint32_t stream;
    uint32_t first;
    uint32_t end;
};

/* All zeros is an empty list. Spans that have neither a step nor flow may be left out. */
struct slice_list {
    VEC(struct slice) slices;
    VEC(struct slice) batches; /* All the spans of each batch. It holds a reference to each. */
    size_t weight;             /* Estimates how many samples the slices can give. */
    struct slice records;      /* All the records among the slices. */
};

/* Empties the list, and releases its batches. */
void slice_list_clear(struct slice_list *list, struct batch_source *source);

/* The list must be empty. */
void slice_list_deinit(struct slice_list *list);

/* Every stream that is wanted must have been started. Destroy the merge even if this fails. */
MUST_USE struct error *merge_create(const struct decode_setup *setup, struct batch_source *source,
                                    struct merge **merge);
void merge_destroy(struct merge *merge);

/* Fills an empty list with the next slices, up to `max_weight`. After the last, its weight is 0. */
MUST_USE struct error *merge_next(struct merge *merge, size_t max_weight, struct slice_list *list);

/*
 * A stream heap orders streams by how far they have come. Unlike in a merge, a tie goes to the
 * stream with the lower index, so the order of two positions never depends on any third.
 */
struct stream_position {
    uint64_t merge_time;
    size_t stream;
};

struct stream_heap {
    VEC(struct stream_position) positions;
};

static inline bool stream_position_precedes(struct stream_position a, struct stream_position b)
{
    return a.merge_time != b.merge_time ? a.merge_time < b.merge_time : a.stream < b.stream;
}

/* Returns false if memory ran out. */
MUST_USE bool stream_heap_add(struct stream_heap *heap, struct stream_position position);

/* Removes the earliest position from a heap that is not empty, and returns its stream. */
size_t stream_heap_take(struct stream_heap *heap);

/* Whether any position in the heap comes before this one. */
static inline bool stream_heap_has_earlier(const struct stream_heap *heap,
                                           struct stream_position position)
{
    return heap->positions.count && stream_position_precedes(heap->positions.items[0], position);
}

#endif
