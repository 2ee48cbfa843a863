#include "perfdata/zeros.h"

#include "base/cursor.h"

size_t count_leading_zeros(const uint8_t *data, size_t size)
{
    size_t count = 0;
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
