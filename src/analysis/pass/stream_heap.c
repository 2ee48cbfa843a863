#include "analysis/pass/stream_heap.h"

bool lane_queue_add(struct lane_queue *queue, struct lane_place place)
{
    if (!vec_reserve(&queue->heap, 1))
        return false;
    struct lane_place *heap = queue->heap.items;
    size_t hole = queue->heap.count++;
    for (; hole && lane_place_precedes(place, heap[(hole - 1) / 2]); hole = (hole - 1) / 2)
        heap[hole] = heap[(hole - 1) / 2];
    heap[hole] = place;
    return true;
}

struct lane_place lane_queue_take(struct lane_queue *queue)
{
    struct lane_place *heap = queue->heap.items;
    struct lane_place first = heap[0];
    size_t count = --queue->heap.count;
    size_t hole = 0;
    for (size_t child = 1; child < count; hole = child, child = 2 * hole + 1) {
        child += child + 1 < count && lane_place_precedes(heap[child + 1], heap[child]);
        if (!lane_place_precedes(heap[child], heap[count]))
            break;
        heap[hole] = heap[child];
    }
    heap[hole] = heap[count];
    return first;
}
