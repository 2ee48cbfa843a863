/* The AUXTRACE_INFO record of an Intel PT recording, and the clock conversion that it holds. */
#ifndef PTSCOPE_PERFDATA_PT_INFO_H
#define PTSCOPE_PERFDATA_PT_INFO_H

#include "perfdata/file.h"

/* Bits of the PT event's attr.config, which follows the IA32_RTIT_CTL register. */
#define PT_CONFIG_PASS_THROUGH (1ULL << 0)
#define PT_CONFIG_CYC (1ULL << 1)
#define PT_CONFIG_POWER_EVENTS (1ULL << 4)
#define PT_CONFIG_FUP_ON_PTW (1ULL << 5)
#define PT_CONFIG_MTC (1ULL << 9)
#define PT_CONFIG_TSC (1ULL << 10)
#define PT_CONFIG_NORETCOMP (1ULL << 11)
#define PT_CONFIG_PTW (1ULL << 12)
#define PT_CONFIG_BRANCH (1ULL << 13)
#define PT_CONFIG_MTC_PERIOD (0xfULL << 14)
#define PT_CONFIG_CYC_THRESHOLD (0xfULL << 19)
#define PT_CONFIG_PSB_PERIOD (0xfULL << 24)
#define PT_CONFIG_EVENT_TRACE (1ULL << 31)
#define PT_CONFIG_NO_TNT (1ULL << 55)

/* The value of one of the fields above. */
static inline unsigned pt_config_field(uint64_t config, uint64_t mask)
{
    return mask ? (unsigned)((config & mask) >> __builtin_ctzll(mask)) : 0;
}

/* `shift` is below 64 and `multiplier` is not 0. */
struct time_conversion {
    uint64_t zero;
    uint32_t multiplier;
    uint16_t shift;
};

static inline uint64_t ticks_to_time(const struct time_conversion *clock, uint64_t ticks)
{
    uint64_t low = ticks & ((1ULL << clock->shift) - 1);
    return clock->zero + (ticks >> clock->shift) * clock->multiplier +
           (low * clock->multiplier >> clock->shift);
}

static inline uint64_t duration_to_ticks(const struct time_conversion *clock, uint64_t nanoseconds)
{
    uint64_t rest = nanoseconds % clock->multiplier;
    return (nanoseconds / clock->multiplier << clock->shift) +
           (rest << clock->shift) / clock->multiplier;
}

static inline uint64_t time_to_ticks(const struct time_conversion *clock, uint64_t time)
{
    return duration_to_ticks(clock, time - clock->zero);
}

/* Which records say what thread a CPU runs. */
enum pt_switch_source {
    PT_SWITCH_NONE,
    PT_SWITCH_TRACEPOINT,
    PT_SWITCH_PER_TASK,
    PT_SWITCH_CPU_WIDE,
};

/* Fields that an old file lacks are 0. */
struct pt_info {
    uint32_t pmu_type;
    struct time_conversion clock;
    bool has_time_zero;
    uint64_t tsc_bit;
    uint64_t noretcomp_bit;
    enum pt_switch_source switches;
    bool snapshot;
    bool per_cpu;
    uint64_t mtc_bit;
    uint64_t mtc_period_mask;
    uint32_t tsc_ratio_numerator; /* TSC ticks to crystal clock ticks */
    uint32_t tsc_ratio_denominator;
    uint64_t cyc_bit;
    uint32_t max_nonturbo_ratio;
    const char *filter; /* NULL if there is none */
    bool has_event_trace;
};

#endif
