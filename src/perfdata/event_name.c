#include "perfdata/file.h"

#include <linux/hw_breakpoint.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "base/macros.h"

static const char *const hardware_names[] = {
    [PERF_COUNT_HW_CPU_CYCLES] = "cycles",
    [PERF_COUNT_HW_INSTRUCTIONS] = "instructions",
    [PERF_COUNT_HW_CACHE_REFERENCES] = "cache-references",
    [PERF_COUNT_HW_CACHE_MISSES] = "cache-misses",
    [PERF_COUNT_HW_BRANCH_INSTRUCTIONS] = "branches",
    [PERF_COUNT_HW_BRANCH_MISSES] = "branch-misses",
    [PERF_COUNT_HW_BUS_CYCLES] = "bus-cycles",
    [PERF_COUNT_HW_STALLED_CYCLES_FRONTEND] = "stalled-cycles-frontend",
    [PERF_COUNT_HW_STALLED_CYCLES_BACKEND] = "stalled-cycles-backend",
    [PERF_COUNT_HW_REF_CPU_CYCLES] = "ref-cycles",
};

static const char *const software_names[] = {
    [PERF_COUNT_SW_CPU_CLOCK] = "cpu-clock",
    [PERF_COUNT_SW_TASK_CLOCK] = "task-clock",
    [PERF_COUNT_SW_PAGE_FAULTS] = "page-faults",
    [PERF_COUNT_SW_CONTEXT_SWITCHES] = "context-switches",
    [PERF_COUNT_SW_CPU_MIGRATIONS] = "cpu-migrations",
    [PERF_COUNT_SW_PAGE_FAULTS_MIN] = "minor-faults",
    [PERF_COUNT_SW_PAGE_FAULTS_MAJ] = "major-faults",
    [PERF_COUNT_SW_ALIGNMENT_FAULTS] = "alignment-faults",
    [PERF_COUNT_SW_EMULATION_FAULTS] = "emulation-faults",
    [PERF_COUNT_SW_DUMMY] = "dummy",
};

static const struct cache {
    const char *name;
    bool allows[PERF_COUNT_HW_CACHE_OP_MAX]; /* loads, stores, prefetches */
} caches[] = {
    [PERF_COUNT_HW_CACHE_L1D] = {"L1-dcache", {true, true, true}},
    [PERF_COUNT_HW_CACHE_L1I] = {"L1-icache", {true, false, true}},
    [PERF_COUNT_HW_CACHE_LL] = {"LLC", {true, true, true}},
    [PERF_COUNT_HW_CACHE_DTLB] = {"dTLB", {true, true, true}},
    [PERF_COUNT_HW_CACHE_ITLB] = {"iTLB", {true, false, false}},
    [PERF_COUNT_HW_CACHE_BPU] = {"branch", {true, false, false}},
    [PERF_COUNT_HW_CACHE_NODE] = {"node", {true, true, true}},
};

static const char *const cache_operations[][PERF_COUNT_HW_CACHE_RESULT_MAX] = {
    [PERF_COUNT_HW_CACHE_OP_READ] = {"loads", "load-misses"},
    [PERF_COUNT_HW_CACHE_OP_WRITE] = {"stores", "store-misses"},
    [PERF_COUNT_HW_CACHE_OP_PREFETCH] = {"prefetches", "prefetch-misses"},
};

static const char *letter_if(bool condition, const char *letter)
{
    return condition ? letter : "";
}

const char *perf_event_modifiers(const struct perf_event_attr *attr, char buffer[static 16])
{
    bool limits_level = attr->exclude_kernel || attr->exclude_user || attr->exclude_hv;
    /* perf expects guests to be excluded from a plain event, and included in any other. */
    bool is_plain = !limits_level && !attr->precise_ip;
    bool shows_machines = attr->exclude_host || attr->exclude_guest != is_plain;

    int length = snprintf(buffer, 16, ":%s%s%s%.*s%s%s",
                          letter_if(limits_level && !attr->exclude_kernel, "k"),
                          letter_if(limits_level && !attr->exclude_user, "u"),
                          letter_if(limits_level && !attr->exclude_hv, "h"), (int)attr->precise_ip,
                          "ppp", letter_if(shows_machines && !attr->exclude_host, "H"),
                          letter_if(shows_machines && !attr->exclude_guest, "G"));
    if (length == 1)
        buffer[0] = '\0';
    return buffer;
}

/* On a hybrid CPU the upper half of the config names a PMU. */
static int name_hardware(uint64_t config, char *name, size_t size)
{
    uint32_t event = (uint32_t)config;
    return snprintf(name, size, config == event ? "%s" : "cpu/%s/",
                    event < ARRAY_SIZE(hardware_names) ? hardware_names[event]
                                                       : "unknown-hardware");
}

static int name_cache(uint64_t config, char *name, size_t size)
{
    uint8_t cache = (uint8_t)config;
    uint8_t operation = (uint8_t)(config >> 8);
    uint8_t result = (uint8_t)(config >> 16);
    if (cache >= ARRAY_SIZE(caches))
        return snprintf(name, size, "unknown-ext-hardware-cache-type");
    if (operation >= ARRAY_SIZE(cache_operations))
        return snprintf(name, size, "unknown-ext-hardware-cache-op");
    if (result >= PERF_COUNT_HW_CACHE_RESULT_MAX)
        return snprintf(name, size, "unknown-ext-hardware-cache-result");
    if (!caches[cache].allows[operation])
        return snprintf(name, size, "invalid-cache");
    return snprintf(name, size, "%s-%s", caches[cache].name, cache_operations[operation][result]);
}

const char *perf_event_default_name(const struct perf_event_attr *attr,
                                    char buffer[static PERF_EVENT_NAME_SIZE])
{
    size_t size = PERF_EVENT_NAME_SIZE;
    int length;
    switch (attr->type) {
    case PERF_TYPE_HARDWARE:
        length = name_hardware(attr->config, buffer, size);
        break;
    case PERF_TYPE_SOFTWARE:
        length = snprintf(buffer, size, "%s",
                          attr->config < ARRAY_SIZE(software_names) ? software_names[attr->config]
                                                                    : "unknown-software");
        break;
    case PERF_TYPE_HW_CACHE:
        length = name_cache(attr->config, buffer, size);
        break;
    case PERF_TYPE_RAW:
        length = snprintf(buffer, size, "raw 0x%llx", attr->config);
        break;
    case PERF_TYPE_BREAKPOINT:
        length = snprintf(buffer, size, "mem:0x%llx:%s%s%s", attr->bp_addr,
                          letter_if(attr->bp_type & HW_BREAKPOINT_R, "r"),
                          letter_if(attr->bp_type & HW_BREAKPOINT_W, "w"),
                          letter_if(attr->bp_type & HW_BREAKPOINT_X, "x"));
        break;
    case PERF_TYPE_TRACEPOINT:
        return "unknown tracepoint";
    default:
        snprintf(buffer, size, "unknown attr type: %d", (int)attr->type);
        return buffer;
    }
    perf_event_modifiers(attr, buffer + length);
    return buffer;
}
