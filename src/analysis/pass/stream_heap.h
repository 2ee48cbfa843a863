/* Streams by how far they have come, the one that is furthest behind first. A binary heap. */
#ifndef PTSCOPE_ANALYSIS_PASS_STREAM_HEAP_H
#define PTSCOPE_ANALYSIS_PASS_STREAM_HEAP_H

#include <stdint.h>

#include "base/vec.h"

/* A tie goes to the first stream, so the order of two places never depends on any other. */
struct lane_place {
    uint64_t horizon;
    size_t lane;
};

struct lane_queue {
    VEC(struct lane_place) heap;
};

static inline bool lane_place_precedes(struct lane_place a, struct lane_place b)
{
    return a.horizon != b.horizon ? a.horizon < b.horizon : a.lane < b.lane;
}

/* False if memory ran out. */
MUST_USE bool lane_queue_add(struct lane_queue *queue, struct lane_place place);

/* It must not be empty. */
struct lane_place lane_queue_take(struct lane_queue *queue);

/* Whether the place would be the first. */
static inline bool lane_queue_yields_to(const struct lane_queue *queue, struct lane_place place)
{
    return queue->heap.count == 0 || lane_place_precedes(place, queue->heap.items[0]);
}

#endif
