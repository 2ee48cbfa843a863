/* Weighs the releases that threads made during a wait, any of which may have ended it. */
#ifndef PTSCOPE_ANALYSIS_LATENCY_RELEASES_H
#define PTSCOPE_ANALYSIS_LATENCY_RELEASES_H

#include "analysis/core/switches.h"
#include "base/vec.h"

struct release {
    int32_t tid;
    uint32_t count; /* How many this stands for, of which it is the last. */
    uint64_t time;
};

typedef VEC(struct release) release_list;

/* Leaves one entry for each thread, in order of tid. Releases that come close together are one. */
void releases_sum_up(release_list *releases);

/* Returns a thread's entry in a list that is summed up, or NULL. */
const struct release *releases_find(const release_list *releases, int32_t tid);

/* Whether `a` is less likely than `b` to lie so near the wait's end by chance. */
bool release_fits_better(const struct release *a, const struct release *b, struct time_span wait);

/* Whether chance does not explain a release, as it does for a thread that releases all the time. */
bool release_is_telling(const struct release *release, struct time_span wait, bool may_time_out);

#endif
