/*
 * Marks a recording from the software source, whose times are a model and not a measurement.
 *
 * The mark is the recording's CPU description. perf shows that in `perf report --header`, keeps it
 * through `perf inject` and pipes, and acts on it in no way. A later version of the mark keeps the
 * text before its number.
 */
#ifndef PTSCOPE_PERFDATA_MODELLED_H
#define PTSCOPE_PERFDATA_MODELLED_H

#include "perfdata/description.h"

/* For a report that shows times from such a recording. */
#define MODELLED_TIME_NOTE                                                                         \
    "times are modelled, not measured: 1 ns for each instruction, plus real time in the kernel"

/* Replaces the host's processor with the software source's. */
void perf_host_mark_modelled(struct perf_host *host);

bool recording_time_is_modelled(const struct perf_file *file);

#endif
