#include "analysis/counts/instruction_timer.h"

void instruction_timer_seek(struct instruction_timer *timer, uint32_t instruction, uint64_t lead_in)
{
    const struct interval *interval = timer->interval ?: timer->clock->intervals.items;
    while (interval[1].first <= instruction)
        interval++;
    timer->interval = interval;
    timer->count = interval_count(interval);
    timer->pace = interval_pace(interval);
    timer->done = instruction - MIN(instruction, interval->first);
    timer->passed = time_at_pace(timer->pace, timer->done);
    timer->owed = timer->done ? 0 : batch_clock_owed_before(timer->clock, interval, lead_in);
}

void instruction_timer_take_any(struct instruction_timer *timer, uint64_t *times, uint32_t count)
{
    for (uint64_t *end = times + count; times < end;) {
        if (timer->done == timer->count)
            instruction_timer_seek(timer, timer->interval[1].first, 0);
        uint32_t done = timer->done;
        uint32_t last = done + (uint32_t)MIN((size_t)(end - times), timer->count - done);
        uint64_t passed = timer->passed - timer->owed;
        while (done < last) {
            uint64_t time = time_at_pace(timer->pace, ++done);
            *times++ += time - passed;
            passed = time;
        }
        timer->done = done;
        timer->passed = passed;
        timer->owed = 0;
    }
}

/* Writes `start` plus the time of each number of instructions above `done`, up to `last` or beyond.
 */
static ALWAYS_INLINE void put_borders(uint32_t *out, uint32_t start, double pace, uint32_t done,
                                      uint32_t last)
{
    typedef double doubles __attribute__((vector_size(TIME_LANES * sizeof(double))));
    typedef int32_t integers __attribute__((vector_size(sizeof(time_lanes))));
    integers counts = (integers){1, 2, 3, 4} + (int32_t)done;
    for (const uint32_t *end = out + (last - done); out < end;
         out += TIME_LANES, counts += TIME_LANES) {
        /* This is time_at_pace() in each lane. */
        doubles exact = __builtin_convertvector(counts, doubles) * pace;
        time_lanes times = (time_lanes) __builtin_convertvector(exact, integers) + start;
        memcpy(out, &times, sizeof(times));
    }
}

void time_table_fill(struct time_table *table, const struct instruction_timer *timer,
                     uint32_t count)
{
    const struct interval *interval = timer->interval;
    uint32_t done = timer->done, filled = 0;
    uint64_t owed = timer->owed, passed = timer->passed, time = 0;
    count = MIN(count, (uint32_t)TABLE_INSTRUCTIONS);
    table->first = interval->first + done;
    table->borders[0] = 0;
    /* The lanes beyond an interval's end must fit in 31 bits too. */
    for (; filled < count && interval->busy < INT32_MAX / (TIME_LANES + 1); interval++) {
        uint32_t last = done + MIN(interval_count(interval) - done, count - filled);
        if (unlikely(last == done)) {
            owed += done ? 0 : interval->busy;
        } else {
            double pace = interval_pace(interval);
            uint64_t start = time + owed - passed;
            time = start + time_at_pace(pace, last);
            if (unlikely((time | owed) >> TABLE_TIME_BITS))
                break;
            put_borders(&table->borders[filled + 1], (uint32_t)start, pace, done, last);
            filled += last - done;
            owed = 0;
        }
        done = 0;
        passed = 0;
    }
    table->end = table->first + filled;
}
