/*
 * A batch pool recycles batches and sets their size limits.
 *
 * A worker gets back the memory that it has used before, which is still in its cache and in no
 * other. So the room for a chunk's batch is set aside when the chunk is planned, but the batch is
 * taken only by the worker that decodes it. All else here is for the calling thread.
 */
#ifndef PTSCOPE_PIPELINE_BATCH_POOL_H
#define PTSCOPE_PIPELINE_BATCH_POOL_H

#include <pthread.h>

#include "pipeline/pipeline.h"

/* Start with the first four members set, and the rest as zeros. */
struct batch_pool {
    unsigned workers;
    size_t most_spares;
    void (*destroy_attachment)(void *attachment);
    pthread_mutex_t lock; /* It guards the spares. */
    VEC(struct shared_batch *) spares;
    size_t extra_in_use;
};

/* Sets aside the room for a batch. With a `share` of 0 its limit is 0 too. */
struct batch_room batch_pool_reserve(struct batch_pool *pool, size_t share);

/* Gives back room for which no batch has been taken. */
void batch_pool_unreserve(struct batch_pool *pool, struct batch_room room);

/* Returns an empty batch with one holder, which takes over the room, or NULL. */
struct shared_batch *batch_pool_take(struct batch_pool *pool, struct batch_room room,
                                     unsigned worker);

/* Drops one reference to the batch, which may be NULL. */
void batch_pool_release(struct batch_pool *pool, struct shared_batch *batch);

/* Every batch must have been released. */
void batch_pool_deinit(struct batch_pool *pool);

#endif
