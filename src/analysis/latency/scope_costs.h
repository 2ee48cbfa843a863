/*
 * What inlined code has spent in the innermost call, and is yet to be moved to its paths.
 *
 * A block may be in many scopes, and runs often. So each block has a counter for each path that it
 * runs on, which sums the times at which its runs crossed from one path to the next. The time of
 * the code between two such borders is the difference of their sums.
 */
#ifndef PTSCOPE_ANALYSIS_LATENCY_SCOPE_COSTS_H
#define PTSCOPE_ANALYSIS_LATENCY_SCOPE_COSTS_H

#include "analysis/core/inlined.h"
#include "analysis/latency/call_costs.h"

enum {
    BORDER_LANES = 4,
    SCOPE_COUNTER_BITS = 15,
};

typedef int32_t border_lanes __attribute__((vector_size(BORDER_LANES * sizeof(int32_t))));
typedef uint32_t border_sums __attribute__((vector_size(sizeof(border_lanes))));

/* Some borders of a block, in order. The last is repeated to fill the lanes. */
struct border_group {
    border_lanes offsets; /* How many instructions come before each. */
    border_sums times;
    uint32_t paths[BORDER_LANES]; /* That of the code after each. After the last, it is the host. */
};

struct scope_counter {
    uint64_t key; /* The host's path and the code. It is 0 in a free slot. */
    uint32_t runs;
    uint32_t first_group;
    uint8_t group_count;
    uint8_t first; /* The instructions of the block that it counts. */
    uint8_t count;
    bool is_indirect;
};

/* All zeros is empty. */
struct scope_costs {
    struct scope_counter *counters;
    VEC(struct border_group) groups;
    VEC(struct scope_counter *) owed; /* Has all that have both runs and groups. */
    uint64_t owed_time;               /* No sum of times has grown by more than this. */
    const struct interval *interval;  /* The last that has been counted in. */
    double pace;                      /* That interval's. */
};

void scope_costs_deinit(struct scope_costs *scopes);

/* Charges what is owed. Call it before a call opens or closes, and before the next batch begins. */
void scope_costs_settle(struct scope_costs *scopes, struct call_costs *costs);

/* Moves some of a host's cost to a path below it. */
void scope_costs_move(struct call_costs *costs, uint32_t host, uint32_t path, uint64_t instructions,
                      uint64_t time);

/*
 * Prepares for the runs of an interval. Returns false if it is too long to be counted, or if memory
 * ran out. Its costs must then be moved at once.
 */
bool scope_costs_enter(struct scope_costs *scopes, const struct interval *interval,
                       struct call_costs *costs);

/* Consecutive instructions of a piece that are on one path, which is not their host's. */
struct path_run {
    uint32_t path;
    uint8_t offset; /* In the piece. */
    uint8_t count;
};

/* Gives a counter to other code, whose runs must be in order. Returns false if memory ran out. */
MUST_USE bool scope_costs_assign(struct scope_costs *scopes, struct scope_counter *counter,
                                 struct scope_counter code, const struct path_run *runs,
                                 size_t count, struct call_costs *costs);

static ALWAYS_INLINE uint32_t scope_counter_host(const struct scope_counter *counter)
{
    return (uint32_t)(counter->key >> 32) - 1;
}

/* Counts a run that starts after so many instructions of an interval. It must be listed as owed,
 * and the call must have items for its paths. */
static ALWAYS_INLINE void scope_counter_add(struct scope_counter *counter,
                                            struct border_group *groups, double pace,
                                            uint32_t before)
{
    typedef double doubles __attribute__((vector_size(BORDER_LANES * sizeof(double))));
    counter->runs++;
    struct border_group *group = groups + counter->first_group;
    for (const struct border_group *end = group + counter->group_count; group < end; group++) {
        /* This is time_at_pace() in each lane. */
        doubles counts = __builtin_convertvector(group->offsets + (int32_t)before, doubles);
        group->times += (border_sums) __builtin_convertvector(counts * pace, border_lanes);
    }
}

#endif
