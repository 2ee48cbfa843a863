/*
 * The trace that a recording lacks, as far as that shows without decoding.
 *
 * A decoder sees a loss only in its own stream. But a thread may leave a CPU whose trace is whole,
 * run on one whose trace is missing, and come back to the very address at which it had paused, as a
 * server does that waits in one system call. Only the switch records show such an unseen run, and
 * the calls that were open during it have no known end.
 */
#ifndef PTSCOPE_ANALYSIS_PASS_MISSING_H
#define PTSCOPE_ANALYSIS_PASS_MISSING_H

#include "pipeline/pipeline.h"
#include "samples/selection.h"

enum missing_cause {
    MISSING_CUT_OFF,     /* A process went on after the one that was being recorded had ended. */
    MISSING_OVERWRITTEN, /* A ring wrapped over a thread's run, and another kept an earlier one. */
};

struct missing_gap {
    enum missing_cause cause;
    struct origin origin;
};

struct unseen_run {
    uint64_t ticks; /* When the thread came to the CPU, or when that CPU's trace broke off. */
    struct thread_view thread;
};

struct missing_trace {
    const struct recording *recording;
    VEC(struct missing_gap) gaps; /* Those of which no record and no packet tells. */
    VEC(struct unseen_run) runs;
    struct stream_heap untaken; /* Its positions hold indexes of `runs` in place of streams. */
};

/* The result must be deinitialised even if this fails. */
MUST_USE struct error *missing_trace_init(const struct recording *recording,
                                          struct missing_trace *missing);

void missing_trace_deinit(struct missing_trace *missing);

/* Adds the runs in a hole that a decoder has met at a time and an offset of a CPU's stream. */
MUST_USE struct error *missing_trace_add_hole(struct missing_trace *missing,
                                              const struct stream *stream, uint64_t ticks,
                                              uint64_t offset);

/* Takes the earliest run that is left, if it is before `ticks`. Otherwise returns NULL. */
const struct unseen_run *missing_trace_take_run(struct missing_trace *missing, uint64_t ticks);

/*
 * Counts the selected gaps that are in no stream: those above, damage to the file, and lost
 * records. The kernel's losses of trace are left to the caller.
 */
MUST_USE struct error *missing_trace_count_gaps(const struct missing_trace *missing,
                                                const struct selection *selection, uint64_t *count);

/* Adds the processes that were cut off to the gaps. This is cut_off.c, for missing.c alone. */
MUST_USE struct error *missing_trace_find_cut_off(struct missing_trace *missing);

#endif
