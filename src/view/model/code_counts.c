/*
 * Counts the runs of each instruction, and the cost of its calls. One call takes three passes over
 * its part of the trace: the first finds which of its thread's instructions it has, the second
 * counts just those, and the third adds up the calls inside it.
 */
#include <math.h>

#include "view/model/code.h"
#include "view/model/op_flow.h"

enum {
    MAX_SPANS = 1 << 18,
    PLACING_SHIFTS = 3, /* The first pass is so much finer than the call, to tell where it lies. */
};

struct counting_worker {
    _Alignas(64) const struct batch_view *view;
    bool shows_thread;
    uint64_t other_instructions; /* As in a stay. */
    struct op_flow flow;
    uint32_t first; /* These of the batch's instructions are yet to be counted. */
    uint32_t end;
};

struct call_counter {
    struct counts_fold *fold;
    struct span call;
    struct counting_worker *workers;
};

static struct error *take_batch(void *context, unsigned index, const struct batch_view *view)
{
    ((struct call_counter *)context)->workers[index] = (struct counting_worker){.view = view};
    return NULL;
}

static struct error *take_event(void *context, unsigned index, const struct call_event *event)
{
    struct call_counter *counter = context;
    struct counting_worker *worker = &counter->workers[index];
    worker->shows_thread =
        event->kind != CALL_HIDE && event->thread && event->thread->key == counter->call.lane->key;
    worker->other_instructions = event->stay.other_instructions;
    return NULL;
}

static struct error *flush(struct call_counter *counter, unsigned index)
{
    struct counting_worker *worker = &counter->workers[index];
    uint32_t first = worker->first;
    worker->first = worker->end;
    return first < worker->end
               ? counts_fold_range(counter->fold, index, worker->view, first, worker->end)
               : NULL;
}

/* Each range is sought from the start of its span, so those that touch are counted as one. */
static struct error *take_pairs(void *context, unsigned index, struct paired_ops *ops)
{
    struct call_counter *counter = context;
    struct counting_worker *worker = &counter->workers[index];
    const struct op_flow *flow = &worker->flow;
    uint64_t base = ops->base.instructions + worker->other_instructions;
    for (uint32_t i = ops->first; i < ops->end; i++) {
        if (!op_flow_after(&worker->flow, ops->list, &ops->list->ops.items[i]) ||
            !worker->shows_thread)
            continue;
        uint64_t first = MAX(base + flow->from->position, counter->call.begin.instructions);
        uint64_t end = MIN(base + flow->to->position, counter->call.end.instructions);
        if (first >= end)
            continue;
        if ((uint32_t)(first - base) + flow->skipped != worker->end) {
            TRY(flush(counter, index));
            worker->first = (uint32_t)(first - base) + flow->skipped;
        }
        worker->end = (uint32_t)(end - base) + flow->skipped;
    }
    return ops->end == ops->list->ops.count ? flush(counter, index) : NULL;
}

static struct error *choose_call(const struct overview *overview, const struct call_key *key,
                                 span_list *spans, struct span *call)
{
    spans_sort(spans);
    struct placing placing = {.time_per_instruction = overview->time_per_instruction};
    struct error *error =
        placing_learn(&placing, spans_of_lane(spans, key->lane), (struct point_run){0});
    double nearest = INFINITY;
    vec_for_each (span, spans) {
        if (error || span->function != key->function || span->begin.time != key->begin ||
            span->end.time != key->end ||
            span->end.instructions - span->begin.instructions != key->instructions)
            continue;
        double distance = fabs(placing_shift(&placing, span->begin) - key->shift);
        *call = distance < nearest ? *span : *call;
        nearest = fmin(distance, nearest);
    }
    placing_deinit(&placing);
    return error || call->lane ? error : error_numbered(EINVAL, "that call was not found again");
}

static struct error *run_counter(const struct overview *overview, const struct sketch_job *job,
                                 uint64_t lines, struct call_counter *counter, call_sites *sites)
{
    size_t size = job->options.pipeline.workers * sizeof(*counter->workers);
    counter->workers = aligned_alloc(_Alignof(struct counting_worker), size);
    TRY_ALLOC(counter->workers);
    memset(counter->workers, 0, size);

    struct narrowing narrowing;
    narrowing_init(overview, job->options.interruption, &narrowing);
    struct visitor visitor = {counter, take_batch, take_event, .pairs = take_pairs};
    struct error *error =
        narrowing_to_extent(&narrowing, overview, &job->extent, lines)
            ?: pass_run(job->recording, &narrowing.options, &visitor, &(struct pass_totals){0})
 ?: call_sites_collect(job->recording, &narrowing.options, &counter->call, NULL, sites);
    narrowing_deinit(&narrowing);
    free(counter->workers);
    return error;
}

static struct error *count_call(const struct overview *overview, const struct call_key *key,
                                struct interruption interruption, struct counts_fold *fold,
                                call_sites *sites)
{
    bool *lanes = calloc(overview->lanes.all.count, sizeof(*lanes));
    TRY_ALLOC(lanes);
    lanes[key->lane->index] = true;
    struct sketch_job job = overview->job;
    job.options.interruption = interruption;
    job.extent = (struct extent){key->begin, key->end, lanes};

    int shift = shift_within((double)MAX(key->instructions, key->end - key->begin));
    struct sketch sketch = {.max_spans = MAX_SPANS,
                            .span_shift = MAX(shift - PLACING_SHIFTS, 0),
                            .point_shift = MAX_SHIFT};
    struct call_counter counter = {.fold = fold};
    uint64_t lines;
    struct error *error = decode_extent(overview, job, &sketch, &lines)
                              ?: choose_call(overview, key, &sketch.spans, &counter.call)
                              ?: run_counter(overview, &job, lines, &counter, sites);
    sketch_deinit(&sketch);
    free(lanes);
    return error;
}

static struct error *count_all(const struct overview *overview, struct interruption interruption,
                               struct counts_fold *fold, call_sites *sites)
{
    struct pass_options options = overview_options(overview, interruption);
    return call_sites_collect(overview->job.recording, &options, NULL, fold, sites);
}

static struct error *find_scopes(struct function_table *functions, struct code_counts *counts)
{
    vec_for_each (row, &counts->counts.instructions) {
        const struct function *scope = NULL;
        if (row->inlined) {
            TRY_ALLOC(function_table_find_scope(functions, row->function->module->dso, row->offset,
                                                &scope, &(uint64_t){0}));
        }
        TRY_ALLOC(vec_push(&counts->scopes, scope));
    }
    return NULL;
}

struct error *code_counts_init(const struct overview *overview, const struct call_key *call,
                               struct interruption interruption, struct code_counts *counts)
{
    const struct pass_options *options = &overview->job.options;
    *counts = (struct code_counts){0};
    struct counts_fold *fold;
    TRY(counts_fold_create(&(struct counts_options){.time = true}, options->pipeline.workers,
                           options->functions, &fold));
    struct error *error = call ? count_call(overview, call, interruption, fold, &counts->sites)
                               : count_all(overview, interruption, fold, &counts->sites);
    if (!error)
        error = counts_fold_finish(fold, &counts->counts);
    counts_fold_destroy(fold);
    return error ?: find_scopes(options->functions, counts);
}

void code_counts_deinit(struct code_counts *counts)
{
    counts_deinit(&counts->counts);
    vec_deinit(&counts->scopes);
    vec_deinit(&counts->sites);
}
