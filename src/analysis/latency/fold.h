/* One pass of a recording, by a watcher on each worker. */
#ifndef PTSCOPE_ANALYSIS_LATENCY_FOLD_H
#define PTSCOPE_ANALYSIS_LATENCY_FOLD_H

#include "analysis/core/function.h"
#include "analysis/latency/watcher.h"
#include "analysis/pass/pass.h"

/* How finely a trace tells the time. Coarser kinds come later; partial results hold them. */
struct trace_clock {
    enum clock_kind {
        CLOCK_CYCLES,
        CLOCK_PERIODIC,
        CLOCK_SYNC_POINTS,
        CLOCK_NONE,
    } kind;
    uint64_t resolution; /* in nanoseconds; 0 for the last two kinds */
};

static inline struct trace_clock coarser_clock(struct trace_clock a, struct trace_clock b)
{
    return a.kind > b.kind || (a.kind == b.kind && a.resolution > b.resolution) ? a : b;
}

/* Set the first six, and leave the rest as zeros. */
struct latency_fold {
    const struct latency_options *options;
    const struct switches *switches;
    struct part_table *parts;
    enum name_fit least_fit; /* of the functions to watch */
    bool is_partial;         /* else a shard is a stretch of time like any other */
    struct pass_totals totals;

    struct latency_sums sums;
    struct trace_clock clock; /* all zeros if there was no trace */
    /* For a shard: the calls that its segments leave open, and the pass's journal. */
    struct fragment_store fragments;
    struct text journal;
};

MUST_USE struct error *latency_fold_run(struct latency_fold *fold,
                                        const struct recording *recording,
                                        const struct pass_options *options);

void latency_fold_deinit(struct latency_fold *fold);

#endif
