/* --itrace=d: each packet that the decoder reads, and each step that it makes of them. */
#ifndef PTSCOPE_PERF_SCRIPT_LOG_H
#define PTSCOPE_PERF_SCRIPT_LOG_H

#include "base/text.h"
#include "samples/itrace.h"
#include "samples/sample.h"

struct trace_log;

/* Creates intel_pt.log in the working directory, unless the log is to go to standard output. */
MUST_USE struct error *trace_log_create(const struct recording *recording,
                                        const struct itrace *itrace, struct trace_log **log);

void trace_log_destroy(struct trace_log *log);

/* Takes each SAMPLE_LOG in order. What is for standard output is appended to `out`. */
MUST_USE struct error *trace_log_add(struct trace_log *log, const struct sample *sample,
                                     struct text *out);

MUST_USE struct error *trace_log_finish(struct trace_log *log);

#endif
