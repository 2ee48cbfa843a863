#include <assert.h>

#include "pipeline/pipeline.h"

bool stream_heap_add(struct stream_heap *heap, struct stream_position position)
{
    if (!vec_reserve(&heap->positions, 1))
        return false;
    struct stream_position *items = heap->positions.items;
    size_t hole = heap->positions.count++;
    for (; hole && stream_position_precedes(position, items[(hole - 1) / 2]); hole = (hole - 1) / 2)
        items[hole] = items[(hole - 1) / 2];
    items[hole] = position;
    return true;
}

size_t stream_heap_take(struct stream_heap *heap)
{
    assert(heap->positions.count > 0);
    struct stream_position *items = heap->positions.items;
    size_t earliest = items[0].stream;
    size_t count = --heap->positions.count;
    size_t hole = 0;
    for (size_t child = 1; child < count; hole = child, child = 2 * hole + 1) {
        child += child + 1 < count && stream_position_precedes(items[child + 1], items[child]);
        if (!stream_position_precedes(items[child], items[count]))
            break;
        items[hole] = items[child];
    }
    items[hole] = items[count];
    return earliest;
}
