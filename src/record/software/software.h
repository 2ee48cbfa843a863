/*
 * The software trace source: records a command without PT hardware.
 *
 * The command runs under the tracer, a Valgrind tool that encodes what it executes as PT packets
 * (tracer/). This folder starts it (program.h, settings.h, tracer.h) and turns its messages into
 * the records that the kernel would have written (transcript.h).
 */
#ifndef PTSCOPE_RECORD_SOFTWARE_SOFTWARE_H
#define PTSCOPE_RECORD_SOFTWARE_SOFTWARE_H

#include "record/request.h"

MUST_USE struct error *software_record(const struct record_request *request,
                                       struct record_result *result);

#endif
