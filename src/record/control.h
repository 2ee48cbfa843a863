/*
 * Everything that steers a recording from outside, as one descriptor to poll: signals, the timers
 * of --delay and --switch-output, and the commands of --control.
 *
 * While a control exists its signals are blocked, so nothing interrupts the recorder, and a closed
 * pipe is an error and not a death. Create it before any thread or child, and destroy it last.
 */
#ifndef PTSCOPE_RECORD_CONTROL_H
#define PTSCOPE_RECORD_CONTROL_H

#include "record/request.h"

struct control;

enum control_action {
    CONTROL_NONE,
    CONTROL_SNAPSHOT, /* only ever in snapshot mode */
    CONTROL_SWITCH,   /* go on in a new file; it follows the snapshot of the same signal */
    CONTROL_ENABLE,
    CONTROL_DISABLE,
    CONTROL_STOP,  /* end the recording, and the command */
    CONTROL_CHILD, /* a child may have something for waitpid() */
};

struct control_order {
    enum control_action action;
    int signal;                /* that which asked to stop, or 0 */
    const struct event *event; /* the one to enable or disable; NULL for all */
};

MUST_USE struct error *control_create(const struct record_request *request,
                                      struct control **control);

/* Accepts NULL. */
void control_destroy(struct control *control);

/* Readable when control_next() has something. */
int control_fd(const struct control *control);

/*
 * Never blocks. Carry out each order and call again, until CONTROL_NONE: it is the next call that
 * acknowledges a command to its sender.
 */
struct control_order control_next(struct control *control);

/*
 * For the child, between fork() and exec(). It puts back the signals as they were, and sends the
 * command's standard output to standard error if the recording goes there.
 */
void control_prepare_child(const struct control *control);

#endif
