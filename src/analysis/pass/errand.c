#include "analysis/pass/errand.h"

#include "analysis/core/code_range.h"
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
    errand->view = errands->view;
    errand->view.batch = &batch->batch;
    errand->view.stream = &errands->view.setup->recording->streams[stream];
    return scan_batch(&errand->view, errands->visitor->steps, &errands->sites[worker],
                      &errand->list);
}

static void destroy_errand(void *digest)
{
    struct errand *errand = digest;
    op_list_deinit(&errand->list);
    stack_log_deinit(&errand->log);
    free(errand);
}

struct error *errands_init(struct errands *errands, unsigned workers,
                           struct function_table *functions)
{
    errands->sites = calloc(workers, sizeof(*errands->sites));
    errands->sent = calloc(workers, sizeof(struct errand *));
    errands->lead_ins =
        calloc(errands->view.setup->recording->stream_count + 1, sizeof(*errands->lead_ins));
    if (!errands->sites || !errands->sent || !errands->lead_ins)
        return error_no_memory();
    for (; errands->workers < workers; errands->workers++)
        errands->sites[errands->workers].functions = functions;
    batch_source_set_digester(errands->source, (struct digester){errands, scan, destroy_errand});
    return NULL;
}

static struct error *retire_oldest(struct errands *errands, bool waits)
{
    struct errand *errand = errands->sent[errands->finished_count++ % ring_size(errands)];
    (waits ? pool_wait : pool_cancel)(errands->pool, &errand->task);
    struct error *error = errand->error;
    errand->error = NULL;
    batch_source_release(errands->source, errand->batch);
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
    if (visitor->batch)
        errand->error = visitor->batch(visitor->context, worker, &errand->view);
    if (visitor->event && !errand->error) {
        errand->error =
            deliver(&errand->delivery, worker, &errand->log, (uint32_t)errand->list.ops.count);
    }
}

struct error *errands_next(struct errands *errands, size_t stream, struct errand **errand)
{
    struct shared_batch *batch;
    *errand = NULL;
    TRY(batch_source_next(errands->source, stream, &batch));
    if (!batch)
        return NULL;

    struct errand *next = *errand = batch->digest;
    const struct visitor *visitor = errands->visitor;
    next->task.run = run_errand;
    next->delivery = (struct delivery){visitor, &next->list, .event.view = &next->view};
    stack_log_clear(&next->log, ++errands->last_serial);
    if (visitor->batch) {
        next->view.lead_in = errands->lead_ins[stream];
        errands->lead_ins[stream] = lead_in_after(&next->view);
    }
    return visitor->in_order && visitor->batch ? visitor->batch(visitor->context, 0, &next->view)
                                               : NULL;
}

struct error *errands_send(struct errands *errands, struct errand *errand)
{
    if (errands->visitor->in_order) {
        batch_source_release(errands->source, errand->batch);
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
