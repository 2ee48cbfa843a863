#include "analysis/latency/call_costs.h"

#include <assert.h>

void call_costs_deinit(struct call_costs *costs)
{
    struct fresh_costs *fresh = &costs->fresh;
    vec_deinit(&fresh->runs);
    vec_deinit(&fresh->branches);
    vec_deinit(&fresh->tallies);
    vec_deinit(&fresh->is_tallied);
    vec_deinit(&fresh->tallied);
    vec_deinit(&costs->items);
    vec_deinit(&costs->ends);
}

bool call_costs_grow(struct call_costs *costs, uint32_t part)
{
    struct fresh_costs *fresh = &costs->fresh;
    size_t count = part + 1UL;
    /* The count of `runs` says how many parts have room, so that grows last. */
    if (!vec_reserve(&fresh->branches, count) || !vec_reserve(&fresh->tallied, count) ||
        !vec_extend(&fresh->tallies, count) || !vec_extend(&fresh->is_tallied, count) ||
        !vec_extend(&costs->ends, count) || !vec_extend(&fresh->runs, count)) {
        costs->failed = true;
        return false;
    }
    fresh->runs.items[NO_BRANCH] = 1;
    return true;
}

static void clear_fresh(struct fresh_costs *fresh)
{
    uint32_t *runs = fresh->runs.items;
    vec_for_each (branch, &fresh->branches)
        runs[*branch] = 0;
    if (runs)
        runs[NO_BRANCH] = 1;
    for (size_t i = 0, count = fresh->tallied.count; i < count; i++) {
        uint32_t part = fresh->tallied.items[i].part;
        fresh->tallies.items[part] = (struct tally){0};
        fresh->is_tallied.items[part] = false;
    }
    fresh->branches.count = fresh->tallied.count = 0;
}

/* Finds or adds the innermost call's item for a part, and returns its tally. There must be room. */
static struct tally *place(struct call_costs *costs, uint32_t part)
{
    uint32_t *end = &costs->ends.items[part];
    if (*end <= costs->base) {
        costs->items.items[costs->items.count++] = (struct cost_item){part, .previous = *end};
        *end = (uint32_t)costs->items.count;
    }
    return &costs->items.items[*end - 1].tally;
}

/* Places the counted branches from `first` up to `end`, which it returns. */
static size_t place_branches(struct call_costs *costs, size_t first, size_t end)
{
    for (size_t i = first; i < end; i++) {
        uint32_t branch = costs->fresh.branches.items[i];
        place(costs, branch)->count += costs->fresh.runs.items[branch];
    }
    return end;
}

void call_costs_settle(struct call_costs *costs)
{
    struct fresh_costs *fresh = &costs->fresh;
    costs->failed = costs->failed || costs->items.count >= UINT32_MAX / 2 ||
                    !vec_reserve(&costs->items, fresh->branches.count + fresh->tallied.count);
    if (!costs->failed) {
        size_t placed = 0;
        vec_for_each (tallied, &fresh->tallied) {
            placed = place_branches(costs, placed, tallied->branches_before);
            tally_add(place(costs, tallied->part), call_costs_find(costs, tallied->part));
        }
        place_branches(costs, placed, fresh->branches.count);
    }
    clear_fresh(fresh);
}

uint32_t call_costs_open(struct call_costs *costs)
{
    call_costs_settle(costs);
    uint32_t outer_base = costs->base;
    costs->base = (uint32_t)costs->items.count;
    return outer_base;
}

struct cost_items call_costs_innermost(struct call_costs *costs)
{
    if (costs->items.count == costs->base)
        return (struct cost_items){.fresh = &costs->fresh};
    call_costs_settle(costs);
    return (struct cost_items){costs->items.items + costs->base, costs->items.count - costs->base,
                               NULL};
}

void call_costs_close(struct call_costs *costs, uint32_t outer_base)
{
    assert(outer_base <= costs->base);
    call_costs_settle(costs);
    struct cost_item *items = costs->items.items;
    uint32_t kept = costs->base;
    for (size_t i = costs->base; i < costs->items.count; i++) {
        struct cost_item item = items[i];
        if (item.previous > outer_base) {
            tally_add(&items[item.previous - 1].tally, &item.tally);
            costs->ends.items[item.part] = item.previous;
        } else {
            items[kept++] = item;
            costs->ends.items[item.part] = kept;
        }
    }
    costs->items.count = kept;
    costs->base = outer_base;
}

void call_costs_clear(struct call_costs *costs)
{
    vec_for_each (item, &costs->items)
        costs->ends.items[item->part] = 0;
    clear_fresh(&costs->fresh);
    costs->items.count = costs->base = 0;
}
