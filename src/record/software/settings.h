/* Puts a request in the tracer's terms. */
#ifndef PTSCOPE_RECORD_SOFTWARE_SETTINGS_H
#define PTSCOPE_RECORD_SOFTWARE_SETTINGS_H

#include "record/request.h"
#include "record/software/protocol.h"

/* `settings` starts as zeros. The counters are the emulated events, in their order. */
MUST_USE struct error *tracer_settings_fill(const struct record_request *request,
                                            struct tracer_settings *settings);

#endif
