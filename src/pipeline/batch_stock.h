/*
 * The batches that the feeds fill: shared by count, used again, and limited in size. All zeros is
 * an empty stock. Only the pool's owner may call these.
 */
#ifndef PTSCOPE_PIPELINE_BATCH_STOCK_H
#define PTSCOPE_PIPELINE_BATCH_STOCK_H

#include "decode/batch.h"

struct shared_batch {
    struct batch batch;
    unsigned holders;
    size_t limit; /* a decoder pauses once it has written this much */
    size_t loan;  /* the part of that which is beyond its stream's share */
    void *digest; /* NULL at first, and kept when the batch is used again */
};

struct batch_stock {
    size_t most_spares;
    void (*destroy_digest)(void *digest);
    VEC(struct shared_batch *) spares;
    size_t lent;
};

/* An empty one, with one holder. A `share` of 0 gets no loan. NULL if memory ran out. */
struct shared_batch *batch_stock_take(struct batch_stock *stock, size_t share);

/* Takes a holder off it. Accepts NULL. */
void batch_stock_release(struct batch_stock *stock, struct shared_batch *batch);

/* Every batch must have been released. */
void batch_stock_deinit(struct batch_stock *stock);

#endif
