/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Two PMUs for a machine that has none: `intel_pt`, and a `cpu` whose PEBS records go into its
 * trace. Everything above a driver is then the kernel's own: rings, wake-ups, groups, address
 * filters and permissions. The trace is of the rounds that a workload reports through feed.h.
 *
 * All state is for one CPU, and is used with interrupts off.
 */
#ifndef PTSCOPE_TESTS_KERNEL_PMUS_H
#define PTSCOPE_TESTS_KERNEL_PMUS_H

#include <linux/perf_event.h>

#include "feed.h"

enum {
    PT_MTC = 1 << 9,
    PT_TSC = 1 << 10,
    PT_MTC_PERIOD_SHIFT = 14,
    PT_PSB_PERIOD_SHIFT = 24,
    TSC_TICKS_PER_CRYSTAL_TICK = 100,
    NONTURBO_RATIO = 20,
    COUNTERS = 4,
};

/* There is room for a PSB+, a round, and a PEBS record of each counter. */
struct packets {
    u8 bytes[384];
    unsigned size;
    u64 config; /* that of the intel_pt event */
    u64 tsc;
};

void packets_add_psb(struct packets *packets, u32 ratio);
void packets_add_ratio(struct packets *packets, u32 ratio);
void packets_add_flow(struct packets *packets, const struct feed_round *round);
void packets_add_pebs(struct packets *packets, unsigned counter, u64 ip, u64 data_address);
void packets_add_disable(struct packets *packets);

extern struct pmu pt_pmu, core_pmu;

/* Traces a round on this CPU. Returns whether all of it got into a ring. */
bool pt_pmu_take_round(const struct feed_round *round);

/* Counts a round as one event, and adds the PEBS records that are due for this trace. */
void core_pmu_take_round(const struct feed_round *round, struct perf_event *trace,
                         struct packets *packets);

/* The addresses of functions that the kernel does not export, from the module's parameters. */
extern unsigned long copy_aux_address, report_id_address;

#endif
