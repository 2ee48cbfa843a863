/* The TSC, which times a software recording, and how it relates to CLOCK_MONOTONIC. */
#ifndef PTSCOPE_RECORD_SOFTWARE_TSC_H
#define PTSCOPE_RECORD_SOFTWARE_TSC_H

#include "perfdata/pt_info.h"

/* Both clocks at one moment. */
struct tsc_reading {
    uint64_t ticks;
    uint64_t nanoseconds;
};

struct tsc {
    struct tsc_reading first;
    struct tsc_reading latest;
    struct time_conversion conversion; /* the recording's, which never changes */
    uint32_t ticks_per_crystal_tick;   /* of an imagined crystal of about 25 MHz, for MTC packets */
    uint8_t bus_ratio;                 /* the TSC's frequency over 100 MHz */
};

static inline uint64_t tsc_now(void)
{
    return __builtin_ia32_rdtsc();
}

/* The rate is measured between these two calls. The second waits until a few ms have passed. */
void tsc_begin_calibration(struct tsc *tsc);
void tsc_finish_calibration(struct tsc *tsc);

/* The two clocks drift apart, so read them again before converting recent times of the kernel's. */
void tsc_update(struct tsc *tsc);
uint64_t tsc_from_monotonic(const struct tsc *tsc, uint64_t nanoseconds);

#endif
