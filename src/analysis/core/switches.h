/* When each thread was switched out, according to the recording. It is immutable once read. */
#ifndef PTSCOPE_ANALYSIS_CORE_SWITCHES_H
#define PTSCOPE_ANALYSIS_CORE_SWITCHES_H

#include "analysis/core/wire.h"
#include "base/map.h"
#include "machine/recording.h"

/* All zeros has none. */
struct switches {
    struct map threads; /* Keyed by tid. */
    struct arena arena;
    bool are_recorded;
};

struct absence {
    uint64_t switches;
    uint64_t time;
    uint64_t preempted; /* The part of that time which began while the thread could still run. */
};

static inline struct absence absence_plus(struct absence a, struct absence b)
{
    return (struct absence){a.switches + b.switches, a.time + b.time, a.preempted + b.preempted};
}

/* A period of time, without its end. */
struct time_span {
    uint64_t start;
    uint64_t end;
};

/* The caller must deinitialise the result even if this fails. */
MUST_USE struct error *switches_init(const struct recording *recording, struct switches *switches);

void switches_deinit(struct switches *switches);

/* These serve partial results. switches_read() fills a structure that starts as all zeros. */
void switches_write(const struct switches *switches, struct text *out);
MUST_USE struct error *switches_read(struct wire *wire, struct switches *switches);

/* Returns how much of a period the thread was on no CPU. */
struct absence switches_during(const struct switches *switches, int32_t tid,
                               struct time_span period);

/* Returns the period around `time` in which the thread was on a CPU, which may be empty. */
struct time_span switches_presence(const struct switches *switches, int32_t tid, uint64_t time);

/* Returns until when a thread slept that entered the kernel at `time`, or that time if it did not.
 */
uint64_t switches_sleep_after(const struct switches *switches, int32_t tid, uint64_t time);

/* These return the first or the longest part of a period in which the thread slept, or zeros. */
struct time_span switches_first_sleep(const struct switches *switches, int32_t tid,
                                      struct time_span period);
struct time_span switches_longest_sleep(const struct switches *switches, int32_t tid,
                                        struct time_span period);

#endif
