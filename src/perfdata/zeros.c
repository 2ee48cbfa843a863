#include "perfdata/zeros.h"

#include "base/cursor.h"
#include "base/macros.h"

size_t count_leading_zeros(const uint8_t *data, size_t size)
{
    size_t count = 0;
    while (size - count >= sizeof(uint64_t) && load_le(data + count, sizeof(uint64_t)) == 0)
        count += sizeof(uint64_t);
    while (count < size && data[count] == 0)
        count++;
    return count;
}

size_t count_trailing_zeros(const uint8_t *data, size_t size)
{
    size_t count = 0;
    while (count < size && data[size - 1 - count] == 0)
        count++;
    return count;
}

struct zero_run find_zero_run(const uint8_t *data, size_t size, size_t least)
{
    /* Any run that is long enough covers one of the words that are probed. */
    size_t stride = least - sizeof(uint64_t);
    for (size_t at = 0; at + sizeof(uint64_t) <= size; at += stride) {
        if (load_le(data + at, sizeof(uint64_t)) != 0)
            continue;
        struct zero_run run = {at - count_trailing_zeros(data, at),
                               at + count_leading_zeros(data + at, size - at)};
        if (run.end - run.start >= least)
            return run;
    }
    return (struct zero_run){size, size};
}

struct zero_run find_hole(const uint8_t *data, size_t size, size_t limit, size_t least)
{
    struct zero_run run = find_zero_run(data, MIN(size, limit + least), least);
    if (run.start >= limit)
        return (struct zero_run){size, size};
    run.end += count_leading_zeros(data + run.end, size - run.end);
    return run.end < size ? run : (struct zero_run){size, size};
}
