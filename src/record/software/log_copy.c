#include "record/software/log_copy.h"

#include <string.h>

static uint64_t window_from(uint64_t end, uint64_t size)
{
    return end > size ? ROUND_UP(end - size, TRACER_WINDOW_SIZE) : 0;
}

uint64_t log_copy_earliest(uint64_t end, uint64_t log_size)
{
    return window_from(end, log_size / 4 * 3);
}

struct error *log_copy_fill(struct log_copy *copy, const struct tracer_slot *slot,
                            uint64_t log_size)
{
    copy->base = copy->start & -(uint64_t)TRACER_WINDOW_SIZE;
    if (copy->start >= copy->end)
        return NULL;
    size_t size = ROUND_UP(copy->end - copy->base, TRACER_WINDOW_SIZE);
    size_t offset = copy->base & (log_size - 1), first_size = MIN(size, log_size - offset);
    copy->bytes = aligned_alloc(TRACER_WINDOW_SIZE, size);
    TRY_ALLOC(copy->bytes);
    memcpy(copy->bytes, link_log(slot) + offset, first_size);
    memcpy(copy->bytes + first_size, link_log(slot), size - first_size);
    atomic_thread_fence(memory_order_seq_cst);
    uint64_t intact = window_from(slot->position + TRACER_CHUNK_SIZE, log_size);
    copy->start = MIN(MAX(copy->start, intact), copy->end);
    return NULL;
}

void log_copies_drop(log_copies *copies, uint64_t end)
{
    size_t count = 0;
    while (count < copies->count && copies->items[count].end <= end)
        free(copies->items[count++].bytes);
    copies->count -= count;
    if (copies->count)
        memmove(copies->items, copies->items + count, copies->count * sizeof(*copies->items));
    else
        vec_deinit(copies);
}
