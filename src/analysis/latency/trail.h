/* Follows a piece's flow beside its events, and charges its branches to a tab. One worker's own. */
#ifndef PTSCOPE_ANALYSIS_LATENCY_TRAIL_H
#define PTSCOPE_ANALYSIS_LATENCY_TRAIL_H

#include "analysis/latency/parts.h"
#include "analysis/latency/tab.h"
#include "analysis/piece.h"

/* Start with the tables set, and the rest zero. */
struct trail {
    struct part_table *parts;
    struct function_table *functions;
    VEC(uint32_t) conditions; /* parts by block and direction; 0 until known */
    struct map jumps;         /* parts by block and distance */

    const struct piece *piece;
    size_t next_mark;
    struct flow_cursor flow;
    uint32_t position;
    bool failed;
};

void trail_deinit(struct trail *trail);

void trail_begin(struct trail *trail, const struct piece *piece);

/* Goes on through the piece's first `position` instructions. With no tab, it only skips them. */
void trail_advance(struct trail *trail, uint32_t position, struct tab *tab);

#endif
