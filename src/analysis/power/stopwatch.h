/* A clock for one stream that runs only while the time, and the CPU's thread, are selected. */
#ifndef PTSCOPE_ANALYSIS_POWER_STOPWATCH_H
#define PTSCOPE_ANALYSIS_POWER_STOPWATCH_H

#include "samples/selection.h"

struct stopwatch {
    const struct decode_setup *setup;
    const struct selection *selection;
    const struct cpu_change *changes; /* those that are still to come */
    size_t change_count;
    bool selects_thread;
    size_t next_range;
    uint64_t now;
};

void stopwatch_init(const struct decode_setup *setup, const struct selection *selection,
                    const struct stream *stream, struct stopwatch *stopwatch);

/* The selected nanoseconds since the last call. It never goes back. */
uint64_t stopwatch_advance(struct stopwatch *stopwatch, uint64_t time);

#endif
