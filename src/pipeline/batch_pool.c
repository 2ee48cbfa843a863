#include "pipeline/batch_pool.h"

#include <assert.h>

/* With thousands of streams each one's share is tiny, though few may be active at once. So a batch
 * may exceed its share by a fraction of what is left of this budget. */
enum {
    EXTRA_BUDGET = 8 << 20,
    EXTRA_PARTS = 16,
};

/* Reuses a batch, but none that is much too large, since a waiting stream holds it for long. */
static struct shared_batch *take_spare(struct batch_pool *pool, size_t limit)
{
    for (size_t i = pool->spares.count; i--;) {
        struct shared_batch *batch = pool->spares.items[i];
        if (batch->limit <= 2 * limit) {
            pool->spares.items[i] = pool->spares.items[--pool->spares.count];
            return batch;
        }
    }
    return calloc(1, sizeof(struct shared_batch));
}

struct shared_batch *batch_pool_take(struct batch_pool *pool, size_t share)
{
    size_t limit = share ? MAX(share, (EXTRA_BUDGET - pool->extra_in_use) / EXTRA_PARTS) : 0;
    struct shared_batch *batch = take_spare(pool, limit);
    if (!batch)
        return NULL;
    batch->holders = 1;
    batch->limit = limit;
    batch->extra = limit - share;
    pool->extra_in_use += batch->extra;
    return batch;
}

static void destroy(const struct batch_pool *pool, struct shared_batch *batch)
{
    if (batch->attachment)
        pool->destroy_attachment(batch->attachment);
    batch_deinit(&batch->batch);
    free(batch);
}

void batch_pool_release(struct batch_pool *pool, struct shared_batch *batch)
{
    assert(!batch || batch->holders > 0);
    if (!batch || --batch->holders > 0)
        return;
    pool->extra_in_use -= batch->extra;
    if (pool->spares.count >= pool->most_spares || !vec_push(&pool->spares, batch))
        destroy(pool, batch);
}

void batch_pool_deinit(struct batch_pool *pool)
{
    assert(pool->extra_in_use == 0);
    vec_for_each (spare, &pool->spares)
        destroy(pool, *spare);
    vec_deinit(&pool->spares);
}
