#include "pipeline/batch_stock.h"

/* Of thousands of threads, few may be alive at once. Each borrows a part of what is left. */
enum {
    LOAN_BUDGET = 8 << 20,
    LOAN_PARTS = 16,
};

/* Not one whose last limit was much larger, since a stream that waits holds its batch for long. */
static struct shared_batch *take_spare(struct batch_stock *stock, size_t limit)
{
    for (size_t i = stock->spares.count; i--;) {
        struct shared_batch *batch = stock->spares.items[i];
        if (batch->limit <= 2 * limit) {
            stock->spares.items[i] = stock->spares.items[--stock->spares.count];
            return batch;
        }
    }
    return calloc(1, sizeof(struct shared_batch));
}

struct shared_batch *batch_stock_take(struct batch_stock *stock, size_t share)
{
    size_t limit = share ? MAX(share, (LOAN_BUDGET - stock->lent) / LOAN_PARTS) : 0;
    struct shared_batch *batch = take_spare(stock, limit);
    if (!batch)
        return NULL;
    batch_clear(&batch->batch);
    batch->holders = 1;
    batch->limit = limit;
    batch->loan = limit - share;
    stock->lent += batch->loan;
    return batch;
}

static void destroy(const struct batch_stock *stock, struct shared_batch *batch)
{
    if (batch->digest)
        stock->destroy_digest(batch->digest);
    batch_deinit(&batch->batch);
    free(batch);
}

void batch_stock_release(struct batch_stock *stock, struct shared_batch *batch)
{
    if (!batch || --batch->holders > 0)
        return;
    stock->lent -= batch->loan;
    if (stock->spares.count >= stock->most_spares || !vec_push(&stock->spares, batch))
        destroy(stock, batch);
}

void batch_stock_deinit(struct batch_stock *stock)
{
    vec_for_each (spare, &stock->spares)
        destroy(stock, *spare);
    vec_deinit(&stock->spares);
}
