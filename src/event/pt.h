/*
 * The config word of the Intel PT event: perf's defaults, and what a PMU can do.
 *
 * The kernel answers any request that it cannot meet with a bare EINVAL, so each of its rules is
 * checked here first, where the reason is known.
 */
#ifndef PTSCOPE_EVENT_PT_H
#define PTSCOPE_EVENT_PT_H

#include "event/pmu.h"

uint64_t pt_default_config(const struct pmu *pmu);

MUST_USE struct error *pt_check_config(const struct event *event);

/* Returns the most bytes of trace between two points where decoding can start. */
uint64_t pt_psb_period(const struct event *event);

/* Appends a line for each term: what it does, and the values that the PMU takes. */
void pt_describe(const struct pmu *pmu, struct text *text);

#endif
