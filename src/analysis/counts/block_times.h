/*
 * Sums the times at the borders of a block's instructions, over its runs. An instruction's time is
 * then the difference of two sums, and a whole run takes only a few additions of vectors.
 */
#ifndef PTSCOPE_ANALYSIS_COUNTS_BLOCK_TIMES_H
#define PTSCOPE_ANALYSIS_COUNTS_BLOCK_TIMES_H

#include "analysis/counts/instruction_timer.h"

enum {
    /* The sums wrap, so they must be settled after so many runs along either edge of the block. */
    RUNS_TO_SETTLE = 1 << (31 - TABLE_TIME_BITS),
    /* Most blocks need no more vectors than this, so that their loop is well predicted. */
    FEWEST_BORDER_VECTORS = 2,
};

/* Returns how many vectors the sums of a block of so many instructions take. */
static inline size_t block_times_size(unsigned count)
{
    return MAX(count / TIME_LANES + 1, (unsigned)FEWEST_BORDER_VECTORS);
}

static ALWAYS_INLINE void time_lanes_add(time_lanes *sum, const uint32_t *borders)
{
    time_lanes times;
    memcpy(&times, borders, sizeof(times));
    *sum += times;
}

/* Adds a run, whose borders lie in a time table. */
static ALWAYS_INLINE void block_times_add(time_lanes *sums, const uint32_t *borders, unsigned count)
{
    for (size_t i = 0; i < FEWEST_BORDER_VECTORS; i++)
        time_lanes_add(&sums[i], borders + i * TIME_LANES);
    for (size_t i = FEWEST_BORDER_VECTORS; unlikely(i * TIME_LANES <= count); i++)
        time_lanes_add(&sums[i], borders + i * TIME_LANES);
}

/* Adds the time of each instruction to `times`, and clears the sums. */
static inline void block_times_settle(time_lanes *sums, uint64_t *times, unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        times[i] +=
            sums[(i + 1) / TIME_LANES][(i + 1) % TIME_LANES] - sums[i / TIME_LANES][i % TIME_LANES];
    memset(sums, 0, block_times_size(count) * sizeof(*sums));
}

#endif
