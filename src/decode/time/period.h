/*
 * Which instructions become samples. Below, `now` is the time of the last timing packet in ticks,
 * plus the instructions that have run since, which count as one tick each, as in perf.
 */
#ifndef PTSCOPE_DECODE_TIME_PERIOD_H
#define PTSCOPE_DECODE_TIME_PERIOD_H

#include "decode/time/clock.h"

struct period {
    enum {
        PERIOD_NONE,
        PERIOD_INSTRUCTIONS,
        PERIOD_TICKS
    } unit;
    uint64_t length; /* not 0; in ticks, a power of two */
};

/* It starts as zeros, and seams compare it bytewise. */
struct period_state {
    uint64_t instructions; /* since the last sample; the decoder adds to it */
    uint64_t interval;     /* the first tick of the last interval that counts as sampled */
    bool is_running;       /* the trace has entered a new interval since its last gap */
};

/*
 * Returns how many instructions from `now` the next sample is, counting the sample itself, or NEVER
 * if none are wanted. The core calls it before each block and after each sample.
 */
uint64_t period_next_sample(const struct period *period, struct period_state *state, uint64_t now);

/*
 * Returns a distance of at least 1, in instructions plus ticks. Before it, no sample is due and the
 * state does not change, so the fast path may run that far without calling the other functions.
 */
uint64_t period_safe_distance(const struct period *period, const struct period_state *state,
                              uint64_t now);

/* Notes that an instruction, which `now` includes, has become a sample. */
void period_take_sample(const struct period *period, struct period_state *state, uint64_t now);

/* Notes that tracing has stopped, or that the trace starts afresh. */
void period_note_gap(struct period_state *state);

#endif
