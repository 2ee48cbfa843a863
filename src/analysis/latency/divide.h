/*
 * Chooses which calls are slow, and which are typical, from how they are distributed.
 *
 * A slow path shows as a cliff: going down from the slowest call, the length falls sharply within a
 * few calls. A cliff counts for more if it is steep, if what lies above it is far from the median,
 * and if that is several calls but still rare. Waits blur the cliffs in time, so those in the count
 * of instructions are weighed too, and preferred. With no cliff, the slowest hundredth is taken.
 */
#ifndef PTSCOPE_ANALYSIS_LATENCY_DIVIDE_H
#define PTSCOPE_ANALYSIS_LATENCY_DIVIDE_H

#include "analysis/latency/summary.h"

enum division_rule {
    DIVIDED_NOT, /* No calls are slower than the rest. */
    DIVIDED_AS_ASKED,
    DIVIDED_AT_CLIFF,
    DIVIDED_AT_TAIL,
};

struct division {
    enum division_rule rule;
    enum axis axis;
    uint64_t slow_from;  /* The least value of a slow call along that axis. */
    uint64_t slow_up_to; /* Calls beyond this length, or the limits below, are strays. */
    uint64_t typical_up_to[AXIS_COUNT];
    uint64_t resolution; /* How much the clock alone can change a length. */
};

MUST_USE struct error *divide_calls(const struct latency *latency,
                                    const struct latency_summary *summary,
                                    struct division *division);

static inline bool division_holds_slow(const struct division *division,
                                       const struct call_group *group)
{
    return group->least[division->axis] >= division->slow_from &&
           group->least[AXIS_LENGTH] <= division->slow_up_to;
}

static inline bool division_holds_typical(const struct division *division,
                                          const struct call_group *group)
{
    return group->least[division->axis] < division->slow_from &&
           group->least[AXIS_LENGTH] <= division->typical_up_to[AXIS_LENGTH] &&
           group->least[AXIS_INSTRUCTIONS] <= division->typical_up_to[AXIS_INSTRUCTIONS];
}

#endif
