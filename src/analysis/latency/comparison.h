/* A comparison says what sets the slow calls apart from the typical ones, for the mean call. */
#ifndef PTSCOPE_ANALYSIS_LATENCY_COMPARISON_H
#define PTSCOPE_ANALYSIS_LATENCY_COMPARISON_H

#include "analysis/latency/summary.h"

/*
 * Chooses which calls are slow, and which are typical, from how they are distributed. A stray is an
 * outlier that is put on neither side, because it would dominate the means.
 *
 * A slow path shows as a cliff: going down from the slowest call, the length falls sharply within a
 * few calls. A cliff counts for more if it is steep, if what lies above it is far from the median,
 * and if that is several calls but still rare. Waits blur the cliffs in time, so those in the count
 * of instructions are weighed too, and preferred. With no cliff, the slowest hundredth is taken.
 */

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

enum side {
    SIDE_SLOW,
    SIDE_TYPICAL,
    SIDE_COUNT
};

/* A path with its cost and that of all below it, less that of the other findings there. */
struct path_finding {
    const struct part *path;
    const struct part
        *first_unusual; /* Its first step that few typical calls take, or else its last. */
    struct tally sums[SIDE_COUNT];
    double extra;
};

struct branch_finding {
    const struct part *branch;
    struct part_sum sums[SIDE_COUNT];
    double weight;
};

struct branch_findings {
    VEC(struct branch_finding) list; /* The weightiest comes first. */
};

struct comparison {
    struct division division;
    struct call_group sides[SIDE_COUNT]; /* Both have calls, unless the rule is DIVIDED_NOT. */
    bool weighs_time; /* If the clock is too coarse, instructions are weighed instead. */
    double extra;     /* How much longer a slow call is than a typical one. */
    VEC(struct path_finding) paths;  /* Sorted by `extra`, the greatest first. */
    struct branch_findings deciding; /* Both sides reach these, and go different ways. */
    struct branch_findings repeated; /* Slow calls run these far more often. */
    struct call_group strays;        /* The calls that are on neither side. */
    const struct part *stray_path;   /* Where most of the strays' extra length is, or NULL. */
    struct arena arena;
};

/* The caller must deinitialise the result even if this fails. */
MUST_USE struct error *comparison_init(const struct latency *latency,
                                       const struct latency_summary *summary,
                                       struct comparison *comparison);

void comparison_deinit(struct comparison *comparison);

static inline double per_call(const struct comparison *comparison, enum side side, uint64_t sum)
{
    return (double)sum / (double)comparison->sides[side].calls;
}

/* Returns the mean frequency in traced code, or 0 if it is unknown. */
static inline uint64_t group_megahertz(const struct call_group *group)
{
    return mean_of(group->spent.cost.millicycles, group->spent.cost.busy);
}

/* Returns how much shorter a slow call would be at the typical frequency, or 0. */
uint64_t comparison_time_lost_to_frequency(const struct comparison *comparison);

#endif
