/*
 * The software source: records like Intel PT hardware, on any x86-64 machine. It puts a tracer into
 * each process, which logs where the threads go, and turns those logs into packets.
 */
#ifndef PTSCOPE_RECORD_SOFTWARE_SOFTWARE_H
#define PTSCOPE_RECORD_SOFTWARE_SOFTWARE_H

#include "record/request.h"

/* It may lower the request's attrs to what the kernel allows. */
MUST_USE struct error *software_record(struct record_request *request,
                                       struct record_result *result);

#endif
