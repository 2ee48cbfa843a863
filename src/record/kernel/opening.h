#ifndef PTSCOPE_RECORD_KERNEL_OPENING_H
#define PTSCOPE_RECORD_KERNEL_OPENING_H

#include "record/kernel/counters.h"

/* Builds the first records: the clock, the ids, the trace's set-up, the target and its tasks. */
MUST_USE struct error *opening_build(const struct record_request *request,
                                     const struct counters *counters, const int_list *threads,
                                     struct text *records);

#endif
