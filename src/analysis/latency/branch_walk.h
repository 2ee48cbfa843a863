/* Follows a batch's flow beside its events, and charges its branches to a tab. One worker's own. */
#ifndef PTSCOPE_ANALYSIS_LATENCY_BRANCH_WALK_H
#define PTSCOPE_ANALYSIS_LATENCY_BRANCH_WALK_H

#include "analysis/core/batch_view.h"
#include "analysis/latency/parts.h"
#include "analysis/latency/tab.h"

/* Start with the tables set, and the rest zero. */
struct branch_walk {
    struct part_table *parts;
    struct function_table *functions;
    VEC(uint32_t) conditions; /* parts by block and direction; 0 until known */
    struct map jumps;         /* parts by block and distance */

    const struct batch_view *view;
    size_t next_mark;
    struct flow_cursor flow;
    uint32_t position;
    bool failed;
};

void branch_walk_deinit(struct branch_walk *walk);

void branch_walk_begin(struct branch_walk *walk, const struct batch_view *view);

/* Goes on through the batch's first `position` instructions. With no tab, it only skips them. */
void branch_walk_advance(struct branch_walk *walk, uint32_t position, struct tab *tab);

#endif
