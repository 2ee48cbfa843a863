/* What each CPU ran, and which event each PEBS counter belonged to, through time. */
#ifndef PTSCOPE_MACHINE_CPUS_H
#define PTSCOPE_MACHINE_CPUS_H

#include "machine/recording.h"
#include "machine/tasks.h"

struct cpus {
    const struct recording *recording;
    struct tasks *tasks;
    const struct perf_event *switch_event; /* sched:sched_switch, where that tells the thread */
    size_t next_pid_offset;                /* in its samples' raw data */
    struct map changes;                    /* by CPU */
    struct map counters;                   /* by ring and counter */
    struct arena arena;
};

void cpus_init(const struct recording *recording, struct tasks *tasks, const struct notes *notes,
               struct cpus *cpus);

void cpus_deinit(struct cpus *cpus);

/* Ignores the records that say nothing about CPUs or counters. */
MUST_USE struct error *cpus_apply(struct cpus *cpus, const struct sideband *sideband);

const struct cpu_change *cpus_changes(const struct cpus *cpus, int32_t cpu, size_t *count);
uint64_t cpus_counter_id(const struct cpus *cpus, int32_t ring, unsigned counter, uint32_t epoch);

#endif
