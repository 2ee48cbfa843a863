/* What sets the slow calls apart from the typical ones. Every figure is for the mean call. */
#ifndef PTSCOPE_ANALYSIS_LATENCY_COMPARISON_H
#define PTSCOPE_ANALYSIS_LATENCY_COMPARISON_H

#include "analysis/latency/divide.h"

enum side {
    SIDE_SLOW,
    SIDE_TYPICAL,
    SIDE_COUNT
};

/* The cost of a path and of all below it, less that of the other findings there. */
struct path_finding {
    const struct part *path;
    const struct part *turn; /* its first step that few typical calls take, or else its last */
    struct tally sums[SIDE_COUNT];
    double extra;
};

struct branch_finding {
    const struct part *branch;
    struct part_sum sums[SIDE_COUNT];
    double weight;
};

struct branch_findings {
    VEC(struct branch_finding) list; /* the weightiest first */
};

struct comparison {
    struct division division;
    struct call_group sides[SIDE_COUNT]; /* both have calls, unless the rule is DIVIDED_NOT */
    bool weighs_time;                    /* or else instructions, where the clock is too coarse */
    double extra;                        /* of whole calls */
    VEC(struct path_finding) paths;      /* the most extra first */
    struct branch_findings deciding;     /* both sides reach them, and they go different ways */
    struct branch_findings repeated;     /* they run most often beyond what is typical */
    struct call_group strays;            /* the calls on neither side */
    const struct part *stray_path;       /* where most of their extra length is; it may be NULL */
    struct arena arena;
};

/* Must be deinitialised even if this fails. */
MUST_USE struct error *comparison_init(const struct latency *latency,
                                       const struct latency_summary *summary,
                                       struct comparison *comparison);

void comparison_deinit(struct comparison *comparison);

static inline double per_call(const struct comparison *comparison, enum side side, uint64_t sum)
{
    return (double)sum / (double)comparison->sides[side].calls;
}

/* The mean frequency in traced code; 0 if it is unknown. */
static inline uint64_t group_megahertz(const struct call_group *group)
{
    return mean_of(group->spent.cost.millicycles, group->spent.cost.busy);
}

/* How much shorter a slow call would be at the typical frequency; 0 if it is no lower. */
uint64_t comparison_time_lost_to_frequency(const struct comparison *comparison);

#endif
