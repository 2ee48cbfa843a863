#include "analysis/latency/latency.h"

#include "perfdata/software.h"

struct worker {
    _Alignas(64) struct watcher watcher;
    struct trace_clock clock;
    uint64_t trigger;
};

static struct trace_clock clock_of(const struct decode_setup *setup)
{
    const struct recording *recording = setup->recording;
    uint64_t config = recording->pt_event->attr.config;
    struct timing_ratios ratios = setup->rates.ratios;
    if (!setup->is_timed)
        return (struct trace_clock){CLOCK_NONE, 0};
    if (!setup->expects_cyc && !(config & recording->pt.mtc_bit && ratios.tsc_denominator))
        return (struct trace_clock){CLOCK_SYNC_POINTS, 0};

    uint64_t ticks =
        setup->expects_cyc
            ? (1ULL << pt_config_field(config, PT_CONFIG_CYC_THRESHOLD)) / 2
            : ((uint64_t)ratios.tsc_numerator << setup->rates.mtc_period) / ratios.tsc_denominator;
    uint64_t time = ticks_to_time(&setup->conversion, ticks) - setup->conversion.zero;
    return (struct trace_clock){setup->expects_cyc ? CLOCK_CYCLES : CLOCK_PERIODIC, MAX(time, 1U)};
}

/* Notes the lengths of the calls that have set off snapshots. */
static void note_triggers(struct worker *worker, const struct batch_view *view)
{
    const struct time_conversion *conversion = &view->setup->conversion;
    vec_for_each (mark, &view->batch->marks) {
        const struct step *step = mark->step;
        if (step && step->kinds & STEP_MAINTENANCE &&
            software_mark_type(step->maintenance) == SOFTWARE_MARK_TRIGGER &&
            mark_is_selected(view, mark)) {
            uint64_t ticks = software_mark_value(step->maintenance);
            worker->trigger = shorter_trigger(worker->trigger,
                                              ticks_to_time(conversion, ticks) - conversion->zero);
        }
    }
}

static struct error *visit_batch(void *workers, unsigned index, const struct batch_view *view)
{
    struct worker *worker = (struct worker *)workers + index;
    worker->clock = clock_of(view->setup);
    watcher_begin_batch(&worker->watcher, view);
    if (view->setup->options.wanted & STEP_MAINTENANCE)
        note_triggers(worker, view);
    return NULL;
}

static struct error *visit_event(void *workers, unsigned index, const struct call_event *event)
{
    return watcher_take(&((struct worker *)workers)[index].watcher, event);
}

static struct error *visit_pairs(void *workers, unsigned index, struct paired_ops *ops)
{
    return watcher_take_calls(&((struct worker *)workers)[index].watcher, ops);
}

static bool is_wanted(const void *context, const struct function *function)
{
    const struct latency_fold *fold = context;
    return function_fit(function, fold->options->name) >= fold->least_fit;
}

struct error *latency_fold_run(struct latency_fold *fold, const struct recording *recording,
                               const struct pass_options *options)
{
    TRY(pass_expect_branches(recording));
    unsigned count = options->pipeline.workers;
    struct worker *workers = aligned_alloc(_Alignof(struct worker), count * sizeof(*workers));
    TRY_ALLOC(workers);
    fragment_store_init(&fold->fragments);
    struct watch_context context = {fold->options,    fold->switches,
                                    fold->parts,      options->functions,
                                    &fold->fragments, fold->is_partial && options->shard.count > 1};
    for (unsigned i = 0; i < count; i++) {
        watcher_init(&context, &workers[i].watcher);
        workers[i].clock = fold->clock;
        workers[i].trigger = 0;
    }

    bool may_have_triggers = fold->options->compares && recording->pt.snapshot &&
                             recording_is_from_tracer(recording->file);
    struct visitor visitor = {workers,
                              visit_batch,
                              visit_event,
                              may_have_triggers ? STEP_MAINTENANCE : 0,
                              .ignores_lead_in = true,
                              .pairs = visit_pairs,
                              .watches = true,
                              .journal = context.sees_segments ? &fold->journal : NULL};
    function_table_follow_inlined(options->functions, fold->options->times_inlined);
    function_table_watch(options->functions, is_wanted, fold);
    struct error *error = pass_run(recording, options, &visitor, &fold->totals);
    function_table_watch(options->functions, NULL, NULL);
    for (unsigned i = 0; i < count; i++) {
        if (!error)
            error = watcher_finish(&workers[i].watcher, &fold->sums);
        fold->clock = coarser_clock(fold->clock, workers[i].clock);
        fold->trigger = shorter_trigger(fold->trigger, workers[i].trigger);
        watcher_deinit(&workers[i].watcher);
    }
    free(workers);
    return error ? error : part_table_find_sources(fold->parts);
}

void latency_fold_deinit(struct latency_fold *fold)
{
    sums_deinit(&fold->sums);
    fragment_store_deinit(&fold->fragments);
    text_deinit(&fold->journal);
}
