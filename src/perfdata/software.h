/*
 * What sets a recording of the software source apart, in ways that stock perf reads and ignores.
 *
 * The CPU description names the source and its version. perf shows that in `perf report --header`,
 * and keeps it through `perf inject` and pipes. Version 1 modelled time. Version 2 measures it
 * with the TSC, but knows nothing of the core's clock: a cycle in its trace is a tick of the TSC.
 *
 * A version 2 trace also has marks, each in the payload of an MNT packet.
 */
#ifndef PTSCOPE_PERFDATA_SOFTWARE_H
#define PTSCOPE_PERFDATA_SOFTWARE_H

#include <stdbool.h>
#include <stdint.h>

struct perf_file;
struct perf_host;

/* For a report that shows times from a version 1 recording. */
#define MODELLED_TIME_NOTE                                                                         \
    "times are modelled, not measured: 1 ns for each instruction, plus real time in the kernel"

/* Replaces the host's processor with the software source's. */
void perf_host_mark_software(struct perf_host *host);

/* True for any version. No frequency or IPC can be had from such a recording. */
bool recording_is_from_software(const struct perf_file *file);

bool recording_time_is_modelled(const struct perf_file *file);

/* True for a version that measures time. */
static inline bool recording_is_from_tracer(const struct perf_file *file)
{
    return recording_is_from_software(file) && !recording_time_is_modelled(file);
}

/* Each names its value. The numbers are stored, so they never change. */
enum software_mark_type {
    /* Ticks. So much of the step in time that the packets just before made was the tracer's. */
    SOFTWARE_MARK_PAUSE = 1,
    /* The address of an instruction that is about to run, and that took a page fault. */
    SOFTWARE_MARK_PAGE_FAULT = 2,
    /* An exit status. The thread ends its process with it. */
    SOFTWARE_MARK_EXIT = 3,
    /* A signal. It was raised by the thread's next instruction, and kills the process. */
    SOFTWARE_MARK_FATAL_FAULT = 4,
    /* An enum software_obstacle. The thread goes on, untraced. */
    SOFTWARE_MARK_UNTRACED = 5,
    /* Ticks. The call that has just ended took so long, and set off a snapshot; or 0. */
    SOFTWARE_MARK_TRIGGER = 6,
    /* A signal that killed the process, known from its status. */
    SOFTWARE_MARK_KILLED = 7,
    /* The address of an instruction, such as one with REP, that alone takes the next step in time.
     */
    SOFTWARE_MARK_SLOW_INSTRUCTION = 8,
    /* A signal. It was raised by the thread's next instruction, and its handler comes next. */
    SOFTWARE_MARK_CAUGHT_FAULT = 9,
};

enum software_obstacle {
    OBSTACLE_NONE = 0, /* the recording has ended */
    OBSTACLE_PRIVILEGED = 1,
    OBSTACLE_32_BIT = 2,
    OBSTACLE_OTHER_MACHINE = 3,
    OBSTACLE_PTRACE = 4,
    OBSTACLE_GS = 5,
    OBSTACLE_SECCOMP = 6,
    OBSTACLE_SHADOW_STACK = 7,
    OBSTACLE_RSEQ = 8,
    OBSTACLE_SINGLE_STEP = 9,
    OBSTACLE_UNREADABLE_CODE = 10,
    OBSTACLE_MEMORY = 11,
    OBSTACLE_NO_TSC = 12,
    OBSTACLE_SLOW_RECORDER = 13,
    OBSTACLE_FULL_CACHE = 14,
};

/* What follows the program's name in a sentence, with what to do about it. Takes any number. */
const char *software_obstacle_text(uint64_t obstacle);

enum {
    SOFTWARE_MARK_VALUE_BITS = 56
};

static inline uint64_t software_mark(enum software_mark_type type, uint64_t value)
{
    return (uint64_t)type << SOFTWARE_MARK_VALUE_BITS |
           (value & ((1ULL << SOFTWARE_MARK_VALUE_BITS) - 1));
}

static inline enum software_mark_type software_mark_type(uint64_t payload)
{
    return (enum software_mark_type)(payload >> SOFTWARE_MARK_VALUE_BITS);
}

static inline uint64_t software_mark_value(uint64_t payload)
{
    return payload & ((1ULL << SOFTWARE_MARK_VALUE_BITS) - 1);
}

#endif
