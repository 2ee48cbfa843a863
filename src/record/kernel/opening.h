/* The records that a recording through the kernel starts with. */
#ifndef PTSCOPE_RECORD_KERNEL_OPENING_H
#define PTSCOPE_RECORD_KERNEL_OPENING_H

#include "record/kernel/counters.h"

/* The clock, the ids, the trace's set-up, the target, and what already runs there. */
MUST_USE struct error *opening_build(const struct record_request *request,
                                     const struct counters *counters, const int_list *threads,
                                     struct text *records);

#endif
