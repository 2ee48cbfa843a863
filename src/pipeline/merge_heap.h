/*
 * The heap in which streams wait for their turn in a merge.
 *
 * CPUs share the crystal clock, so ties are common, and how the heap breaks them shows in the
 * output. To get perf's order, this heap sifts bottom-up, never moves an entry above an equal one,
 * and takes the right child on a tie.
 */
#ifndef PTSCOPE_PIPELINE_MERGE_HEAP_H
#define PTSCOPE_PIPELINE_MERGE_HEAP_H

#include <stddef.h>
#include <stdint.h>

#include "base/macros.h"

struct waiting_stream {
    uint64_t merge_time;
    uint32_t stream;
};

static ALWAYS_INLINE void merge_heap_move(struct waiting_stream *to,
                                          const struct waiting_stream *from)
{
    /* A whole entry would be loaded as one vector, which stalls on one just written. */
    to->merge_time = from->merge_time;
    to->stream = from->stream;
}

/* Puts a stream into a hole, or above it. The hole after the last entry adds it to the heap. */
static ALWAYS_INLINE void merge_heap_put(struct waiting_stream *heap, size_t hole,
                                         struct waiting_stream input)
{
    for (; hole > 0 && heap[(hole - 1) / 2].merge_time > input.merge_time; hole = (hole - 1) / 2)
        merge_heap_move(&heap[hole], &heap[(hole - 1) / 2]);
    merge_heap_move(&heap[hole], &input);
}

/* Returns the earlier child of an entry that has two. */
static ALWAYS_INLINE size_t merge_heap_child(const struct waiting_stream *heap, size_t parent)
{
    return 2 * parent + 1 + (heap[2 * parent + 2].merge_time <= heap[2 * parent + 1].merge_time);
}

/* Removes the first entry of a heap whose last is at an index. */
static ALWAYS_INLINE void merge_heap_remove_first(struct waiting_stream *heap, size_t last)
{
    size_t hole = 0;
    /* Each level would wait for the one above, so this compares both pairs of grandchildren. */
    while (4 * hole + 6 <= last) {
        size_t child = merge_heap_child(heap, hole);
        size_t left = merge_heap_child(heap, 2 * hole + 1),
               right = merge_heap_child(heap, 2 * hole + 2);
        size_t grandchild = right ^ ((left ^ right) & -(child & 1));
        merge_heap_move(&heap[hole], &heap[child]);
        merge_heap_move(&heap[child], &heap[grandchild]);
        hole = grandchild;
    }
    while (2 * hole + 1 <= last) {
        size_t child = 2 * hole + 1 < last ? merge_heap_child(heap, hole) : last;
        merge_heap_move(&heap[hole], &heap[child]);
        hole = child;
    }
    if (hole != last)
        merge_heap_put(heap, hole,
                       (struct waiting_stream){heap[last].merge_time, heap[last].stream});
}

#endif
