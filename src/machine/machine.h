/*
 * The traced machine through time: its threads, their address spaces, and what each CPU ran.
 *
 * Every query names an epoch: the number of the recording's time-ordered records that have been
 * applied. The timelines are immutable, so any thread may ask about any epoch.
 */
#ifndef PTSCOPE_MACHINE_MACHINE_H
#define PTSCOPE_MACHINE_MACHINE_H

#include "machine/space.h"
#include "perfdata/file.h"

struct machine;
struct packer;

struct thread_view {
    int32_t pid;
    int32_t tid;
    int32_t cpu;      /* where a switch or ITRACE_START last put it, or -1 */
    uint32_t serial;  /* tells apart the threads that had one tid; 0 if the thread is unknown */
    const char *comm; /* safe to print; NULL if it has no name yet */
    const struct space *space;
};

/* Returns a key that is the same for every view of one thread. */
static inline uint64_t thread_key(const struct thread_view *thread)
{
    return (uint64_t)thread->serial << 32 | (uint32_t)thread->tid;
}

struct thread_name {
    char text[sizeof(":-2147483648")];
};

/* Returns the thread's comm, or else writes ":TID" into the buffer, as perf does. */
const char *thread_name(const struct thread_view *thread, struct thread_name *buffer);

/*
 * `pid` may be -1. A thread that no record has named yet has the given pid and, if that process
 * is known, its address space.
 */
struct thread_view machine_thread(const struct machine *machine, int32_t pid, int32_t tid,
                                  uint32_t epoch);

const struct space *machine_kernel_space(const struct machine *machine, uint32_t epoch);

/*
 * Holds the notes on binaries, which threads race to write, until they are released or the machine
 * is destroyed. They are then written in a fixed order. No other thread may be at work.
 */
void machine_hold_notes(struct machine *machine);
void machine_release_notes(struct machine *machine);

/* Returns the address of a kernel symbol, or 0. */
uint64_t machine_kernel_symbol(const struct machine *machine, const char *name);

enum cpu_change_kind {
    CPU_TRACE_START, /* ITRACE_START */
    CPU_SWITCH,      /* a CPU-wide switch-out, a per-task switch-in, or sched_switch */
    CPU_SWITCHED_IN, /* a CPU-wide switch-in, which confirms the switch-out before it */
};

/* This stands for a record that says which thread a CPU runs. It is in force from `epoch` on. */
struct cpu_change {
    uint32_t epoch;
    int32_t tid;
    enum cpu_change_kind kind;
};

/* Returns a CPU's changes of thread, in order of epoch. */
const struct cpu_change *machine_cpu_changes(const struct machine *machine, int32_t cpu,
                                             size_t *count);

/* Returns the id of the event that AUX_OUTPUT_HW_ID gave a counter in an AUX ring, or 0. */
uint64_t machine_counter_id(const struct machine *machine, int32_t ring, unsigned counter,
                            uint32_t epoch);

/* Adds the files of all the machine's code to a bundle. They last as long as the machine. */
MUST_USE struct error *machine_pack(const struct machine *machine, bool with_sources,
                                    struct packer *packer);

#endif
