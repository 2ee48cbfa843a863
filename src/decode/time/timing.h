/*
 * The rules for the time of an instruction or a step. The core and every fast loop use these.
 *
 * A time passes three stages. It is read from a timing packet into the clock. It applies from the
 * branch that uses the next TNT or TIP, since the code up to there ran before the packet was
 * written. It shows, which means that it is in the output, from the next step on. For these rules
 * every taken branch counts as a step, like a sample or an event, even if no `struct step` is
 * written for it.
 */
#ifndef PTSCOPE_DECODE_TIME_TIMING_H
#define PTSCOPE_DECODE_TIME_TIMING_H

#include <string.h>

#include "decode/time/clock.h"

/*
 * The core cycles spent while tracing, for IPC. They are the sum of the CYC packets or, in a trace
 * without any, the elapsed time at the current frequency.
 */
struct cycle_count {
    uint64_t total;       /* up to the last timing packet */
    uint64_t applied;     /* the total when the clock last applied */
    uint64_t at_exact;    /* the total at the last step for which it was exact */
    uint64_t origin;      /* without CYC, the total at `origin_time` */
    uint64_t origin_time; /* without CYC, the time from which the frequency has been the same */
    bool is_exact;        /* the total is that of the branch that uses the next packet */
};

/* Leaves the padding alone, since seams compare it too. */
static inline void cycle_count_copy(struct cycle_count *to, const struct cycle_count *from)
{
    memcpy(to, from, offsetof(struct cycle_count, is_exact) + sizeof(from->is_exact));
}

/*
 * `applied` and `since_applied` are in another order than their sources. Otherwise a compiler would
 * copy both as one vector, whose load stalls on the two values that were just stored.
 */
struct timing {
    struct clock clock;        /* the time that has been read */
    uint64_t since_clock;      /* the instructions since a packet last told the time */
    uint64_t since_applied;    /* the instructions since the time that last applied */
    uint64_t shown;            /* the time of the last step, which may be an estimate */
    uint64_t applied;          /* the clock's time when it last applied */
    struct cycle_count cycles; /* kept only if they are wanted */
};

/* How far the code has got through the last TNT, TIP or FUP that was read. */
enum packet_use {
    PACKET_UNUSED,
    PACKET_PARTLY_USED,
    PACKET_USED_UP,
};

/* Whether the clock applies at a step, or at a conditional branch that is not taken. */
static ALWAYS_INLINE bool clock_applies(bool is_step, enum packet_use use)
{
    return is_step ? use != PACKET_UNUSED : use == PACKET_USED_UP;
}

static inline void timing_apply(struct timing *timing)
{
    timing->applied = timing->clock.time;
    timing->since_applied = timing->since_clock;
    timing->cycles.applied = timing->cycles.total;
}

/* Returns the time of a step that no packet dates, such as an error or an entry to user space. */
static inline uint64_t timing_estimate(const struct timing *timing, const struct clock_rates *rates)
{
    return clock_estimate(&timing->clock, rates, timing->applied, timing->since_applied);
}

/* Counts elapsed time as cycles from here on, as where tracing is enabled. */
void timing_resume_cycles(struct timing *timing);

/* Counts the cycles of a timing packet that the clock has taken. `old_ratio` is from before it. */
void timing_count_cycles(struct timing *timing, const struct clock_rates *rates,
                         const struct packet *packet, unsigned old_ratio, bool is_tracing,
                         bool in_psb);

#endif
