/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The modelled clock, in nanoseconds. Valgrind runs a process's threads one at a time, so they
 * share one clock, which each instruction advances by one. Processes catch up with the latest of
 * them whenever they come back from the kernel, so no effect is ever dated before its cause.
 *
 * The time is kept as a deadline and what is left until then. Translated code thus needs a single
 * subtraction both to advance the clock and to see that a timing packet is due.
 */
#ifndef PTSCOPE_TRACER_CLOCK_H
#define PTSCOPE_TRACER_CLOCK_H

#include "valgrind_core.h"

extern struct clock {
    int64_t left; /* negative once the deadline has passed */
    uint64_t deadline;
} model_clock;

static inline uint64_t clock_now(void)
{
    return model_clock.deadline - (uint64_t)model_clock.left;
}

static inline void clock_set_deadline(uint64_t deadline)
{
    model_clock.left = (int64_t)(deadline - clock_now());
    model_clock.deadline = deadline;
}

/* Exchanges the time with the other processes. */
void clock_synchronize(void);

/* A time for a sideband record: after all of the trace so far, and before all that follows. */
uint64_t clock_stamp(void);

/* Tells the other processes that this one has been running until now. Returns the real time. */
uint64_t clock_note_running(void);

/* When a thread went into the kernel. */
struct wait {
    uint64_t time;
    uint64_t real_time;
};

struct wait clock_begin_wait(void);

/*
 * Adds the real time that a thread spent in the kernel. While other traced threads ran, their
 * instructions have moved the clock, and real time would only add the tracer's own slowness; so
 * that part is left out, unless the wait `was_timed` and would have lasted as long without them.
 */
void clock_end_wait(struct wait wait, bool was_timed);

#endif
