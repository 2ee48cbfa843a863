#include "ranges.h"

#include <sys/mman.h>

enum {
    FIRST_CAPACITY = 512,
    LONGEST_INSTRUCTION = 15,
};

/* Sorted from the highest address down, since the kernel puts new mappings below the old. */
static struct tracer_range *ranges;
static size_t count;
static size_t capacity;

/* How many ranges end after the address. */
static size_t count_ending_after(uint64_t address)
{
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (ranges[middle].end > address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct tracer_range *ranges_from(uint64_t address)
{
    size_t index = count_ending_after(address);
    return index ? &ranges[index - 1] : NULL;
}

static bool grow(void)
{
    size_t new_capacity = MAX(2 * capacity, FIRST_CAPACITY);
    struct tracer_range *grown =
        memory_map(0, new_capacity * sizeof(*ranges), PROT_READ | PROT_WRITE);
    if (!grown)
        return false;
    memcpy(grown, ranges, count * sizeof(*ranges));
    if (ranges)
        memory_unmap(ranges, capacity * sizeof(*ranges));
    ranges = grown;
    capacity = new_capacity;
    return true;
}

bool ranges_set(struct tracer_range range)
{
    if (count + 2 > capacity && !grow())
        return false;
    size_t end = count_ending_after(range.start);
    size_t first = end;
    while (first && ranges[first - 1].start < range.end)
        first--;

    struct tracer_range pieces[3];
    size_t piece_count = 0;
    if (first < end && ranges[first].end > range.end)
        pieces[piece_count++] =
            (struct tracer_range){range.end, ranges[first].end, ranges[first].flags};
    if (range.flags)
        pieces[piece_count++] = range;
    if (first < end && ranges[end - 1].start < range.start)
        pieces[piece_count++] =
            (struct tracer_range){ranges[end - 1].start, range.start, ranges[end - 1].flags};

    if (first + piece_count != end)
        memmove(ranges + first + piece_count, ranges + end, (count - end) * sizeof(*ranges));
    memcpy(ranges + first, pieces, piece_count * sizeof(*ranges));
    count = count + piece_count - (end - first);
    return true;
}

static bool is_code_at(const struct tracer_range *range, uint64_t address)
{
    return range && range->start <= address && (range->flags & TRACER_RANGE_EXECUTABLE);
}

struct tracer_range ranges_code_at(uint64_t address)
{
    const struct tracer_range *range = ranges_from(address);
    if (!is_code_at(range, address))
        return (struct tracer_range){0};

    /* One instruction may lie across two mappings. */
    struct tracer_range code = *range;
    const struct tracer_range *next =
        code.end - address < LONGEST_INSTRUCTION ? ranges_from(code.end) : NULL;
    if (is_code_at(next, code.end)) {
        code.end = next->end;
        code.flags &= next->flags;
    }
    return code;
}

void ranges_release(void)
{
    if (ranges)
        memory_unmap(ranges, capacity * sizeof(*ranges));
    ranges = NULL;
    count = capacity = 0;
}
