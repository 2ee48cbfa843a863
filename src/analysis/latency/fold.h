/*
 * The visitor that times the calls of the watched functions.
 *
 * A worker follows a stack only above its lowest such call. A call that it sees whole goes straight
 * into its sums; of any other it leaves a fragment, and the worker that leaves the last one adds
 * it.
 */
#ifndef PTSCOPE_ANALYSIS_LATENCY_FOLD_H
#define PTSCOPE_ANALYSIS_LATENCY_FOLD_H

#include "analysis/latency/parts.h"
#include "analysis/latency/sums.h"
#include "analysis/survey.h"

/* How finely a trace tells the time. Coarser kinds come later. */
struct trace_clock {
    enum clock_kind {
        CLOCK_CYCLES,
        CLOCK_PERIODIC,
        CLOCK_SYNC_POINTS,
        CLOCK_NONE,
    } kind;
    uint64_t resolution; /* in nanoseconds; 0 for the last two kinds */
};

struct fold_setting {
    const struct latency_options *options;
    const struct switches *switches;
    struct part_table *parts;
};

/* Surveys a recording, and adds the calls to `sums`. Sets `clock` if there was any trace. */
MUST_USE struct error *latency_fold(const struct recording *recording,
                                    const struct survey_options *options,
                                    const struct fold_setting *setting, struct latency_sums *sums,
                                    struct trace_clock *clock, struct survey_totals *totals);

#endif
