/*
 * The two ratios that turn a trace's MTC and CYC packets into time.
 *
 * A hypervisor often hides both. The user can then copy them from the host into the configuration,
 * and they go into the file, so that it decodes the same anywhere, in perf too.
 */
#ifndef PTSCOPE_RECORD_KERNEL_TIMING_H
#define PTSCOPE_RECORD_KERNEL_TIMING_H

#include "event/pmu.h"
#include "perfdata/pt_info.h"

/* Sets the ratios of `info`: from sysfs, else CPUID, else the configuration, else with a note. */
MUST_USE struct error *timing_find_ratios(const struct pmu *pmu, const struct notes *notes,
                                          struct pt_info *info);

uint64_t timing_read_tsc(void);

#endif
