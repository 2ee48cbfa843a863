/* The AUXTRACE_INFO record of an Intel PT recording, and the clock conversion that it holds. */
#ifndef PTSCOPE_PERFDATA_PT_INFO_H
#define PTSCOPE_PERFDATA_PT_INFO_H

#include "perfdata/file.h"

/* These are the bits of the PT event's attr.config, which follows the IA32_RTIT_CTL register. */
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

/* Returns the value of one of the fields above. */
static inline unsigned pt_config_field(uint64_t config, uint64_t mask)
{
    return mask ? (unsigned)((config & mask) >> __builtin_ctzll(mask)) : 0;
}

/* Unless the pass-through bit is set, the kernel traces branches whatever the config says. */
static inline bool pt_config_has_branches(uint64_t config)
{
    return !(config & PT_CONFIG_PASS_THROUGH) || config & PT_CONFIG_BRANCH;
}

#define NANOSECONDS_PER_SECOND UINT64_C(1000000000)
#define BUS_CLOCK_HERTZ 100000000ULL /* the unit of the non-turbo and core-to-bus ratios */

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

/*
 * The clock may begin long after the TSC did, so a damaged timestamp can lie before it, and perf's
 * time then wraps around. This gives the first nanosecond instead, and so keeps the order of times.
 */
static inline uint64_t ticks_to_ordered_time(const struct time_conversion *clock, uint64_t ticks)
{
    uint64_t time = ticks_to_time(clock, ticks);
    uint64_t latest = (clock->zero - 1) & -(clock->zero >> 63);
    return unlikely(time - 1 > latest - 1) ? 1 : time;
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

/* This tells which records say what thread a CPU runs. */
enum pt_switch_source {
    PT_SWITCH_NONE,
    PT_SWITCH_TRACEPOINT,
    PT_SWITCH_PER_TASK,
    PT_SWITCH_CPU_WIDE,
};

/* These are the record's 64-bit fields. The filter and the Event Trace capability follow them. */
enum pt_info_field {
    PT_INFO_PMU_TYPE,
    PT_INFO_TIME_SHIFT,
    PT_INFO_TIME_MULTIPLIER,
    PT_INFO_TIME_ZERO,
    PT_INFO_HAS_TIME_ZERO,
    PT_INFO_TSC_BIT,
    PT_INFO_NORETCOMP_BIT,
    PT_INFO_SWITCHES,
    PT_INFO_SNAPSHOT,
    PT_INFO_PER_CPU,
    PT_INFO_MTC_BIT,
    PT_INFO_MTC_PERIOD_MASK,
    PT_INFO_TSC_RATIO_NUMERATOR,
    PT_INFO_TSC_RATIO_DENOMINATOR,
    PT_INFO_CYC_BIT,
    PT_INFO_MAX_NONTURBO_RATIO,
    PT_INFO_FILTER_LENGTH,
    PT_INFO_FIELD_COUNT,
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

/* Sets the five masks to the hardware's, the clock to one tick a nanosecond, and the rest to 0. */
void pt_info_init(uint32_t pmu_type, struct pt_info *info);

/* Returns whether an AUXTRACE_INFO record describes Intel PT, rather than another kind of trace. */
bool pt_info_matches(const struct perf_record *record);

/* Parses a record that pt_info_matches() accepts. `filter` then points into the record. */
MUST_USE struct error *pt_info_parse(const struct perf_record *record, struct pt_info *info);

/* Returns the conversion for a counter that ticks `hertz` times a second, with no offset. */
struct time_conversion time_conversion_for(uint64_t hertz);

#endif
