#include "event/pmu.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/macros.h"

#define HARDWARE(name) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name
#define SOFTWARE(name) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name

static const struct generic_event events[] = {
    {"cycles", "cpu-cycles", HARDWARE(CPU_CYCLES)},
    {"instructions", NULL, HARDWARE(INSTRUCTIONS)},
    {"cache-references", NULL, HARDWARE(CACHE_REFERENCES)},
    {"cache-misses", NULL, HARDWARE(CACHE_MISSES)},
    {"branches", "branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS)},
    {"branch-misses", NULL, HARDWARE(BRANCH_MISSES)},
    {"bus-cycles", NULL, HARDWARE(BUS_CYCLES)},
    {"stalled-cycles-frontend", "idle-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND)},
    {"stalled-cycles-backend", "idle-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND)},
    {"ref-cycles", NULL, HARDWARE(REF_CPU_CYCLES)},
    {"cpu-clock", NULL, SOFTWARE(CPU_CLOCK)},
    {"task-clock", NULL, SOFTWARE(TASK_CLOCK)},
    {"page-faults", "faults", SOFTWARE(PAGE_FAULTS)},
    {"context-switches", "cs", SOFTWARE(CONTEXT_SWITCHES)},
    {"cpu-migrations", "migrations", SOFTWARE(CPU_MIGRATIONS)},
    {"minor-faults", NULL, SOFTWARE(PAGE_FAULTS_MIN)},
    {"major-faults", NULL, SOFTWARE(PAGE_FAULTS_MAJ)},
    {"alignment-faults", NULL, SOFTWARE(ALIGNMENT_FAULTS)},
    {"emulation-faults", NULL, SOFTWARE(EMULATION_FAULTS)},
    {"dummy", NULL, SOFTWARE(DUMMY)},
    {"bpf-output", NULL, SOFTWARE(BPF_OUTPUT)},
    {"cgroup-switches", NULL, SOFTWARE(CGROUP_SWITCHES)},
};

/* A cache event is CACHE[-OPERATION][-RESULT]. Each table is indexed by the kernel's number. */
enum {
    MOST_SPELLINGS = 5
};
typedef const char *const spellings[MOST_SPELLINGS];

static spellings caches[] = {
    {"L1-dcache", "l1-d", "l1d", "L1-data"},
    {"L1-icache", "l1-i", "l1i", "L1-instruction"},
    {"LLC", "L2"},
    {"dTLB", "d-tlb", "Data-TLB"},
    {"iTLB", "i-tlb", "Instruction-TLB"},
    {"branch", "bpu", "btb", "bpc"},
    {"node"},
};

static spellings operations[] = {
    {"load", "loads", "read"},
    {"store", "stores", "write"},
    {"prefetch", "prefetches", "speculative-read", "speculative-load"},
};

static spellings results[] = {
    {"refs", "Reference", "ops", "access"},
    {"misses", "miss"},
};

static bool cache_has_operation(int cache, int operation)
{
    if (cache == PERF_COUNT_HW_CACHE_ITLB || cache == PERF_COUNT_HW_CACHE_BPU)
        return operation == PERF_COUNT_HW_CACHE_OP_READ;
    return cache != PERF_COUNT_HW_CACHE_L1I || operation != PERF_COUNT_HW_CACHE_OP_WRITE;
}

static uint64_t cache_config(int cache, int operation, int result)
{
    return (uint64_t)(cache | operation << 8 | result << 16);
}

/* Steps over a part of the name and the dash after it. Returns the part's number, or -1. */
static int take_part(const char **name, spellings *table, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < MOST_SPELLINGS && table[i][j]; j++) {
            size_t length = strlen(table[i][j]);
            if (strncasecmp(*name, table[i][j], length) != 0)
                continue;
            const char *end = *name + length;
            if (!end[0] || (end[0] == '-' && end[1])) {
                *name = *end ? end + 1 : end;
                return (int)i;
            }
        }
    }
    return -1;
}

static bool find_cache_event(const char *name, struct perf_event_attr *attr)
{
    int cache = take_part(&name, caches, ARRAY_SIZE(caches));
    int operation = take_part(&name, operations, ARRAY_SIZE(operations));
    int result = take_part(&name, results, ARRAY_SIZE(results));
    if (operation < 0)
        operation = take_part(&name, operations, ARRAY_SIZE(operations));
    operation = MAX(operation, PERF_COUNT_HW_CACHE_OP_READ);
    result = MAX(result, PERF_COUNT_HW_CACHE_RESULT_ACCESS);
    if (cache < 0 || *name || !cache_has_operation(cache, operation))
        return false;
    attr->type = PERF_TYPE_HW_CACHE;
    attr->config = cache_config(cache, operation, result);
    return true;
}

bool generic_event_find(const char *name, struct perf_event_attr *attr)
{
    for (const struct generic_event *event = events; event < events + ARRAY_SIZE(events); event++) {
        if (strcmp(name, event->name) == 0 ||
            (event->synonym && strcmp(name, event->synonym) == 0)) {
            attr->type = event->type;
            attr->config = event->config;
            return true;
        }
    }
    return find_cache_event(name, attr);
}

bool raw_event_parse(const char *name, struct perf_event_attr *attr)
{
    if (name[0] != 'r')
        return false;
    const char *digits = name + (strncmp(name, "r0x", 3) == 0 ? 3 : 1);
    errno = 0;
    uint64_t config = strtoull(digits, NULL, 16);
    if (errno || !*digits || digits[strspn(digits, "0123456789abcdefABCDEF")])
        return false;
    attr->type = PERF_TYPE_RAW;
    attr->config = config;
    return true;
}

void generic_events_visit(void (*visit)(void *context, const struct generic_event *event),
                          void *context)
{
    for (size_t i = 0; i < ARRAY_SIZE(events); i++)
        visit(context, &events[i]);

    char name[64];
    struct generic_event event = {.name = name, .type = PERF_TYPE_HW_CACHE};
    for (int cache = 0; cache < (int)ARRAY_SIZE(caches); cache++) {
        for (int operation = 0; operation < (int)ARRAY_SIZE(operations); operation++) {
            if (!cache_has_operation(cache, operation))
                continue;
            snprintf(name, sizeof(name), "%s-%s", caches[cache][0], operations[operation][1]);
            event.config = cache_config(cache, operation, PERF_COUNT_HW_CACHE_RESULT_ACCESS);
            visit(context, &event);
            snprintf(name, sizeof(name), "%s-%s-misses", caches[cache][0],
                     operations[operation][0]);
            event.config = cache_config(cache, operation, PERF_COUNT_HW_CACHE_RESULT_MISS);
            visit(context, &event);
        }
    }
}
