#include "pipeline/batch_pool.h"

#include <assert.h>

/* With thousands of streams each one's share is tiny, though few may be active at once. So a batch
 * may exceed its share by a fraction of what is left of this budget. */
enum {
    EXTRA_BUDGET = 8 << 20,
    EXTRA_PARTS = 16,
};

struct batch_room batch_pool_reserve(struct batch_pool *pool, size_t share)
{
    size_t limit = share ? MAX(share, (EXTRA_BUDGET - pool->extra_in_use) / EXTRA_PARTS) : 0;
    pool->extra_in_use += limit - share;
    return (struct batch_room){limit, limit - share};
}

void batch_pool_unreserve(struct batch_pool *pool, struct batch_room room)
{
    pool->extra_in_use -= room.extra;
}

/*
 * Reuses a batch, but none that is much too large, since a waiting stream holds it for long. It
 * takes another worker's only if there are more than half as many spares as workers.
 */
static struct shared_batch *take_spare(struct batch_pool *pool, size_t limit, unsigned worker)
{
    struct shared_batch **best = NULL;
    vec_for_each (spare, &pool->spares) {
        bool is_free = !best && pool->spares.count > pool->workers / 2;
        if ((*spare)->room.limit <= 2 * limit && ((*spare)->home == worker || is_free))
            best = spare;
    }
    if (!best)
        return NULL;
    struct shared_batch *batch = *best;
    memmove(best, best + 1, (size_t)(vec_last(&pool->spares) - best) * sizeof(void *));
    pool->spares.count--;
    return batch;
}

struct shared_batch *batch_pool_take(struct batch_pool *pool, struct batch_room room,
                                     unsigned worker)
{
    pthread_mutex_lock(&pool->lock);
    struct shared_batch *batch = take_spare(pool, room.limit, worker);
    pthread_mutex_unlock(&pool->lock);
    if (!batch && !(batch = calloc(1, sizeof(*batch))))
        return NULL;
    batch_clear(&batch->batch);
    batch->holders = 1;
    batch->home = worker;
    batch->room = room;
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
    batch_pool_unreserve(pool, batch->room);
    pthread_mutex_lock(&pool->lock);
    bool is_kept = pool->spares.count < pool->most_spares && vec_push(&pool->spares, batch);
    pthread_mutex_unlock(&pool->lock);
    if (!is_kept)
        destroy(pool, batch);
}

void batch_pool_deinit(struct batch_pool *pool)
{
    assert(pool->extra_in_use == 0);
    vec_for_each (spare, &pool->spares)
        destroy(pool, *spare);
    vec_deinit(&pool->spares);
    pthread_mutex_destroy(&pool->lock);
}
