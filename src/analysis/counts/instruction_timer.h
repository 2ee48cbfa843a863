/* An instruction timer gives the busy time of one instruction after another, by a batch's clock. */
#ifndef PTSCOPE_ANALYSIS_COUNTS_INSTRUCTION_TIMER_H
#define PTSCOPE_ANALYSIS_COUNTS_INSTRUCTION_TIMER_H

#include "analysis/core/batch_clock.h"

struct instruction_timer {
    const struct batch_clock *clock;
    const struct interval *interval;
    uint32_t done;  /* How many of the interval's instructions have been passed. */
    uint32_t count; /* How many it has. */
    double pace;
    uint64_t passed; /* Their time. */
    uint64_t owed;   /* Busy time that no instruction had, and that the next will get. */
};

/* Moves a timer on to an instruction. Start with `clock` set, and the rest as zeros. */
void instruction_timer_seek(struct instruction_timer *timer, uint32_t instruction,
                            uint64_t lead_in);

/* Does what instruction_timer_take() does, wherever the instructions lie. */
void instruction_timer_take_any(struct instruction_timer *timer, uint64_t *times, uint32_t count);

/* Adds the times of the next `count` instructions to `times`. */
static ALWAYS_INLINE void instruction_timer_take(struct instruction_timer *timer,
                                                 uint64_t *restrict times, uint32_t count)
{
    if (unlikely(timer->owed || count > timer->count - timer->done)) {
        instruction_timer_take_any(timer, times, count);
        return;
    }
    const double pace = timer->pace;
    uint64_t passed = timer->passed;
    for (uint32_t i = 0; i < count; i++) {
        uint64_t time = time_at_pace(pace, timer->done + i + 1);
        times[i] += time - passed;
        passed = time;
    }
    timer->done += count;
    timer->passed = passed;
}

enum {
    TIME_LANES = 4,
    TABLE_INSTRUCTIONS = 2048,
    TABLE_TIME_BITS = 20, /* A table's instructions take less than so many bits of nanoseconds. */
};

typedef uint32_t time_lanes __attribute__((vector_size(TIME_LANES * sizeof(uint32_t))));

/* The times of some consecutive instructions, in a form that can be added several at once. */
struct time_table {
    uint32_t first; /* How many of the batch's instructions come before them. */
    uint32_t end;
    /* The time before each, and after the last. What lies beyond that may be read, but means
     * nothing. */
    uint32_t borders[TABLE_INSTRUCTIONS + 1 + 2 * TIME_LANES];
};

/* Fills a table from where a timer is, with at most `count` instructions, and perhaps with none. */
void time_table_fill(struct time_table *table, const struct instruction_timer *timer,
                     uint32_t count);

#endif
