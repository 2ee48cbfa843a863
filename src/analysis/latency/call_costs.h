/*
 * What the calls that are open have spent so far, by part.
 *
 * Each call's items lie after those of the call that it is nested in, and only the innermost call
 * is charged. When it closes, its items are added to the outer call's. They stay in the order in
 * which the call first came to their parts. All zeros is empty.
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

struct cost_item {
    uint32_t part;
    uint32_t previous; /* What `ends` held for the part before this item. */
    struct tally tally;
    uint64_t order; /* It is set only where a call comes in fragments. */
};

struct cost_items {
    const struct cost_item *items;
    size_t count;
};

struct call_costs {
    VEC(struct cost_item) items;
    VEC(uint32_t) ends; /* For each part, the index after its last item, or 0. */
    uint32_t base;      /* Where the innermost call's items start. */
    struct tally spare; /* Takes the charges once memory has run out. */
    bool failed;
};

void call_costs_deinit(struct call_costs *costs);

/* Does the work of call_costs_reserve(). */
bool call_costs_grow(struct call_costs *costs, size_t count, uint32_t greatest_part);

/* Makes room for more items, of parts up to an index. Returns false if memory ran out. */
static ALWAYS_INLINE bool call_costs_reserve(struct call_costs *costs, size_t count,
                                             uint32_t greatest_part)
{
    return likely(greatest_part < costs->ends.count && vec_room(&costs->items) >= count) ||
           call_costs_grow(costs, count, greatest_part);
}

/* Whether the innermost call has come to a part. */
static ALWAYS_INLINE bool call_costs_has(const struct call_costs *costs, uint32_t part)
{
    return likely(part < costs->ends.count) && costs->ends.items[part] > costs->base;
}

/* Returns the innermost call's tally for a part that it has come to. */
static ALWAYS_INLINE struct tally *call_costs_find(struct call_costs *costs, uint32_t part)
{
    return &costs->items.items[costs->ends.items[part] - 1UL].tally;
}

/* Finds or adds the innermost call's item for a part, and returns its index. There must be room. */
static ALWAYS_INLINE uint32_t call_costs_place(struct call_costs *costs, uint32_t part)
{
    uint32_t end = costs->ends.items[part];
    if (end > costs->base)
        return end - 1;
    uint32_t index = (uint32_t)costs->items.count++;
    struct cost_item *item = &costs->items.items[index];
    costs->ends.items[part] = index + 1;
    item->part = part;
    item->tally = (struct tally){0};
    item->previous = end;
    return index;
}

/* Finds or adds the innermost call's tally for a part. */
static ALWAYS_INLINE struct tally *call_costs_tally(struct call_costs *costs, uint32_t part)
{
    if (call_costs_has(costs, part))
        return call_costs_find(costs, part);
    if (!call_costs_reserve(costs, 1, part))
        return &costs->spare;
    uint32_t index = call_costs_place(costs, part);
    return &costs->items.items[index].tally;
}

/* Opens a nested call. Returns the value that call_costs_close() needs. */
static inline uint32_t call_costs_open(struct call_costs *costs)
{
    uint32_t outer_base = costs->base;
    costs->base = (uint32_t)costs->items.count;
    return outer_base;
}

static inline struct cost_items call_costs_innermost(const struct call_costs *costs)
{
    size_t count = costs->items.count - costs->base;
    return (struct cost_items){count ? costs->items.items + costs->base : NULL, count};
}

void call_costs_close(struct call_costs *costs, uint32_t outer_base);

/* Closes the outermost call. */
void call_costs_clear(struct call_costs *costs);

#endif
