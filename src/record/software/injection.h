/* Puts the tracer into a process whose threads are all stopped, and sets them going in it. */
#ifndef PTSCOPE_RECORD_SOFTWARE_INJECTION_H
#define PTSCOPE_RECORD_SOFTWARE_INJECTION_H

#include "record/software/protocol.h"
#include "record/software/tracee.h"
#include "record/software/tracer_image.h"

typedef VEC(struct tracer_range) range_list;

struct injection {
    const struct tracer_image *image;
    struct tracer_boot boot; /* with its settings, segment and triggers */
    range_list ranges;       /* in the order of their addresses */
    int32_t pid;
};

/*
 * Thread N gets slot N. On success, the tracees have the registers with which to release them. On
 * failure, they are as they were.
 */
enum software_obstacle injection_perform(const struct injection *injection, tracee_list *tracees);

/* Whether the thread is still in a tracer. If it waits there, it will now come out of the wait. */
bool injection_find_earlier(struct tracee *tracee);

#endif
