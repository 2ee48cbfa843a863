/* The system's clocks, in nanoseconds. */
#ifndef PTSCOPE_BASE_MONOTONIC_H
#define PTSCOPE_BASE_MONOTONIC_H

#include <stdint.h>
#include <time.h>

#include "base/macros.h"

/* A file can have any date, so one that does not fit becomes the nearest that does. */
static inline int64_t timespec_ns(struct timespec time)
{
    const int64_t limit = INT64_MAX / 1000000000 - 1;
    return MAX(MIN(time.tv_sec, limit), -limit) * 1000000000 + time.tv_nsec;
}

static inline int64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return timespec_ns(now);
}

static inline uint64_t monotonic_ns(void)
{
    return (uint64_t)clock_ns(CLOCK_MONOTONIC);
}

#endif
