#include "analysis/latency/tab.h"

void tab_deinit(struct tab *tab)
{
    vec_deinit(&tab->items);
    vec_deinit(&tab->ends);
}

struct tally *tab_add_item(struct tab *tab, uint32_t part)
{
    while (part >= tab->ends.count && !tab->failed)
        tab->failed = !vec_push(&tab->ends, 0);
    tab->failed = tab->failed || tab->items.count == UINT32_MAX ||
                  !vec_push(&tab->items, (struct tab_item){part, tab->ends.items[part], {0}});
    if (tab->failed)
        return &tab->spare;
    tab->ends.items[part] = (uint32_t)tab->items.count;
    return &vec_last(&tab->items)->tally;
}

void tab_close(struct tab *tab, uint32_t outer_base)
{
    struct tab_item *items = tab->items.items;
    uint32_t kept = tab->base;
    for (size_t i = tab->base; i < tab->items.count; i++) {
        struct tab_item item = items[i];
        if (item.previous > outer_base) {
            tally_add(&items[item.previous - 1].tally, &item.tally);
            tab->ends.items[item.part] = item.previous;
        } else {
            items[kept++] = item;
            tab->ends.items[item.part] = kept;
        }
    }
    tab->items.count = kept;
    tab->base = outer_base;
}

void tab_clear(struct tab *tab)
{
    vec_for_each (item, &tab->items)
        tab->ends.items[item->part] = 0;
    tab->items.count = tab->base = 0;
}
