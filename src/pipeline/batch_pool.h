/*
 * The batches that the feeds fill: shared by count, used again, and limited in size. All zeros is
 * an empty stock. Only the pool's owner may call these.
 */
#ifndef PTSCOPE_PIPELINE_BATCH_POOL_H
#define PTSCOPE_PIPELINE_BATCH_POOL_H

#include "decode/batch.h"

struct shared_batch {
    struct batch batch;
    unsigned holders;
    size_t limit; /* a decoder pauses once it has written this much */
    size_t extra; /* the part of that which is beyond its stream's share */
    void *digest; /* NULL at first, and kept when the batch is used again */
};

struct batch_pool {
    size_t most_spares;
    void (*destroy_digest)(void *digest);
    VEC(struct shared_batch *) spares;
    size_t extra_in_use;
};

/* An empty one, with one holder. A `share` of 0 gets no loan. NULL if memory ran out. */
struct shared_batch *batch_pool_take(struct batch_pool *pool, size_t share);

/* Takes a holder off it. Accepts NULL. */
void batch_pool_release(struct batch_pool *pool, struct shared_batch *batch);

/* Every batch must have been released. */
void batch_pool_deinit(struct batch_pool *pool);

#endif
