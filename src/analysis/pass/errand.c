#include "analysis/pass/errand.h"

#include "analysis/core/stretch.h"
#include "analysis/stacks/scan.h"

static size_t ring_size(const struct errands *errands)
{
    return errands->workers;
}

static struct error *scan(void *context, unsigned worker, size_t stream, struct shared_batch *batch)
{
    struct errands *errands = context;
    if (!batch->digest)
        batch->digest = calloc(1, sizeof(struct errand));
    struct errand *errand = batch->digest;
    if (!errand)
        return error_no_memory();
    errand->batch = batch;
    errand->piece = errands->piece;
    errand->piece.batch = &batch->batch;
    errand->piece.stream = &errands->piece.setup->recording->streams[stream];
    return scan_piece(&errand->piece, errands->visitor->steps, &errands->sites[worker],
                      &errand->list);
}

static void destroy_errand(void *digest)
{
    struct errand *errand = digest;
    move_list_deinit(&errand->list);
    ledger_deinit(&errand->ledger);
    free(errand);
}

struct error *errands_init(struct errands *errands, unsigned workers,
                           struct function_table *functions)
{
    errands->sites = calloc(workers, sizeof(*errands->sites));
    errands->sent = calloc(workers, sizeof(struct errand *));
    errands->lead_ins =
        calloc(errands->piece.setup->recording->stream_count + 1, sizeof(*errands->lead_ins));
    if (!errands->sites || !errands->sent || !errands->lead_ins)
        return error_no_memory();
    for (; errands->workers < workers; errands->workers++)
        errands->sites[errands->workers].functions = functions;
    feeds_set_digester(errands->feeds, (struct digester){errands, scan, destroy_errand});
    return NULL;
}

static struct error *retire_oldest(struct errands *errands, bool waits)
{
    struct errand *errand = errands->sent[errands->finished_count++ % ring_size(errands)];
    (waits ? pool_wait : pool_cancel)(errands->pool, &errand->task);
    struct error *error = errand->error;
    errand->error = NULL;
    feeds_release(errands->feeds, errand->batch);
    return error;
}

void errands_cancel(struct errands *errands)
{
    while (errands->finished_count < errands->sent_count)
        error_destroy(retire_oldest(errands, false));
}

void errands_deinit(struct errands *errands)
{
    for (unsigned i = 0; i < errands->workers; i++)
        site_table_deinit(&errands->sites[i]);
    free(errands->sites);
    free(errands->sent);
    free(errands->lead_ins);
}

static void run_errand(struct task *task, unsigned worker)
{
    struct errand *errand = (struct errand *)task;
    const struct visitor *visitor = errand->delivery.visitor;
    if (visitor->piece)
        errand->error = visitor->piece(visitor->context, worker, &errand->piece);
    if (visitor->event && !errand->error) {
        errand->error =
            deliver(&errand->delivery, worker, &errand->ledger, (uint32_t)errand->list.moves.count);
    }
}

struct error *errands_next(struct errands *errands, size_t stream, struct errand **errand)
{
    struct shared_batch *batch;
    *errand = NULL;
    TRY(feeds_next(errands->feeds, stream, &batch));
    if (!batch)
        return NULL;

    struct errand *next = *errand = batch->digest;
    const struct visitor *visitor = errands->visitor;
    next->task.run = run_errand;
    next->delivery = (struct delivery){visitor, &next->list, .event.piece = &next->piece};
    ledger_clear(&next->ledger, ++errands->last_serial);
    if (visitor->piece) {
        next->piece.lead_in = errands->lead_ins[stream];
        errands->lead_ins[stream] = lead_in_after(&next->piece);
    }
    return visitor->in_order && visitor->piece ? visitor->piece(visitor->context, 0, &next->piece)
                                               : NULL;
}

struct error *errands_send(struct errands *errands, struct errand *errand)
{
    if (errands->visitor->in_order) {
        feeds_release(errands->feeds, errand->batch);
        return NULL;
    }
    errands->sent[errands->sent_count++ % ring_size(errands)] = errand;
    pool_submit(errands->pool, &errand->task);
    bool is_full = errands->sent_count - errands->finished_count == ring_size(errands);
    return is_full ? retire_oldest(errands, true) : NULL;
}

struct error *errands_finish(struct errands *errands)
{
    while (errands->finished_count < errands->sent_count)
        TRY(retire_oldest(errands, true));
    return NULL;
}
