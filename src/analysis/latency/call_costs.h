/*
 * What the calls that are open have spent so far, by part.
 *
 * Only the innermost call is charged, and at first only in tables that are indexed by part. Most
 * calls end before anything else happens. But before a nested call opens, and at the end of a
 * batch, the costs are settled: what is in the tables is moved to the call's items.
 *
 * Each call's items lie after those of the call that it is nested in. When it closes, they are
 * added to the outer call's. They stay in the order in which the call first came to their parts.
 */
#ifndef PTSCOPE_ANALYSIS_LATENCY_CALL_COSTS_H
#define PTSCOPE_ANALYSIS_LATENCY_CALL_COSTS_H

#include <stdint.h>

#include "base/vec.h"

/* A path's cost leaves out the paths below it. A branch has only a count. */
struct tally {
    uint64_t count; /* How often the path was entered, or the branch went that way. */
    uint64_t instructions;
    uint64_t busy;
    uint64_t time;
};

static inline void tally_add(struct tally *sum, const struct tally *more)
{
    sum->count += more->count;
    sum->instructions += more->instructions;
    sum->busy += more->busy;
    sum->time += more->time;
}

/* Adds code that ran, whose time is all busy. */
static ALWAYS_INLINE void tally_add_busy(struct tally *tally, uint64_t instructions, uint64_t busy)
{
    tally->instructions += instructions;
    tally->busy += busy;
    tally->time += busy;
}

/* The counter of all branches that are of no interest. No branch has this index. */
enum {
    NO_BRANCH
};

struct tallied_part {
    uint32_t part;
    uint32_t branches_before; /* How many of the counted branches the call had come to by then. */
};

/* What has been charged since the costs were settled. The lists have room for every part. */
struct fresh_costs {
    VEC(uint32_t) runs;        /* Indexed by part. It is never 0 for NO_BRANCH. */
    VEC(uint32_t) branches;    /* The other parts that have runs, in order. */
    VEC(struct tally) tallies; /* Indexed by part, as is the next. */
    VEC(bool) is_tallied;
    VEC(struct tallied_part) tallied; /* In order. */
};

struct cost_item {
    uint32_t part;
    uint32_t previous; /* What `ends` held for the part before this item. */
    struct tally tally;
    uint64_t order; /* It is set only where a call comes in fragments. */
};

/* All that a call has spent: either these items, or the fresh costs if those are not NULL. */
struct cost_items {
    const struct cost_item *items;
    size_t count;
    const struct fresh_costs *fresh;
};

/* All zeros is empty. */
struct call_costs {
    struct fresh_costs fresh;
    VEC(struct cost_item) items;
    VEC(uint32_t) ends; /* For each part, the index after its last item, or 0. */
    uint32_t base;      /* Where the innermost call's items start. */
    struct tally spare; /* Takes the charges once memory has run out. */
    bool failed;
};

void call_costs_deinit(struct call_costs *costs);

/* Does the work of call_costs_cover(). */
bool call_costs_grow(struct call_costs *costs, uint32_t part);

/* Makes room for all parts up to an index. Returns false if memory ran out. */
static ALWAYS_INLINE bool call_costs_cover(struct call_costs *costs, uint32_t part)
{
    return likely(part < costs->fresh.runs.count) || call_costs_grow(costs, part);
}

/* Counts a run of a branch that has room, given `runs` and the end of `branches`. Returns the new
 * end. */
static ALWAYS_INLINE uint32_t *count_branch_run(uint32_t *runs, uint32_t *branches_end,
                                                size_t branch)
{
    if (unlikely(!runs[branch]++))
        *branches_end++ = (uint32_t)branch;
    return branches_end;
}

/* Whether a part that has room has a fresh tally. */
static ALWAYS_INLINE bool call_costs_has(const struct call_costs *costs, uint32_t part)
{
    return costs->fresh.is_tallied.items[part];
}

static ALWAYS_INLINE struct tally *call_costs_find(struct call_costs *costs, uint32_t part)
{
    return &costs->fresh.tallies.items[part];
}

/* Gives a fresh tally to a part that has room, and has none yet. */
static ALWAYS_INLINE void call_costs_add(struct call_costs *costs, uint32_t part)
{
    struct fresh_costs *fresh = &costs->fresh;
    fresh->tallied.items[fresh->tallied.count++] =
        (struct tallied_part){part, (uint32_t)fresh->branches.count};
    fresh->is_tallied.items[part] = true;
}

/* Finds or adds the fresh tally of a part that has no runs. */
static ALWAYS_INLINE struct tally *call_costs_tally(struct call_costs *costs, uint32_t part)
{
    if (!call_costs_cover(costs, part))
        return &costs->spare;
    if (!call_costs_has(costs, part))
        call_costs_add(costs, part);
    return call_costs_find(costs, part);
}

/* Moves the fresh costs to the items. Call it before 2^32 runs have been counted. */
void call_costs_settle(struct call_costs *costs);

/* Opens a nested call. Returns the value that call_costs_close() needs. */
uint32_t call_costs_open(struct call_costs *costs);

/* Returns what the innermost call has spent. That is in items if it has been settled. */
struct cost_items call_costs_innermost(struct call_costs *costs);

void call_costs_close(struct call_costs *costs, uint32_t outer_base);

/* Closes the outermost call. */
void call_costs_clear(struct call_costs *costs);

#endif
