/* When each thread was switched out, according to the recording. It is immutable once read. */
#ifndef PTSCOPE_ANALYSIS_LATENCY_SWITCHES_H
#define PTSCOPE_ANALYSIS_LATENCY_SWITCHES_H

#include "analysis/core/wire.h"
#include "base/map.h"
#include "machine/recording.h"

struct switches {
    struct map threads; /* Keyed by tid. */
    struct arena arena;
    bool are_recorded;
};

struct absence {
    uint64_t switches;
    uint64_t time;
};

/* The caller must deinitialise the result even if this fails. */
MUST_USE struct error *switches_init(const struct recording *recording, struct switches *switches);

void switches_deinit(struct switches *switches);

/* These serve partial results. switches_read() fills a structure that starts as all zeros. */
void switches_write(const struct switches *switches, struct text *out);
MUST_USE struct error *switches_read(struct wire *wire, struct switches *switches);

/* Returns how much of the time from `start` to `end` the thread was on no CPU. */
struct absence switches_between(const struct switches *switches, int32_t tid, uint64_t start,
                                uint64_t end);

#endif
