#include "analysis/check/audit.h"

#include "analysis/pass/missing.h"
#include "machine/sideband.h"

static const struct gap nowhere = {.cpu = -1, .tid = -1};

static struct error *audit_file(struct audit *audit)
{
    const struct perf_file *file = audit->recording->file;
    for (size_t i = 0; i < file->damage_count; i++) {
        struct gap gap = nowhere;
        gap.offset = file->damage[i].offset;
        /* A damaged header can claim any size. */
        gap.bytes = file->damage[i].size + MIN(file->damage[i].missing, UINT64_MAX >> 16);
        audit->undecoded_bytes += gap.bytes;
        TRY(gaps_add(&audit->gaps, GAP_DAMAGED_FILE, NULL, &gap));
    }
    if (audit->recording->pt_event || !file->piece_count)
        return NULL;
    struct gap all = nowhere;
    all.offset = file->pieces[0].record->offset;
    for (size_t i = 0; i < file->piece_count; i++)
        all.bytes += file->pieces[i].fields.size;
    audit->undecoded_bytes += all.bytes;
    return gaps_add(&audit->gaps, GAP_FOREIGN_TRACE, NULL, &all);
}

static struct error *audit_missing(struct audit *audit, const struct selection *selection)
{
    struct missing_trace missing;
    struct error *error = missing_trace_init(audit->recording, &missing);
    vec_for_each (found, &missing.gaps) {
        const struct origin *origin = &found->origin;
        struct gap gap = {origin->time, .cpu = origin->cpu, .tid = origin->thread.tid};
        enum gap_cause cause = found->cause == MISSING_CUT_OFF ? GAP_CUT_OFF : GAP_OVERWRITTEN;
        if (!error && selection_holds(selection, origin))
            error = gaps_add(&audit->gaps, cause, NULL, &gap);
    }
    missing_trace_deinit(&missing);
    return error;
}

static bool is_of_interest(const struct perf_record *record)
{
    return record->type == PERF_RECORD_SAMPLE || record->type == PERF_RECORD_AUX ||
           record->type == PERF_RECORD_LOST || record->type == PERF_RECORD_LOST_SAMPLES;
}

static struct error *audit_record(struct audit *audit, const struct selection *selection,
                                  uint32_t epoch)
{
    const struct perf_file *file = audit->recording->file;
    const struct perf_record *record = audit->recording->records[epoch].record;
    struct gap gap = nowhere;
    gap.offset = record->offset;
    if (record->type == PERF_RECORD_AUXTRACE_ERROR)
        return gaps_add(&audit->gaps, GAP_RECORDED_ERROR, NULL, &gap);
    if (!is_of_interest(record))
        return NULL;
    struct perf_sample sample;
    TRY(perf_sample_parse(file, record, &sample));
    struct origin origin = origin_of_record(audit->recording, &sample, epoch);
    if (record->type == PERF_RECORD_SAMPLE ? !selection_holds(selection, &origin)
                                           : !selection_holds_loss(selection, &origin))
        return NULL;

    gap = (struct gap){sample.time, .offset = record->offset, .cpu = sample.cpu, .tid = sample.tid};
    struct cursor body = perf_record_body(record);
    switch (record->type) {
    case PERF_RECORD_AUX:
        if (record_reports_lost_trace(record))
            return gaps_add(&audit->gaps, GAP_LOST_AUX_DATA, NULL, &gap);
        return NULL;
    case PERF_RECORD_LOST:
        cursor_u64(&body); /* Skip the id. */
        audit->lost_records += cursor_u64(&body);
        return gaps_add(&audit->gaps, GAP_LOST_RECORDS, NULL, &gap);
    case PERF_RECORD_LOST_SAMPLES:
        audit->lost_samples += cursor_u64(&body);
        return gaps_add(&audit->gaps, GAP_LOST_SAMPLES, NULL, &gap);
    default:
        audit->samples[sample.event - file->events]++;
        return NULL;
    }
}

static enum ratio_source source_of(bool is_needed, bool is_recorded, bool is_configured,
                                   bool is_known)
{
    if (is_recorded)
        return RATIO_RECORDED;
    if (!is_needed)
        return RATIO_UNUSED;
    if (is_configured)
        return RATIO_CONFIGURED;
    return is_known ? RATIO_INFERRED : RATIO_UNKNOWN;
}

static struct error *audit_ratios(struct audit *audit, const struct decode_setup *setup,
                                  bool has_frequency)
{
    const struct pt_info *pt = &audit->recording->pt;
    const struct pt_settings *settings = &setup->options.settings;
    bool has_mtc = audit->recording->pt_event->attr.config & PT_CONFIG_MTC;
    audit->ratios = setup->rates.ratios;
    audit->tsc_ratio =
        source_of(setup->is_timed && has_mtc, pt->tsc_ratio_numerator && pt->tsc_ratio_denominator,
                  settings->tsc_ratio_denominator, audit->ratios.tsc_denominator);
    audit->nonturbo_ratio = source_of(setup->is_timed && has_frequency, pt->max_nonturbo_ratio,
                                      settings->max_nonturbo_ratio, true);
    if (MAX(audit->tsc_ratio, audit->nonturbo_ratio) < RATIO_INFERRED)
        return NULL;
    return gaps_add(&audit->gaps, GAP_MISSING_RATIOS, NULL, &nowhere);
}

static struct error *audit_trace(struct audit *audit, const struct pass_options *options,
                                 struct pass_totals *totals)
{
    struct decode_options wanted = {
        .wanted = STEP_BRANCH | STEP_INSTRUCTION | STEP_POWER | STEP_PTWRITE | STEP_ERROR,
        .reports_all_gaps = true,
        /* Stamps are quicker to make than marks, but only a mark can be selected by its time. */
        .wants_stamps = !options->selection->times.count,
        .times_in_stamps = true,
        .settings = options->settings,
    };
    struct decode_setup setup;
    bool has_frequency = false;
    /* The setup's notes are about the clock ratios, which the audit reports itself. */
    struct error *error = decode_setup_init(audit->recording, &wanted, NULL, &setup);
    audit->has_branches = recording_has_every_branch(audit->recording);
    audit->is_timed = setup.is_timed;
    if (!error)
        error = audit_streams(audit, &setup, options, totals, &has_frequency);
    if (!error)
        error = audit_ratios(audit, &setup, has_frequency);
    decode_setup_deinit(&setup);
    return error;
}

static struct error *visit(void *state, const struct recording *recording,
                           const struct pass_options *options, struct pass_totals *totals)
{
    struct audit *audit = state;
    audit->recording = recording;
    audit->samples = calloc(recording->file->event_count + 1, sizeof(*audit->samples));
    TRY_ALLOC(audit->samples);
    TRY(audit_file(audit));
    TRY(audit_missing(audit, options->selection));
    for (uint32_t epoch = 0; epoch < recording->record_count; epoch++)
        TRY(audit_record(audit, options->selection, epoch));
    if (recording->pt_event)
        TRY(audit_trace(audit, options, totals));
    gaps_sort(&audit->gaps);
    totals->gaps += audit->gaps.count;
    return NULL;
}

static void destroy(void *state)
{
    struct audit *audit = state;
    free(audit->samples);
    gaps_deinit(&audit->gaps);
}

const struct question_ops check_question_ops = {
    .size = sizeof(struct audit),
    .borrows_recording = true,
    .destroy = destroy,
    .visit = visit,
};
