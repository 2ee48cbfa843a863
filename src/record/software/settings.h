/* What a request means for the tracer, and for the packets. */
#ifndef PTSCOPE_RECORD_SOFTWARE_SETTINGS_H
#define PTSCOPE_RECORD_SOFTWARE_SETTINGS_H

#include "record/request.h"
#include "record/software/encoder.h"
#include "record/software/protocol.h"
#include "record/software/tsc.h"

enum {
    /* An edge takes 4 bytes of a log, and in hot code seldom less than a byte of a trace. */
    LOG_BYTES_PER_TRACE_BYTE = 4
};

/* Refuses what the planning has let through, and the software source cannot do. */
MUST_USE struct error *settings_check(const struct record_request *request);

struct tracer_settings settings_for_tracer(const struct record_request *request,
                                           const struct tsc *tsc);
struct encoder_terms settings_for_encoder(const struct record_request *request,
                                          const struct tsc *tsc);

#endif
