/*
 * A period in ticks cuts time into intervals of that length, and aims at one sample for each. Which
 * tick that is follows perf, and tests/scenarios/periods has an example of every rule.
 */
#include "decode/time/period.h"

#include <assert.h>

/* An interval is named by its first tick. */
static uint64_t interval_of(const struct period *period, uint64_t tick)
{
    assert((period->length & (period->length - 1)) == 0);
    return tick & ~(period->length - 1);
}

/* Whether the next instruction is the first since a gap to fall into a new interval. */
static bool starts_running(const struct period *period, const struct period_state *state,
                           uint64_t now)
{
    return period->unit == PERIOD_TICKS && !state->is_running &&
           interval_of(period, now + 1) > state->interval;
}

static uint64_t distance_to_sample(const struct period *period, const struct period_state *state,
                                   uint64_t now)
{
    if (period->unit == PERIOD_NONE)
        return NEVER;
    if (period->unit == PERIOD_INSTRUCTIONS)
        return period->length - MIN(state->instructions, period->length - 1);

    /*
     * The aim is the first tick after the interval or, just after a gap, the last tick in it. It
     * is never more than a period away, even where instructions have outrun the clock.
     */
    uint64_t aim = state->interval + period->length - !state->is_running;
    return aim > now ? MIN(aim - now, period->length) : 1;
}

uint64_t period_next_sample(const struct period *period, struct period_state *state, uint64_t now)
{
    bool starts = starts_running(period, state, now);
    if (starts)
        state->interval = interval_of(period, now + 1);
    uint64_t distance = distance_to_sample(period, state, now);
    state->is_running |= starts;
    return distance;
}

uint64_t period_safe_distance(const struct period *period, const struct period_state *state,
                              uint64_t now)
{
    return starts_running(period, state, now) ? 1 : distance_to_sample(period, state, now);
}

void period_take_sample(const struct period *period, struct period_state *state, uint64_t now)
{
    state->instructions = 0;
    /* Each sample uses up one more interval, and all that the time has skipped. */
    if (period->unit == PERIOD_TICKS)
        state->interval = MAX(interval_of(period, now), state->interval + period->length);
}

void period_note_gap(struct period_state *state)
{
    state->is_running = false;
}
