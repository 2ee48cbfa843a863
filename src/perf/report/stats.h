/* What can be counted without decoding the trace. */
#ifndef PTSCOPE_PERF_REPORT_STATS_H
#define PTSCOPE_PERF_REPORT_STATS_H

#include "base/text.h"
#include "machine/recording.h"

/* Appends the text of `perf report --stats`: the records by type, and the samples by event. */
MUST_USE struct error *stats_write(struct text *out, const struct recording *recording);

uint64_t count_lost_samples(const struct perf_file *file);

#endif
