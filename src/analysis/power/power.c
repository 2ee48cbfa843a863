#include "analysis/power/power.h"

#include "analysis/counts/counts.h"
#include "analysis/pass/missing.h"
#include "base/order.h"
#include "machine/sideband.h"

enum {
    LOW_PERCENT_OF_PEAK = 80
};

struct low_fold {
    struct counts_fold *counts;
    uint8_t highest_ratio;
};

/* Chooses what counts as low: below the base frequency or, if that never occurs, below the peak. */
static uint32_t choose_threshold(const struct power *power)
{
    uint64_t peak = 0;
    vec_for_each (residency, &power->residencies) {
        vec_for_each (frequency, &residency->frequencies) {
            if (frequency->ratio && frequency->megahertz < power->base_megahertz)
                return power->base_megahertz;
            peak = MAX(peak, frequency->megahertz);
        }
    }
    return MAX(power->base_megahertz, (uint32_t)(peak * LOW_PERCENT_OF_PEAK / 100));
}

/* Adds up the time at low frequencies. Returns the highest ratio that is low, or 0. */
static uint8_t sum_low_time(struct power *power)
{
    uint8_t highest = 0;
    vec_for_each (residency, &power->residencies) {
        vec_for_each (frequency, &residency->frequencies) {
            if (frequency->ratio && frequency->megahertz < power->low_below) {
                power->low_time += frequency->time - frequency->asleep;
                highest = MAX(highest, frequency->ratio);
            }
        }
    }
    return highest;
}

static struct error *fold_low_batch(void *context, unsigned worker, const struct batch_view *view)
{
    const struct low_fold *fold = context;
    struct batch_view low = *view;
    low.highest_ratio = fold->highest_ratio;
    /* A ratio of 0 would select everything. If nothing is low, the pass only finds the totals. */
    return fold->highest_ratio ? counts_fold_batch(fold->counts, worker, &low) : NULL;
}

static int compare_low_functions(const void *first, const void *second)
{
    const struct low_function *a = first, *b = second;
    return COMPARE(b->instructions, a->instructions) ?: function_compare(a->function, b->function);
}

static struct error *sum_by_function(struct power *power, const struct counts *counts,
                                     size_t function_count)
{
    struct low_function *sums = calloc(function_count + 1, sizeof(*sums));
    if (!sums || !vec_reserve(&power->low_functions, function_count)) {
        free(sums);
        return error_no_memory();
    }
    vec_for_each (row, &counts->instructions) {
        struct low_function *sum = &sums[row->function->index];
        *sum = (struct low_function){row->function, sum->instructions + row->count,
                                     sum->time + row->busy};
        power->low_instructions += row->count;
    }
    for (size_t i = 0; i < function_count; i++) {
        if (sums[i].instructions)
            power->low_functions.items[power->low_functions.count++] = sums[i];
    }
    free(sums);
    vec_sort(&power->low_functions, compare_low_functions);
    return NULL;
}

static struct error *find_low_functions(struct power *power, const struct recording *recording,
                                        const struct pass_options *options, uint8_t highest_ratio,
                                        struct pass_totals *totals)
{
    struct low_fold fold = {.highest_ratio = highest_ratio};
    TRY(counts_fold_create(&(struct counts_options){.time = true}, options->pipeline.workers,
                           options->functions, &fold.counts));
    struct counts counts = {0};
    struct visitor visitor = {&fold, .batch = fold_low_batch};
    struct error *error = pass_run(recording, options, &visitor, totals);
    if (!error)
        error = counts_fold_finish(fold.counts, &counts);
    if (!error)
        error = sum_by_function(power, &counts, function_table_count(options->functions));
    counts_deinit(&counts);
    counts_fold_destroy(fold.counts);
    return error;
}

/* Adds the gaps that no decoder sees. The second pass does that itself, if there is one. */
static struct error *count_losses(const struct recording *recording,
                                  const struct selection *selection, struct pass_totals *totals)
{
    for (uint32_t epoch = 0; epoch < recording->record_count; epoch++) {
        const struct perf_record *record = recording->records[epoch].record;
        struct perf_sample sample;
        if (!record_reports_lost_trace(record))
            continue;
        TRY(perf_sample_parse(recording->file, record, &sample));
        struct origin origin = origin_of_record(recording, &sample, epoch);
        totals->gaps += selection_holds_loss(selection, &origin);
    }
    struct missing_trace missing;
    struct error *error = missing_trace_init(recording, &missing)
                              ?: missing_trace_count_gaps(&missing, selection, &totals->gaps);
    missing_trace_deinit(&missing);
    return error;
}

static struct error *measure(struct power *power, const struct decode_setup *setup,
                             const struct pass_options *options, struct pass_totals *totals)
{
    const struct recording *recording = setup->recording;
    power->is_timed = setup->is_timed;
    power->has_branches = recording_has_every_branch(recording);
    power->has_power_events = recording->pt_event->attr.config & PT_CONFIG_POWER_EVENTS;
    power->base_megahertz =
        ratio_megahertz(setup, (uint8_t)MIN(setup->rates.ratios.max_nonturbo, UINT8_MAX));
    TRY(power_find_residencies(power, setup, options, totals));
    power->low_below = power->low_below ? power->low_below : choose_threshold(power);
    uint8_t highest_ratio = sum_low_time(power);
    if (!power->has_branches)
        return count_losses(recording, options->selection, totals);

    /* The second pass counts the same gaps, and need not infer the ratios again. */
    struct pass_options again = *options;
    timing_ratios_keep(&setup->rates.ratios, &again.settings);
    totals->gaps = 0;
    return find_low_functions(power, recording, &again, highest_ratio, totals);
}

static struct error *visit(void *state, const struct recording *recording,
                           const struct pass_options *options, struct pass_totals *totals)
{
    struct power *power = state;
    TRY(pass_expect_trace(recording));
    struct decode_options wanted = {
        .wanted = STEP_POWER | STEP_ERROR, .reports_all_gaps = true, .settings = options->settings};
    struct decode_setup setup;
    struct error *error = decode_setup_init(recording, &wanted, options->notes, &setup);
    if (!error)
        error = measure(power, &setup, options, totals);
    decode_setup_deinit(&setup);
    return error;
}

static void destroy(void *state)
{
    struct power *power = state;
    vec_for_each (residency, &power->residencies)
        vec_deinit(&residency->frequencies);
    vec_deinit(&power->residencies);
    vec_deinit(&power->low_functions);
}

const struct question_ops power_question_ops = {
    .size = sizeof(struct power),
    .borrows_recording = true,
    .destroy = destroy,
    .visit = visit,
};
