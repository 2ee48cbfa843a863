#include "perfdata/modelled.h"

#include <stdio.h>

#include "base/text.h"

#define MARK "ptscope software source, version "

void perf_host_mark_modelled(struct perf_host *host)
{
    snprintf(host->cpu_description, sizeof(host->cpu_description),
             MARK "1 (modelled time, 1 ns for each instruction)");
    /* No processor has model 0, so no decoder applies an erratum to it. */
    snprintf(host->cpuid, sizeof(host->cpuid), "GenuineIntel,6,0,0");
}

bool recording_time_is_modelled(const struct perf_file *file)
{
    const char *description = file->features.cpu_description;
    return description && has_prefix(description, MARK);
}
