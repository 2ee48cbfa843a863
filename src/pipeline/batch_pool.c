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

static struct shared_batch *remove_spare(struct batch_pool *pool, struct shared_batch **spare)
{
    struct shared_batch *batch = *spare;
    memmove(spare, spare + 1, (size_t)(vec_last(&pool->spares) - spare) * sizeof(void *));
    pool->spares.count--;
    return batch;
}

/*
 * Reuses a batch, but none that is much too large, since a waiting stream holds it for long. One
 * that must grow is worse than another worker's, which it takes only if there are more than half as
 * many spares as workers.
 */
static struct shared_batch *take_spare(struct batch_pool *pool, size_t limit, unsigned worker)
{
    struct shared_batch **best = NULL;
    int best_rank = 0;
    vec_for_each (spare, &pool->spares) {
        size_t own_limit = (*spare)->room.limit;
        bool is_own = (*spare)->home == worker;
        if (own_limit > 2 * limit || !(is_own || pool->spares.count > pool->workers / 2))
            continue;
        /* The newest of its own is in its cache, and the oldest of another's is least missed. */
        int rank = 1 + 2 * (own_limit >= limit / 2) + is_own;
        if (rank + is_own > best_rank) {
            best = spare;
            best_rank = rank;
        }
    }
    return best ? remove_spare(pool, best) : NULL;
}

/* Keeps a batch. Returns the one that there is no room for, which is the cheapest to make again. */
static struct shared_batch *add_spare(struct batch_pool *pool, struct shared_batch *batch)
{
    if (!vec_push(&pool->spares, batch))
        return batch;
    if (pool->spares.count <= pool->most_spares)
        return NULL;
    struct shared_batch **smallest = vec_last(&pool->spares);
    vec_for_each (spare, &pool->spares) {
        if ((*spare)->room.limit < (*smallest)->room.limit / 2)
            smallest = spare;
    }
    return remove_spare(pool, smallest);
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
    struct shared_batch *surplus = add_spare(pool, batch);
    pthread_mutex_unlock(&pool->lock);
    if (surplus)
        destroy(pool, surplus);
}

void batch_pool_deinit(struct batch_pool *pool)
{
    assert(pool->extra_in_use == 0);
    vec_for_each (spare, &pool->spares)
        destroy(pool, *spare);
    vec_deinit(&pool->spares);
    pthread_mutex_destroy(&pool->lock);
}
