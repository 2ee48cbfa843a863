#include "event/pmu.h"

#include <inttypes.h>

#include "perfdata/pt_info.h"

enum {
    PREFERRED_PERIOD = 3,
    EARLY_PSB_PERIOD = 256, /* on CPUs without multi-entry ToPA tables */
};

static const struct pt_term {
    const char *name;
    uint64_t mask;
    const char *capability; /* NULL if every CPU has it */
    const char *values;     /* the capability whose bits are the allowed values */
    const char *meaning;
} pt_terms[] = {
    {"branch", PT_CONFIG_BRANCH, NULL, NULL, "control flow"},
    {"noretcomp", PT_CONFIG_NORETCOMP, NULL, NULL, "an address for every return"},
    {"tsc", PT_CONFIG_TSC, NULL, NULL, "timestamps"},
    {"mtc", PT_CONFIG_MTC, "mtc", NULL, "periodic time packets"},
    {"mtc_period", PT_CONFIG_MTC_PERIOD, "mtc", "mtc_periods", "2^N crystal ticks between them"},
    {"cyc", PT_CONFIG_CYC, "psb_cyc", NULL, "cycle counts"},
    {"cyc_thresh", PT_CONFIG_CYC_THRESHOLD, "psb_cyc", "cycle_thresholds",
     "at least 2^(N-1) cycles between them"},
    {"psb_period", PT_CONFIG_PSB_PERIOD, "psb_cyc", "psb_periods",
     "2^(N+11) bytes between sync points"},
    {"ptw", PT_CONFIG_PTW, "ptwrite", NULL, "PTWRITE values"},
    {"fup_on_ptw", PT_CONFIG_FUP_ON_PTW, "ptwrite", NULL, "the address of each PTWRITE"},
    {"pwr_evt", PT_CONFIG_POWER_EVENTS, "power_event_trace", NULL, "power events"},
    {"event", PT_CONFIG_EVENT_TRACE, "event_trace", NULL, "Event Trace"},
    {"notnt", PT_CONFIG_NO_TNT, "tnt_disable", NULL, "tracing without TNT packets"},
};

/* Returns the highest allowed value up to the preferred one, or else the lowest. */
static uint64_t default_period(uint64_t allowed, uint64_t mask)
{
    uint64_t low = allowed & ((2 << PREFERRED_PERIOD) - 1);
    int value = low ? 63 - __builtin_clzll(low) : __builtin_ctzll(allowed);
    return ((uint64_t)value << __builtin_ctzll(mask)) & mask;
}

uint64_t pt_default_config(const struct pmu *pmu)
{
    uint64_t config = PT_CONFIG_TSC;
    uint64_t mtc_periods = pmu_capability(pmu, "mtc") ? pmu_capability(pmu, "mtc_periods") : 0;
    uint64_t psb_periods = pmu_capability(pmu, "psb_cyc") ? pmu_capability(pmu, "psb_periods") : 0;
    if (mtc_periods)
        config |= PT_CONFIG_MTC | default_period(mtc_periods, PT_CONFIG_MTC_PERIOD);
    /* Without MTC, time moves only at a PSB, so those stay as frequent as they can be. */
    if (mtc_periods && psb_periods)
        config |= default_period(psb_periods, PT_CONFIG_PSB_PERIOD);
    if (pmu_value(pmu, PMU_FORMAT, "pt") && pmu_value(pmu, PMU_FORMAT, "branch"))
        config |= PT_CONFIG_PASS_THROUGH | PT_CONFIG_BRANCH;
    return config;
}

static bool is_supported(const struct pmu *pmu, const struct pt_term *term)
{
    return pmu_value(pmu, PMU_FORMAT, term->name) &&
           (!term->capability || pmu_capability(pmu, term->capability));
}

/* Appends the allowed values as a list such as 0,3-5. */
static void add_values(struct text *text, uint64_t allowed)
{
    for (const char *separator = ""; allowed; separator = ",") {
        unsigned first = (unsigned)__builtin_ctzll(allowed);
        unsigned last = first;
        while (last < 63 && (allowed >> (last + 1) & 1))
            last++;
        text_printf(text, "%s%u", separator, first);
        if (last > first)
            text_printf(text, "-%u", last);
        allowed &= ~(UINT64_MAX >> (63 - last));
    }
}

static struct error *check_term(const struct event *event, const struct pt_term *term)
{
    const struct pmu *pmu = event->pmu;
    const char *who = pmu->is_emulated ? "the software source" : "this CPU";
    unsigned value = pt_config_field(event->attr.config, term->mask);
    /* Zero is always allowed, but for the period of MTC packets that are on. */
    if (!value && !(term->mask == PT_CONFIG_MTC_PERIOD && (event->attr.config & PT_CONFIG_MTC)))
        return NULL;
    if (term->capability && !pmu_capability(pmu, term->capability)) {
        return error_create("%s: %s lacks the capability %s, so leave out '%s' (%s)", event->name,
                            who, term->capability, term->name, term->meaning);
    }
    uint64_t allowed = term->values ? pmu_capability(pmu, term->values) : UINT64_MAX;
    if (allowed >> value & 1)
        return NULL;

    struct text values = {0};
    add_values(&values, allowed);
    struct error *error = error_create("%s: %s cannot do %s=%u; the valid values are %s",
                                       event->name, who, term->name, value, text_string(&values));
    text_deinit(&values);
    return error;
}

struct error *pt_check_config(const struct event *event)
{
    const struct pmu *pmu = event->pmu;
    uint64_t config = event->attr.config;
    uint64_t unknown = config;
    for (size_t i = 0; i < pmu->file_count; i++) {
        struct pmu_field field;
        if (pmu_find_field(pmu, pmu->files[i].name, &field) && field.word == 0)
            unknown &= ~field.mask;
    }
    if (unknown) {
        return error_create("%s: the config bits %#" PRIx64 " belong to no term; see 'ptscope list "
                            "intel_pt'",
                            event->name, unknown);
    }
    for (size_t i = 0; i < ARRAY_SIZE(pt_terms); i++)
        TRY(check_term(event, &pt_terms[i]));
    if ((config & PT_CONFIG_FUP_ON_PTW) && !(config & PT_CONFIG_PTW))
        return error_create("%s: fup_on_ptw does nothing without ptw; add that term", event->name);
    return NULL;
}

uint64_t pt_psb_period(const struct event *event)
{
    if (!pmu_capability(event->pmu, "topa_multiple_entries"))
        return EARLY_PSB_PERIOD;
    return 2048ULL << pt_config_field(event->attr.config, PT_CONFIG_PSB_PERIOD);
}

void pt_describe(const struct pmu *pmu, struct text *text)
{
    uint64_t defaults = pt_default_config(pmu);
    text_printf(text, "  %-12s %-12s %-8s %s\n", "term", "values", "default", "meaning");
    for (const struct pt_term *term = pt_terms; term < pt_terms + ARRAY_SIZE(pt_terms); term++) {
        text_printf(text, "  %-12s ", term->name);
        size_t start = text->size;
        if (is_supported(pmu, term))
            add_values(text, term->values ? pmu_capability(pmu, term->values) : 3);
        else
            text_add_string(text, "unsupported");
        text_pad(text, start, -12);
        text_printf(text, " %-8u %s\n", pt_config_field(defaults, term->mask), term->meaning);
    }
    text_printf(text, "  address filters: %" PRIu64 "\n",
                pmu_capability(pmu, "num_address_ranges"));
}
