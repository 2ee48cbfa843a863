/*
 * A comparison says why the slow calls are slow, as a list of causes.
 *
 * divide.c sorts the groups of calls into slow and typical ones. causes.c gives each slow group a
 * diagnosis, gathers the groups that have the same one into a cause, and weighs the evidence for
 * it. path_search.c finds where some calls spent their extra time and in what way, and
 * branch_search.c where they left the typical course. All figures are those of the mean call.
 */
#ifndef PTSCOPE_ANALYSIS_LATENCY_COMPARISON_H
#define PTSCOPE_ANALYSIS_LATENCY_COMPARISON_H

#include "analysis/latency/summary.h"

enum side {
    SIDE_SLOW,
    SIDE_TYPICAL,
    SIDE_COUNT
};

enum division_rule {
    DIVIDED_NOT, /* No calls are slower than the rest. */
    DIVIDED_AS_ASKED,
    DIVIDED_AT_CLIFF,
    DIVIDED_AT_TAIL, /* None stand apart, so the slowest hundredth is described, with no cause. */
};

typedef VEC(const struct call_group *) group_list;

struct division {
    enum division_rule rule;
    enum axis axis;      /* That of the first cliff. */
    uint64_t resolution; /* How much the clock alone can change a length. */
    /* Few typical calls run more instructions. It is 0 if the user has set the bound. */
    uint64_t most_instructions;
    group_list sides[SIDE_COUNT];
    group_list tail; /* The slowest hundredth of the typical calls. */
};

/* The caller must deinitialise the lists even if this fails. They are the same in every run. */
MUST_USE struct error *divide_calls(const struct latency *latency,
                                    const struct latency_summary *summary,
                                    struct division *division);

/* Sorts groups by length, and returns the one with the median call. There must be at least one. */
const struct call_group *median_group(group_list *groups);

/* Returns the median length to within a band, or 0 if there are no groups. */
uint64_t groups_median(group_list *groups);

enum cause_kind {
    CAUSE_PATH,
    CAUSE_LOOP,
    CAUSE_SLOWER, /* The same instructions took longer. */
    CAUSE_FAULTS,
    CAUSE_SYSTEM_CALL,
    CAUSE_THREAD,
    CAUSE_UNTRACED, /* Time outside the trace, without a system call. */
    CAUSE_PARKED,
    /* No code of the call is to blame for the rest, so they have no paths. */
    CAUSE_FREQUENCY,
    CAUSE_PREEMPTED,
    CAUSE_UNEXPLAINED,
};

static inline bool cause_is_in_code(enum cause_kind kind)
{
    return kind < CAUSE_FREQUENCY;
}

/* A path with its cost and that of all below it, less that of the other findings there. */
struct path_finding {
    const struct part *path;
    /* Its first step that few typical calls take, or else its last. */
    const struct part *first_unusual;
    bool is_unusual;
    enum cause_kind kind;
    bool is_in_repeat; /* Most of the extra time is that of a string instruction. */
    struct tally sums[SIDE_COUNT];
    double extra;
};

struct branch_finding {
    const struct part *branch;
    struct part_sum sums[SIDE_COUNT];
    double weight;
    bool is_repeated; /* A typical call runs its instruction several times. */
};

struct branch_findings {
    VEC(struct branch_finding) list;
};

enum {
    MOST_PATHS = 5 /* A cause has so many paths at most, beside the function's own code. */
};

/* Slow calls that are slow for one reason. */
struct cause {
    enum cause_kind kind;
    struct call_group calls;
    uint64_t median;
    struct timed_call example; /* It has about that length, or 0 if none is known. */
    bool is_first_call; /* It is the earliest call alone, which may only have warmed things up. */
    bool is_major;      /* It is more than an incident that any run has. */
    bool weighs_time;   /* If the clock is too coarse, instructions are weighed instead. */
    double extra;       /* How much longer one of its calls is than a typical one. */
    double displaced;   /* How much of that time its thread had no CPU, though it could run. */
    double share;       /* Its part of the extra length of all causes' calls. */

    VEC(struct path_finding) paths;  /* Sorted by `extra`, the greatest first. */
    struct branch_findings deciding; /* The first decides, and the others come after it. */
    struct branch_findings repeated; /* Its calls run these far more often. The loop comes first. */
};

/* Returns the extra length that is neither in the first `count` paths nor displaced. */
double cause_extra_elsewhere(const struct cause *cause, size_t count);

/* The totals of a path and of all below it. */
struct path_total {
    struct tally tally;
    struct {
        uint64_t count;
        uint64_t time;
    } aspects[ASPECT_COUNT];
};

struct totalled_path {
    const struct part *path;
    uint32_t caller; /* Its position in the list, or NO_POSITION. */
    struct path_total total;
};

/* The paths of some calls. The root is the first, and each comes after its caller. */
struct path_totals {
    VEC(struct totalled_path) paths;
    struct part_positions positions;
};

struct comparison {
    const struct latency *latency;
    struct division division;
    struct call_group typical; /* It has calls, unless the rule is DIVIDED_NOT. */
    uint64_t typical_median;
    VEC(struct cause) causes; /* The one to look at first comes first. */
    struct cause tail;        /* It has calls only under DIVIDED_AT_TAIL. */

    /* These serve the searches. */
    struct path_totals typical_totals;
    VEC(const struct part *) typical_ways; /* Those of one instruction lie together. */
};

/* The caller must deinitialise the result even if this fails. */
MUST_USE struct error *comparison_init(const struct latency *latency,
                                       const struct latency_summary *summary,
                                       struct comparison *comparison);

void comparison_deinit(struct comparison *comparison);

/* Returns the first cause or, without any, the tail. */
static inline const struct cause *comparison_first(const struct comparison *comparison)
{
    return comparison->causes.count ? comparison->causes.items : &comparison->tail;
}

static inline double per_call(const struct call_group *group, uint64_t sum)
{
    return (double)sum / (double)group->calls;
}

/* Returns the mean frequency in traced code, or 0 if it is unknown. */
static inline uint64_t group_megahertz(const struct call_group *group)
{
    return mean_of(group->spent.cost.millicycles, group->spent.cost.busy);
}

/* Returns how much shorter one of the calls would be at the typical frequency, or 0. */
uint64_t comparison_time_lost_to_frequency(const struct comparison *comparison,
                                           const struct call_group *slow);

/* Returns the thread that one of a cause's calls waited for, or NULL if that is not known. */
const struct waker *cause_waker(const struct comparison *comparison, const struct cause *cause);

/* The rest is for the files of a comparison. Each returns false if memory ran out. */

MUST_USE bool find_causes(struct comparison *comparison);
void cause_deinit(struct cause *cause);

/* The caller must deinitialise the result even if this fails. */
MUST_USE bool path_totals_init(const struct part_table *parts, const struct call_group *group,
                               struct path_totals *totals);
void path_totals_deinit(struct path_totals *totals);

/* Returns a path's total, which is all zeros if the calls did not take it. */
struct path_total path_totals_find(const struct path_totals *totals, const struct part *path);

/* Returns the total of the function's own code. */
struct path_total path_totals_own(const struct path_totals *totals);

/* Adds a multiple of `more`, but not its count of entries. A factor of UINT64_MAX subtracts it. */
void path_total_add(struct path_total *sum, const struct path_total *more, uint64_t factor);

/* Sets a cause's extra length, its kind and up to so many paths, from its calls. */
MUST_USE bool search_paths(const struct comparison *comparison, struct cause *cause, size_t most);

MUST_USE bool list_typical_ways(struct comparison *comparison);

/* Returns the way of a branch whose further turns give a finding its extra instructions, or NULL.
 */
const struct part *find_loop(const struct comparison *comparison, const struct call_group *slow,
                             const struct path_finding *finding);

/* Sets the branches of a cause that has its paths. */
MUST_USE bool search_branches(const struct comparison *comparison, struct cause *cause);

/* How a path waits, as far as the names of its functions tell. See wait_names.c. */
enum wait_kind {
    WAIT_NONE,
    WAIT_FOR_INPUT,  /* Another thread may have written that. */
    WAIT_MAYBE_LOCK, /* It has a function that is named like those that take locks. */
    WAIT_FOR_THREAD, /* It has a function that only threads release each other from. */
};

enum wait_kind path_wait_kind(const struct part *path);
bool path_may_time_out(const struct part *path);

#endif
