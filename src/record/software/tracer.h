/* Runs a command under the tracer, and receives what its processes send: see protocol.h. */
#ifndef PTSCOPE_RECORD_SOFTWARE_TRACER_H
#define PTSCOPE_RECORD_SOFTWARE_TRACER_H

#include "base/path.h"
#include "record/software/protocol.h"
#include "record/workload.h"

struct tracer {
    struct path path;
    struct tracer_session *session;
    int socket; /* readable when there is a message, and when every traced process has gone */
    int lifeline;
    int far_socket; /* the three that the command inherits */
    int far_session;
    int far_lifeline;
};

#define TRACER_NOT_STARTED                                                                         \
    ((struct tracer){                                                                              \
        .socket = -1, .lifeline = -1, .far_socket = -1, .far_session = -1, .far_lifeline = -1})

struct tracer_datagram {
    struct tracer_message message;
    uint8_t payload[TRACER_MAX_PAYLOAD + 1]; /* with a terminator added */
    size_t size;
};

/* Finds the tracer. The caller then fills in the session's settings. */
MUST_USE struct error *tracer_init(struct tracer *tracer);

/* As workload_init(), for `command`, whose file is `program`. */
MUST_USE struct error *tracer_hold_command(struct tracer *tracer, const char *program,
                                           char *const *command, const struct control *control,
                                           struct workload *workload);

enum tracer_news {
    TRACER_HAS_MESSAGE,
    TRACER_IS_QUIET,
    TRACER_HAS_GONE,
};

/* Does not wait. */
enum tracer_news tracer_receive(struct tracer *tracer, struct tracer_datagram *datagram);

/* Lets the processes that are left run on, untraced. */
void tracer_release(struct tracer *tracer);

/* Kills those that have not been released. Also for TRACER_NOT_STARTED, or a failed init. */
void tracer_deinit(struct tracer *tracer);

#endif
