/* A summary has what is reported of all the calls together. */
#ifndef PTSCOPE_ANALYSIS_LATENCY_SUMMARY_H
#define PTSCOPE_ANALYSIS_LATENCY_SUMMARY_H

#include "analysis/latency/latency.h"

struct length_rank {
    uint64_t length;
    uint64_t calls; /* How many calls are this long or shorter. */
};

struct histogram_row {
    uint64_t from;
    uint64_t below;
    uint64_t calls;
};

struct callee_sum {
    const struct part *path;
    struct tally tally; /* It includes all that the callee calls. */
    uint64_t length;
};

struct latency_summary {
    VEC(struct subject) subjects; /* The most called comes first. */
    VEC(struct length_rank) ranks;
    VEC(struct histogram_row) histogram;
    struct call_group all;
    struct tally self;
    VEC(struct callee_sum) callees; /* The longest comes first. */
    size_t long_left_out; /* So many of the calls left out are longer than 99% of the others. */
};

/* The caller must deinitialise the result even if this fails. */
MUST_USE struct error *summary_init(const struct latency *latency, struct latency_summary *summary);

void summary_deinit(struct latency_summary *summary);

/* Returns the least length that so many thousandths of the calls do not exceed, or 0. */
uint64_t summary_quantile(const struct latency_summary *summary, unsigned thousandths);

/* Returns each path's tally with the costs below it, in an array to free. NULL if memory ran
 * out. */
struct tally *group_path_totals(const struct call_group *group, const struct part_table *parts);

/* Returns a call's length: its time or, in a trace without time, its instructions. */
static inline uint64_t latency_length(const struct latency *latency, uint64_t time,
                                      uint64_t instructions)
{
    return latency_has_time(latency) ? time : instructions;
}

/* Returns the rounded mean, or 0 if there are no calls. */
static inline uint64_t mean_of(uint64_t sum, uint64_t calls)
{
    return calls ? sum / calls + (sum % calls >= calls - calls / 2) : 0;
}

#endif
