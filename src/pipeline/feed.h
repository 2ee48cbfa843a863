/*
 * Feeds: each stream's batches, in order, decoded ahead on the pool.
 *
 * A stream is cut into chunks at PSBs, and no result may depend on where. The chunk that is needed
 * next may simply continue the true decoder. Later ones start from a guess, and are redone if the
 * guess turns out wrong at the seam. A bad guess costs time, never correctness.
 *
 * All of this runs on the pool's owner.
 */
#ifndef PTSCOPE_PIPELINE_FEED_H
#define PTSCOPE_PIPELINE_FEED_H

#include "base/pool.h"
#include "decode/decoder.h"
#include "pipeline/batch_stock.h"

/* Work on each batch by the worker that has just decoded it, while that has it in its cache. */
struct digester {
    void *context;
    struct error *(*digest)(void *context, unsigned worker, size_t stream,
                            struct shared_batch *batch);
    void (*destroy)(void *digest);
};

struct feed_counts {
    uint64_t guesses;
    uint64_t redone;
};

struct feeds;

/* `chunk_size` is in bytes of trace, or 0 to choose; if it is given, even one worker guesses. */
MUST_USE struct error *feeds_create(const struct decode_setup *setup, struct pool *pool,
                                    unsigned workers, uint64_t chunk_size, struct feeds **feeds);

/* Before any stream is started. */
void feeds_set_digester(struct feeds *feeds, struct digester digester);

/* Every batch must have been released. Reports the holes that were met. Accepts NULL. */
void feeds_destroy(struct feeds *feeds);

/* A stream's first batch only tells when it begins, so a thread costs little until its time. */
MUST_USE struct error *feeds_start(struct feeds *feeds, size_t stream, uint64_t offset);

/* Gives up the rest of a stream. */
void feeds_stop(struct feeds *feeds, size_t stream);

/* Says that a stream's further batches will soon be wanted. */
MUST_USE struct error *feeds_wake(struct feeds *feeds, size_t stream);

/* The stream's next batch, with the caller as its holder; NULL after the last. */
MUST_USE struct error *feeds_next(struct feeds *feeds, size_t stream, struct shared_batch **batch);

/* Accepts NULL. */
void feeds_release(struct feeds *feeds, struct shared_batch *batch);

/* Whether feeds_next() has given the stream's last batch. */
bool feeds_have_ended(const struct feeds *feeds, size_t stream);

/* How many bytes of trace lie behind the batches that have been taken. */
uint64_t feeds_progress(const struct feeds *feeds);

struct feed_counts feeds_counts(const struct feeds *feeds);

#endif
