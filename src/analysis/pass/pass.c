#include "analysis/pass/pass.h"

#include <errno.h>

#include "perfdata/software.h"

void pass_totals_add(struct pass_totals *totals, const struct pass_totals *more)
{
    totals->instructions += more->instructions;
    totals->gaps += more->gaps;
    if (more->first_time && (!totals->first_time || more->first_time < totals->first_time))
        totals->first_time = more->first_time;
    totals->last_time = MAX(totals->last_time, more->last_time);
    totals->paused += more->paused;
    totals->is_from_tracer |= more->is_from_tracer;
    totals->time_is_modelled |= more->time_is_modelled;
    totals->counts.guesses += more->counts.guesses;
    totals->counts.redone += more->counts.redone;
}

void pass_totals_finish(struct pass_totals *totals, const struct recording *recording,
                        const struct batch_source *source)
{
    pass_totals_add(totals, &(struct pass_totals){
                                .time_is_modelled = recording_time_is_modelled(recording->file),
                                .is_from_tracer = recording_is_from_tracer(recording->file),
                                .counts = batch_source_counts(source)});
}

struct error *pass_expect_trace(const struct recording *recording)
{
    if (!recording->pt_event) {
        return error_create("the recording has no Intel PT trace: make one with `ptscope record`, "
                            "or see its samples with `ptscope report`");
    }
    return NULL;
}

bool recording_has_every_branch(const struct recording *recording)
{
    uint64_t config = recording->pt_event->attr.config;
    return pt_config_has_branches(config) && !(config & PT_CONFIG_NO_TNT);
}

struct error *pass_expect_branches(const struct recording *recording)
{
    TRY(pass_expect_trace(recording));
    if (!recording_has_every_branch(recording))
        return error_create(
            "the trace does not hold every branch: record without branch=0 or notnt");
    return NULL;
}

struct error *interruption_check(struct interruption interruption)
{
    bool has_come = interruption.has_come && interruption.has_come(interruption.context);
    return has_come ? error_from_errno(EINTR, "decoding stopped") : NULL;
}
