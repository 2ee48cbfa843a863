#include "perfdata/software.h"

#include <stdio.h>

#include "base/text.h"
#include "perfdata/description.h"

#define SOURCE_NAME "ptscope software source, version "

void perf_host_mark_software(struct perf_host *host)
{
    snprintf(host->cpu_description, sizeof(host->cpu_description),
             SOURCE_NAME "2 (measured time, cycles are TSC ticks)");
    /* No processor has model 0, so no decoder applies an erratum to it. */
    snprintf(host->cpuid, sizeof(host->cpuid), "GenuineIntel,6,0,0");
}

static bool description_starts_with(const struct perf_file *file, const char *prefix)
{
    const char *description = file->features.cpu_description;
    return description && has_prefix(description, prefix);
}

bool recording_is_from_software(const struct perf_file *file)
{
    return description_starts_with(file, SOURCE_NAME);
}

bool recording_time_is_modelled(const struct perf_file *file)
{
    return description_starts_with(file, SOURCE_NAME "1 ");
}

const char *software_obstacle_text(uint64_t obstacle)
{
    static const char *const texts[] = {
        [OBSTACLE_NONE] = "outlived the recording",
        [OBSTACLE_PRIVILEGED] = "is setuid, setgid or has capabilities, which the software source "
                                "cannot grant; trace a copy without them",
        [OBSTACLE_32_BIT] = "is a 32-bit program, which the software source cannot trace; use a "
                            "64-bit build, or PT hardware",
        [OBSTACLE_OTHER_MACHINE] = "is not an x86-64 program, so the software source cannot trace "
                                   "it",
        [OBSTACLE_PTRACE] = "cannot be reached with ptrace, as under a debugger or when it is not "
                            "dumpable; record as root, and without the debugger",
        [OBSTACLE_GS] = "uses the GS segment, which the software source needs for itself; use PT "
                        "hardware",
        [OBSTACLE_SECCOMP] = "has a seccomp filter that may forbid the tracer's system calls; turn "
                             "its sandbox off",
        [OBSTACLE_SHADOW_STACK] = "uses a shadow stack; run it with "
                                  "GLIBC_TUNABLES=glibc.cpu.hwcaps=-SHSTK",
        [OBSTACLE_RSEQ] = "has restartable sequences, which translated code cannot restart; use a "
                          "build without them, or PT hardware",
        [OBSTACLE_SINGLE_STEP] = "single-steps itself with the trap flag; use PT hardware",
        [OBSTACLE_UNREADABLE_CODE] = "has code that can be run but not read; use PT hardware",
        [OBSTACLE_MEMORY] = "cannot give the tracer shared or executable memory; raise 'ulimit -v' "
                            "and kernel.shmmni, and allow memory that is writable and executable",
        [OBSTACLE_NO_TSC] = "has forbidden itself to read the TSC; use PT hardware",
        [OBSTACLE_SLOW_RECORDER] = "would not wait longer for the recorder, which was stopped or "
                                   "could not write",
        [OBSTACLE_FULL_CACHE] = "has changed so much code that the tracer had to start anew",
    };
    return obstacle < ARRAY_SIZE(texts) ? texts[obstacle] : "could not be traced";
}
