#include "analysis/latency/call_costs.h"

#include <assert.h>

void call_costs_deinit(struct call_costs *costs)
{
    vec_deinit(&costs->items);
    vec_deinit(&costs->ends);
}

bool call_costs_grow(struct call_costs *costs, size_t count, uint32_t greatest_part)
{
    costs->failed = costs->failed || costs->items.count >= UINT32_MAX / 2 ||
                    !vec_extend(&costs->ends, greatest_part + 1UL) ||
                    !vec_reserve(&costs->items, count);
    return !costs->failed;
}

void call_costs_close(struct call_costs *costs, uint32_t outer_base)
{
    assert(outer_base <= costs->base);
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
    costs->items.count = costs->base = 0;
}
