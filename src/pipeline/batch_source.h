/*
 * Feeds: each stream's batches, in order, decoded ahead on the pool.
 *
 * A stream is cut into chunks at PSBs, and no result may depend on where. The chunk that is needed
 * next may simply continue the true decoder. Later ones start from a guess, and are redone if the
 * guess turns out wrong at the seam. A bad guess costs time, never correctness.
 *
 * All of this runs on the pool's owner.
 */
#ifndef PTSCOPE_PIPELINE_BATCH_SOURCE_H
#define PTSCOPE_PIPELINE_BATCH_SOURCE_H

#include "base/pool.h"
#include "decode/decoder.h"
#include "pipeline/batch_pool.h"

/* Work on each batch by the worker that has just decoded it, while that has it in its cache. */
struct digester {
    void *context;
    struct error *(*digest)(void *context, unsigned worker, size_t stream,
                            struct shared_batch *batch);
    void (*destroy)(void *digest);
};

struct seam_counts {
    uint64_t guesses;
    uint64_t redone;
};

struct batch_source;

/* `chunk_size` is in bytes of trace, or 0 to choose; if it is given, even one worker guesses. */
MUST_USE struct error *batch_source_create(const struct decode_setup *setup, struct pool *pool,
                                           unsigned workers, uint64_t chunk_size,
                                           struct batch_source **source);

/* Before any stream is started. */
void batch_source_set_digester(struct batch_source *source, struct digester digester);

/* Every batch must have been released. Reports the holes that were met. Accepts NULL. */
void batch_source_destroy(struct batch_source *source);

/* A stream's first batch only tells when it begins, so a thread costs little until its time. */
MUST_USE struct error *batch_source_start(struct batch_source *source, size_t stream,
                                          uint64_t offset);

/* Gives up the rest of a stream. */
void batch_source_stop(struct batch_source *source, size_t stream);

/* Says that a stream's further batches will soon be wanted. */
MUST_USE struct error *batch_source_wake(struct batch_source *source, size_t stream);

/* The stream's next batch, with the caller as its holder; NULL after the last. */
MUST_USE struct error *batch_source_next(struct batch_source *source, size_t stream,
                                         struct shared_batch **batch);

/* Accepts NULL. */
void batch_source_release(struct batch_source *source, struct shared_batch *batch);

/* Whether batch_source_next() has given the stream's last batch. */
bool batch_source_has_ended(const struct batch_source *source, size_t stream);

/* How many bytes of trace lie behind the batches that have been taken. */
uint64_t batch_source_progress(const struct batch_source *source);

struct seam_counts batch_source_counts(const struct batch_source *source);

#endif
