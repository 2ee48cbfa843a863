/*
 * Threads and processes through time, by perf 6.1's rules: any record that names a thread creates
 * it, only a FORK ends the last owner of a tid, and an exec keeps the mappings until new ones
 * cover them.
 */
#ifndef PTSCOPE_MACHINE_TASKS_H
#define PTSCOPE_MACHINE_TASKS_H

#include "image/catalog.h"
#include "machine/machine.h"
#include "machine/sideband.h"
#include "machine/space.h"
#include "machine/space_history.h"

struct process {
    struct space_history history;
    const struct space *mapped; /* the latest version, but without the code from jitdump */
    uint64_t jit_start;         /* the span of that code so far */
    uint64_t jit_end;
};

struct tasks {
    struct catalog *catalog;
    struct map threads; /* by tid */
    VEC(struct process *) processes;
    uint32_t last_serial;
    struct arena arena;
};

/* Starts with the idle thread. Call tasks_deinit() even after an error. */
MUST_USE struct error *tasks_init(struct catalog *catalog, struct tasks *tasks);

void tasks_deinit(struct tasks *tasks);

/* Notes that a thread exists, as a sample of it shows. Records must come in order. */
MUST_USE struct error *tasks_meet(struct tasks *tasks, int32_t pid, int32_t tid, uint32_t epoch);

/* Ignores the records that say nothing about threads or their mappings. */
MUST_USE struct error *tasks_apply(struct tasks *tasks, const struct sideband *sideband);

MUST_USE struct error *tasks_set_cpu(struct tasks *tasks, int32_t pid, int32_t tid, int32_t cpu,
                                     uint32_t epoch);

/* Returns the process of a thread, which is created if it is new, or NULL if memory ran out. */
struct process *tasks_process(struct tasks *tasks, int32_t pid, int32_t tid, uint32_t epoch);

struct thread_view tasks_view(const struct tasks *tasks, int32_t pid, int32_t tid, uint32_t epoch);

/* Finds the dso that a user-space MMAP record stands for. `space` is what `pid` has so far. */
MUST_USE struct error *user_map_resolve(struct catalog *catalog, const struct mmap_record *map,
                                        int32_t pid, const struct space *space,
                                        struct mapping *mapping);

/* Returns whether the memory is of a kind that JIT compilers write their code into. */
bool user_map_is_jit_memory(const struct mmap_record *map);

/* Returns whether the memory is no file, so that its names come from a perf map. */
bool user_map_is_anonymous(const struct mmap_record *map);

#endif
