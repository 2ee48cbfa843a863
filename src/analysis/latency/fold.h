/* One pass over a recording for `latency`, with a watcher on each worker. */
#ifndef PTSCOPE_ANALYSIS_LATENCY_FOLD_H
#define PTSCOPE_ANALYSIS_LATENCY_FOLD_H

#include "analysis/core/function.h"
#include "analysis/latency/watcher.h"
#include "analysis/pass/pass.h"

/* How finely a trace tells the time. Coarser kinds come later, and partials store the values. */
struct trace_clock {
    enum clock_kind {
        CLOCK_CYCLES,
        CLOCK_PERIODIC,
        CLOCK_SYNC_POINTS,
        CLOCK_NONE,
    } kind;
    uint64_t resolution; /* In nanoseconds, and 0 for the last two kinds. */
};

static inline struct trace_clock coarser_clock(struct trace_clock a, struct trace_clock b)
{
    return a.kind > b.kind || (a.kind == b.kind && a.resolution > b.resolution) ? a : b;
}

/* The caller sets the fields up to `totals`, and leaves the rest as zeros for the results. */
struct latency_fold {
    const struct latency_options *options;
    const struct switches *switches;
    struct part_table *parts;
    enum name_fit least_fit; /* Functions that fit the name this well are watched. */
    bool is_partial;         /* If not, a shard is treated like any range of time. */
    struct pass_totals totals;

    struct latency_sums sums;
    struct trace_clock clock; /* It is all zeros if there was no trace. */
    /* A shard also gives the calls that its segments leave open, and its journal. */
    struct fragment_store fragments;
    struct text journal;
};

MUST_USE struct error *latency_fold_run(struct latency_fold *fold,
                                        const struct recording *recording,
                                        const struct pass_options *options);

void latency_fold_deinit(struct latency_fold *fold);

#endif
