/*
 * The batches that the feeds fill: shared by count, used again, and limited in size. All zeros is
 * an empty stock. Only the pool's owner may call these.
 */
#ifndef PTSCOPE_PIPELINE_BATCH_POOL_H
#define PTSCOPE_PIPELINE_BATCH_POOL_H

#include "pipeline/pipeline.h"

struct batch_pool {
    size_t most_spares;
    void (*destroy_attachment)(void *attachment);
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
