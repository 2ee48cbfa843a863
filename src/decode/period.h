/*
 * Which instructions become samples.
 *
 * A period of ticks divides time into slots. The trace does not time each instruction, so each is
 * taken to last one tick from the last timing packet, and the one that enters a new slot is chosen.
 */
#ifndef PTSCOPE_DECODE_PERIOD_H
#define PTSCOPE_DECODE_PERIOD_H

#include <stdbool.h>
#include <stdint.h>

#define NEVER UINT64_MAX

struct period {
    enum {
        PERIOD_NONE,
        PERIOD_INSTRUCTIONS,
        PERIOD_TICKS
    } unit;
    uint64_t length; /* not 0; in ticks, a power of two */
};

struct period_phase {
    uint64_t instructions; /* since the last sample */
    uint64_t slot;         /* the start of the last slot that was sampled */
    bool is_running;       /* false from a gap in the trace until the next slot, which is skipped */
};

/* How many instructions from `now` the next sample is, counting itself. Call before each walk. */
uint64_t period_begin_walk(const struct period *period, struct period_phase *phase, uint64_t now);

/* Walks of fewer instructions than this, in all, neither take a sample nor change the phase. */
uint64_t period_quiet_length(const struct period *period, const struct period_phase *phase,
                             uint64_t now);

/* `now` includes the sampled instruction. */
void period_take_sample(const struct period *period, struct period_phase *phase, uint64_t now);

#endif
