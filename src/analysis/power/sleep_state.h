/* What the payloads of MWAIT, PWRE and PWRX packets say. */
#ifndef PTSCOPE_ANALYSIS_POWER_SLEEP_STATE_H
#define PTSCOPE_ANALYSIS_POWER_SLEEP_STATE_H

#include <stdint.h>

struct sleep_state {
    unsigned c_state; /* The number after the C. For a PWRX, the deepest reached. */
    unsigned sub_state;
    unsigned wake_reason; /* It has a bit for each reason. */
};

static inline unsigned payload_nibble(uint64_t payload, unsigned index)
{
    return payload >> 4 * index & 0xf;
}

/* Each payload counts as MWAIT does: 0 is C1, and 15 is C0. */
static inline unsigned payload_c_state(uint64_t payload, unsigned index)
{
    return (payload_nibble(payload, index) + 1) % 16;
}

static inline struct sleep_state sleep_of_mwait(uint64_t payload)
{
    return (struct sleep_state){payload_c_state(payload, 1), payload_nibble(payload, 0), 0};
}

static inline struct sleep_state sleep_of_pwre(uint64_t payload)
{
    return (struct sleep_state){payload_c_state(payload, 3), payload_nibble(payload, 2), 0};
}

static inline struct sleep_state sleep_of_pwrx(uint64_t payload)
{
    return (struct sleep_state){payload_c_state(payload, 0), 0, payload_nibble(payload, 2)};
}

#endif
