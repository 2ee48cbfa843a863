/* What this kernel knows, and what it lets this user do. */
#ifndef PTSCOPE_RECORD_KERNEL_FEATURES_H
#define PTSCOPE_RECORD_KERNEL_FEATURES_H

#include <linux/perf_event.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"
#include "event/event.h"

#define PARANOID_PATH "/proc/sys/kernel/perf_event_paranoid"
#define MLOCK_PATH "/proc/sys/kernel/perf_event_mlock_kb"
#define SAMPLE_RATE_PATH "/proc/sys/kernel/perf_event_max_sample_rate"

/* Intel PT came with Linux 4.1. Of what that has, only the sample identifier is probed for. */
enum kernel_feature {
    FEATURE_IDENTIFIER = 1 << 0,       /* Linux 3.12 */
    FEATURE_SWITCHES = 1 << 1,         /* 4.3 */
    FEATURE_KSYMBOL = 1 << 2,          /* 5.1, with bpf_event */
    FEATURE_TEXT_POKE = 1 << 3,        /* 5.9 */
    FEATURE_AUX_OUTPUT_HW_ID = 1 << 4, /* 5.16 */
    FEATURE_LOST_COUNT = 1 << 5,       /* 6.0 */
    FEATURE_SEES_KERNEL = 1 << 6,      /* the rest are permissions */
    FEATURE_SEES_CPUS = 1 << 7,
    FEATURE_LOCKS_MEMORY = 1 << 8,
};

/* Asks the kernel, by opening events that count nothing. */
unsigned kernel_features_probe(void);

/* Returns the features of a current kernel, for this user. It opens no event. */
unsigned kernel_features_assume(void);

bool kernel_is_at_least(int major, int minor);

/* Makes the system call. The descriptor closes on exec. */
int perf_event_open(const struct perf_event_attr *attr, pid_t tid, int cpu, int group_fd);

/* These turn the kernel's bare errno into an error that names the cause and what to do. */

/* `tid` is -1 for an event on a whole CPU. */
RETURNS_ERROR struct error *diagnose_open(const struct event *event, int tid, int cause);

/* `size` is that of all the buffers together. */
RETURNS_ERROR struct error *diagnose_map(uint64_t size, int cause);

#endif
