/*
 * Records through perf_event_open(2).
 *
 * One thread waits on the rings and on the control, and moves what it finds to the output. The
 * recording ends with the command, with the threads that it watches, or on request.
 */
#ifndef PTSCOPE_RECORD_KERNEL_KERNEL_H
#define PTSCOPE_RECORD_KERNEL_KERNEL_H

#include "record/request.h"

/* The request's attrs end up as they were opened: see counters_open(). */
MUST_USE struct error *kernel_record(struct record_request *request, struct record_result *result);

#endif
