/* The PMUs of the software source. Terms and encodings are those of Intel's hardware. */
#include "event/pmu.h"

enum {
    EMULATED_PT_TYPE = 8 /* any number that the kernel would hand out at boot */
};

static const struct pmu_file pt_files[] = {
    {PMU_FORMAT, "branch", "config:13"},
    {PMU_FORMAT, "cyc", "config:1"},
    {PMU_FORMAT, "cyc_thresh", "config:19-22"},
    {PMU_FORMAT, "event", "config:31"},
    {PMU_FORMAT, "fup_on_ptw", "config:5"},
    {PMU_FORMAT, "mtc", "config:9"},
    {PMU_FORMAT, "mtc_period", "config:14-17"},
    {PMU_FORMAT, "noretcomp", "config:11"},
    {PMU_FORMAT, "notnt", "config:55"},
    {PMU_FORMAT, "psb_period", "config:24-27"},
    {PMU_FORMAT, "pt", "config:0"},
    {PMU_FORMAT, "ptw", "config:12"},
    {PMU_FORMAT, "pwr_evt", "config:4"},
    {PMU_FORMAT, "tsc", "config:10"},
    {PMU_CAPS, "cycle_thresholds", "ffff"},
    {PMU_CAPS, "ip_filtering", "1"},
    {PMU_CAPS, "mtc", "1"},
    {PMU_CAPS, "mtc_periods", "ffff"},
    {PMU_CAPS, "num_address_ranges", "8"},
    {PMU_CAPS, "psb_cyc", "1"},
    {PMU_CAPS, "psb_periods", "ffff"},
    {PMU_CAPS, "ptwrite", "1"},
    {PMU_CAPS, "topa_multiple_entries", "1"},
};

static const struct pmu_file cpu_files[] = {
    {PMU_FORMAT, "event", "config:0-7"},
    {PMU_FORMAT, "umask", "config:8-15"},
    {PMU_EVENTS, "branch-instructions", "event=0xc4"},
    {PMU_EVENTS, "instructions", "event=0xc0"},
    {PMU_EVENTS, "mem-loads", "event=0xd0,umask=0x81"},
    {PMU_EVENTS, "mem-stores", "event=0xd0,umask=0x82"},
};

static const struct {
    uint64_t config;
    uint32_t type;
    enum emulated_event event;
} encodings[] = {
    {PERF_COUNT_HW_INSTRUCTIONS, PERF_TYPE_HARDWARE, EMULATED_INSTRUCTIONS},
    {PERF_COUNT_HW_BRANCH_INSTRUCTIONS, PERF_TYPE_HARDWARE, EMULATED_BRANCHES},
    {0x00c0, PERF_TYPE_RAW, EMULATED_INSTRUCTIONS},
    {0x00c4, PERF_TYPE_RAW, EMULATED_BRANCHES},
    {0x81d0, PERF_TYPE_RAW, EMULATED_MEM_LOADS},
    {0x82d0, PERF_TYPE_RAW, EMULATED_MEM_STORES},
};

struct error *pmu_catalog_emulate(struct pmu_catalog *catalog)
{
    size_t kept = 0;
    vec_for_each (pmu, &catalog->pmus) {
        if (pmu->is_core || strcmp(pmu->name, PT_PMU_NAME) == 0)
            vec_deinit(&pmu->cpus);
        else
            catalog->pmus.items[kept++] = *pmu;
    }
    catalog->pmus.count = kept;

    struct pmu cpu = {.name = "cpu",
                      .type = PERF_TYPE_RAW,
                      .is_core = true,
                      .is_emulated = true,
                      .files = cpu_files,
                      .file_count = ARRAY_SIZE(cpu_files)};
    struct pmu pt = {.name = PT_PMU_NAME,
                     .type = EMULATED_PT_TYPE,
                     .is_emulated = true,
                     .files = pt_files,
                     .file_count = ARRAY_SIZE(pt_files)};
    return vec_push(&catalog->pmus, cpu) && vec_push(&catalog->pmus, pt) ? NULL : error_no_memory();
}

enum emulated_event pmu_emulated_event(const struct perf_event_attr *attr)
{
    for (size_t i = 0; !attr->config1 && !attr->config2 && i < ARRAY_SIZE(encodings); i++) {
        if (encodings[i].type == attr->type && encodings[i].config == attr->config)
            return encodings[i].event;
    }
    return EMULATED_NONE;
}
