#include "perfdata/pt_info.h"

#include <inttypes.h>

#include "base/cursor.h"
#include "perfdata/format.h"

enum {
    FIELDS_OFFSET = sizeof(struct perf_event_header) + 2 * sizeof(uint32_t),
};

void pt_info_init(uint32_t pmu_type, struct pt_info *info)
{
    *info = (struct pt_info){
        .pmu_type = pmu_type,
        .clock.multiplier = 1,
        .tsc_bit = PT_CONFIG_TSC,
        .noretcomp_bit = PT_CONFIG_NORETCOMP,
        .mtc_bit = PT_CONFIG_MTC,
        .mtc_period_mask = PT_CONFIG_MTC_PERIOD,
        .cyc_bit = PT_CONFIG_CYC,
    };
}

bool pt_info_matches(const struct perf_record *record)
{
    return record->size >= FIELDS_OFFSET && load_le(record->data + sizeof(struct perf_event_header),
                                                    sizeof(uint32_t)) == PERF_AUXTRACE_INTEL_PT;
}

static void take_fields(const uint64_t *fields, struct pt_info *info)
{
    *info = (struct pt_info){
        .pmu_type = (uint32_t)fields[PT_INFO_PMU_TYPE],
        .clock.zero = fields[PT_INFO_TIME_ZERO],
        .clock.multiplier = (uint32_t)fields[PT_INFO_TIME_MULTIPLIER],
        .clock.shift = (uint16_t)fields[PT_INFO_TIME_SHIFT],
        .has_time_zero = fields[PT_INFO_HAS_TIME_ZERO],
        .tsc_bit = fields[PT_INFO_TSC_BIT],
        .noretcomp_bit = fields[PT_INFO_NORETCOMP_BIT],
        .switches = (enum pt_switch_source)MIN(fields[PT_INFO_SWITCHES], PT_SWITCH_CPU_WIDE),
        .snapshot = fields[PT_INFO_SNAPSHOT],
        .per_cpu = fields[PT_INFO_PER_CPU],
        .mtc_bit = fields[PT_INFO_MTC_BIT],
        .mtc_period_mask = fields[PT_INFO_MTC_PERIOD_MASK],
        .tsc_ratio_numerator = (uint32_t)fields[PT_INFO_TSC_RATIO_NUMERATOR],
        .tsc_ratio_denominator = (uint32_t)fields[PT_INFO_TSC_RATIO_DENOMINATOR],
        .cyc_bit = fields[PT_INFO_CYC_BIT],
        .max_nonturbo_ratio = (uint32_t)fields[PT_INFO_MAX_NONTURBO_RATIO],
    };
    /* A kernel that offers no conversion leaves the multiplier 0. */
    if (!info->clock.multiplier) {
        info->clock.multiplier = 1;
        info->has_time_zero = false;
    }
}

struct error *pt_info_parse(const struct perf_record *record, struct pt_info *info)
{
    struct cursor cursor = cursor_over(record->data, record->size);
    cursor_bytes(&cursor, FIELDS_OFFSET);
    size_t count = MIN(cursor_left(&cursor) / sizeof(uint64_t), PT_INFO_FIELD_COUNT);
    uint64_t fields[PT_INFO_FIELD_COUNT] = {0};
    for (size_t i = 0; i < count; i++)
        fields[i] = cursor_u64(&cursor);

    if (count <= PT_INFO_PER_CPU)
        return error_create("the Intel PT description is too short");
    if (fields[PT_INFO_TIME_SHIFT] >= 64) {
        return error_create("the Intel PT description has an impossible time shift, %" PRIu64,
                            fields[PT_INFO_TIME_SHIFT]);
    }
    take_fields(fields, info);

    uint64_t length = fields[PT_INFO_FILTER_LENGTH];
    if (length) {
        size_t size = ROUND_UP(MIN(length, PERF_RECORD_MAX_SIZE) + 1, PERF_RECORD_ALIGNMENT);
        info->filter = (const char *)cursor_bytes(&cursor, size);
        if (!info->filter || info->filter[size - 1])
            return error_create("the Intel PT description has a damaged address filter");
    }
    info->has_event_trace = cursor_u64(&cursor);
    return NULL;
}

struct time_conversion time_conversion_for(uint64_t hertz)
{
    /* The most exact shift is the largest at which the multiplier still fits 32 bits. */
    for (uint16_t shift = 31;; shift--) {
        uint64_t multiplier = ((NANOSECONDS_PER_SECOND << shift) + hertz / 2) / hertz;
        if (multiplier <= UINT32_MAX)
            return (struct time_conversion){.multiplier = (uint32_t)multiplier, .shift = shift};
    }
}
