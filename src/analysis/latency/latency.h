/* How long the calls of a function take. docs/latency.md says what counts as a call. */
#ifndef PTSCOPE_ANALYSIS_LATENCY_LATENCY_H
#define PTSCOPE_ANALYSIS_LATENCY_LATENCY_H

#include "analysis/latency/fold.h"

/* What holds for all the calls that have been added. */
struct latency_ground {
    enum name_fit fit; /* of the functions that they are of; FIT_NONE while there are none */
    struct trace_clock clock;
    bool has_switches;
};

/* It must not move. */
struct latency {
    struct latency_options options;
    struct latency_ground ground;
    struct part_table parts;
    struct latency_sums sums;
};

/* Must be deinitialised even if this fails. */
MUST_USE struct error *latency_init(const struct latency_options *options, struct latency *latency);

void latency_deinit(struct latency *latency);

/* Adds the calls of a recording. */
MUST_USE struct error *latency_add_recording(struct latency *latency,
                                             const struct recording *recording,
                                             const struct pass_options *options,
                                             struct pass_totals *totals);

/* Adds sums that use its table of parts. Functions that fit the name better replace the others. */
MUST_USE struct error *latency_add(struct latency *latency, struct latency_ground ground,
                                   const struct latency_sums *sums);

static inline bool latency_has_time(const struct latency *latency)
{
    return latency->ground.clock.kind != CLOCK_NONE;
}

#endif
