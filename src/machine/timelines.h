/* Builds a machine: puts a file's records in order, and applies each to the timelines. */
#ifndef PTSCOPE_MACHINE_TIMELINES_H
#define PTSCOPE_MACHINE_TIMELINES_H

#include "base/vec.h"
#include "image/catalog.h"
#include "machine/record_order.h"
#include "machine/sideband.h"
#include "machine/space_history.h"
#include "machine/tasks.h"

/*
 * Needs the recording's file and its PT fields; sets its machine and its records, which the
 * machine owns. Call machine_destroy() even after an error.
 */
MUST_USE struct error *machine_create(struct recording *recording,
                                      const struct recording_options *options,
                                      const struct notes *notes);

/* Lays code over a process's last address space, or the kernel's, before anything is decoded. */
MUST_USE struct error *machine_add_code(struct machine *machine, int32_t pid, uint64_t address,
                                        const struct generated_function *code);

/* Checks the machine's files, for recording_check_files(). */
MUST_USE struct error *machine_check_files(const struct machine *machine);

/* Accepts NULL. */
void machine_destroy(struct machine *machine);

/* What each CPU ran, and which event each PEBS counter belonged to, through time. */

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

/*
 * The kernel's address space through time. The kernel and its modules are there from the start;
 * KSYMBOL records add and remove generated functions, and TEXT_POKE records patch any of them.
 */

struct kernel {
    struct catalog *catalog;
    struct dso *dso; /* NULL if the recording does not map the kernel */
    bool is_kcore;
    struct space_history history;
    struct map generated; /* the latest dso that KSYMBOL put at an address */
    const uint8_t *zeros;
    struct arena arena;
};

/* Call kernel_deinit() even after an error. */
MUST_USE struct error *kernel_init(const struct recording *recording,
                                   const record_indexes *sideband,
                                   const struct recording_options *options, struct catalog *catalog,
                                   struct kernel *kernel);

void kernel_deinit(struct kernel *kernel);

/* Ignores all records but KSYMBOL and TEXT_POKE. */
MUST_USE struct error *kernel_apply(struct kernel *kernel, const struct sideband *sideband);

/* Gathers a recording's AUXTRACE records and AUX samples into streams. */

struct stream_set {
    VEC(struct stream) streams;
    VEC(struct stream_buffer) buffers;
};

/* Needs the recording's PT fields and its records. Call stream_set_deinit() even after an error. */
MUST_USE struct error *stream_set_init(const struct recording *recording, struct stream_set *set);

void stream_set_deinit(struct stream_set *set);

#endif
