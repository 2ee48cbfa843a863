/*
 * What the calls that are open have spent so far, by part.
 *
 * Each call's items lie after those of the call that it is nested in, and only the innermost call
 * is charged. When it closes, its items are added to the outer call's. All zeros is empty.
 */
#ifndef PTSCOPE_ANALYSIS_LATENCY_TAB_H
#define PTSCOPE_ANALYSIS_LATENCY_TAB_H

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

struct tab_item {
    uint32_t part;
    uint32_t previous; /* What `ends` held for the part before this item. */
    struct tally tally;
};

struct tab_items {
    const struct tab_item *items;
    size_t count;
};

struct tab {
    VEC(struct tab_item) items;
    VEC(uint32_t) ends; /* For each part, the index after its last item, or 0. */
    uint32_t base;      /* where the innermost call's items start */
    struct tally spare; /* takes the charges once memory has run out */
    bool failed;
};

void tab_deinit(struct tab *tab);

struct tally *tab_add_item(struct tab *tab, uint32_t part);

/* Finds or adds the innermost call's tally for a part. */
static ALWAYS_INLINE struct tally *tab_tally(struct tab *tab, uint32_t part)
{
    uint32_t end = likely(part < tab->ends.count) ? tab->ends.items[part] : 0;
    return end > tab->base ? &tab->items.items[end - 1].tally : tab_add_item(tab, part);
}

/* Opens a nested call. Returns the value that call_costs_close() needs. */
static inline uint32_t tab_open(struct tab *tab)
{
    uint32_t outer_base = tab->base;
    tab->base = (uint32_t)tab->items.count;
    return outer_base;
}

static inline struct tab_items tab_innermost(const struct tab *tab)
{
    size_t count = tab->items.count - tab->base;
    return (struct tab_items){count ? tab->items.items + tab->base : NULL, count};
}

void tab_close(struct tab *tab, uint32_t outer_base);

/* Closes the outermost call. */
void tab_clear(struct tab *tab);

#endif
