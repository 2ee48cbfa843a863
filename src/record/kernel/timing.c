#include "record/kernel/timing.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "config/config.h"

#define NONTURBO_VARIABLE "intel-pt.max_nonturbo_ratio"

enum {
    CPUID_TSC_LEAF = 0x15
};

uint64_t timing_read_tsc(void)
{
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    return 0;
#endif
}

/* Leaves both terms 0 unless it finds both. */
static void ask_machine(const struct pmu *pmu, struct pt_info *info)
{
    uint64_t nonturbo;
    const char *text = pmu_value(pmu, PMU_TOP, "max_nonturbo_ratio");
    if (text && parse_u64(text, &nonturbo))
        info->max_nonturbo_ratio = (uint32_t)nonturbo;

    uint32_t numerator = 0;
    uint32_t denominator = 0;
    text = pmu_value(pmu, PMU_TOP, "tsc_art_ratio");
    if (!text || !pt_parse_ratio(text, &numerator, &denominator)) {
        numerator = denominator = 0;
#ifdef __x86_64__
        uint32_t unused;
        __get_cpuid(CPUID_TSC_LEAF, &denominator, &numerator, &unused, &unused);
#endif
    }
    info->tsc_ratio_numerator = denominator ? numerator : 0;
    info->tsc_ratio_denominator = numerator ? denominator : 0;
}

struct error *timing_find_ratios(const struct pmu *pmu, const struct notes *notes,
                                 struct pt_info *info)
{
    ask_machine(pmu, info);
    if (info->tsc_ratio_numerator && info->max_nonturbo_ratio)
        return NULL;

    struct pt_settings settings;
    TRY(pt_settings_load(notes, &settings));
    if (!info->tsc_ratio_numerator) {
        info->tsc_ratio_numerator = settings.tsc_ratio_numerator;
        info->tsc_ratio_denominator = settings.tsc_ratio_denominator;
    }
    if (!info->max_nonturbo_ratio)
        info->max_nonturbo_ratio = settings.max_nonturbo_ratio;

    bool lacks_tsc = !info->tsc_ratio_numerator;
    bool lacks_nonturbo = !info->max_nonturbo_ratio;
    if (lacks_tsc || lacks_nonturbo) {
        notes_add(notes,
                  "this machine does not report its timing ratios, so times will be coarse; set "
                  "%s%s%s with 'ptscope config', from the host's /sys/devices/intel_pt",
                  lacks_tsc ? PT_TSC_RATIO_VARIABLE : "",
                  lacks_tsc && lacks_nonturbo ? " and " : "",
                  lacks_nonturbo ? NONTURBO_VARIABLE : "");
    }
    return NULL;
}
