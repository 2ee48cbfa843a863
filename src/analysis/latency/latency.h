/* How long the calls of a function take. docs/latency.md says what counts as a call. */
#ifndef PTSCOPE_ANALYSIS_LATENCY_LATENCY_H
#define PTSCOPE_ANALYSIS_LATENCY_LATENCY_H

#include "analysis/latency/fold.h"
#include "analysis/pass/question.h"

enum {
    MOST_SLOWEST_CALLS = 1000000
};

/* What holds for all the calls that have been added. */
struct latency_ground {
    enum name_fit fit; /* of the functions that they are of; FIT_NONE while there are none */
    struct trace_clock clock;
    bool has_switches;
};

/* The state of the question. */
struct latency {
    struct latency_options options;
    struct latency_ground ground;
    struct part_table parts;
    struct latency_sums sums;
};

extern const struct question_ops latency_question_ops;

/* Adds sums that use its table of parts. Functions that fit the name better replace the others. */
MUST_USE struct error *latency_add(struct latency *latency, struct latency_ground ground,
                                   const struct latency_sums *sums);

static inline bool latency_has_time(const struct latency *latency)
{
    return latency->ground.clock.kind != CLOCK_NONE;
}

/*
 * These are the question's `save` and `merge`.
 *
 * A part starts with the thread switches, if it is of the first shard. Only the merge can tell
 * whether a function that fits the name exactly ran anywhere, so a part then has one section for
 * each way that the name can fit. A section has the sums of the complete calls. That of a shard
 * also has the journal, and what was spent in each segment and in each call that a segment leaves
 * open.
 */
MUST_USE struct error *latency_part_write(void *state, const struct recording *recording,
                                          const struct pass_options *options,
                                          struct pass_totals *totals, struct text *out);
MUST_USE struct error *latency_part_merge(void *state, struct wire *shards, size_t count,
                                          struct function_table *functions);

#endif
