/* A batch pool recycles batches and sets their size limits. All zeros is an empty pool. */
#ifndef PTSCOPE_PIPELINE_BATCH_POOL_H
#define PTSCOPE_PIPELINE_BATCH_POOL_H

#include "pipeline/pipeline.h"

struct batch_pool {
    size_t most_spares;
    void (*destroy_attachment)(void *attachment);
    VEC(struct shared_batch *) spares;
    size_t extra_in_use;
};

/* Returns an empty batch with one holder, or NULL. With a `share` of 0 its limit is 0 too. */
struct shared_batch *batch_pool_take(struct batch_pool *pool, size_t share);

/* Drops one reference to the batch, which may be NULL. */
void batch_pool_release(struct batch_pool *pool, struct shared_batch *batch);

/* Every batch must have been released. */
void batch_pool_deinit(struct batch_pool *pool);

#endif
