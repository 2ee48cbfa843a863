/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The link to the recorder: see record/software/protocol.h. */
#ifndef PTSCOPE_TRACER_CHANNEL_H
#define PTSCOPE_TRACER_CHANNEL_H

#include "record/software/protocol.h"
#include "valgrind_core.h"

extern struct tracer_session *session;
extern const struct tracer_settings *settings;

/* Takes the value of TRACER_OPTION_DESCRIPTORS. */
void channel_init(const char *descriptors);

void channel_enter_child(void);

/* Leaves the descriptors open for the next tracer, and returns the option that names them. */
const char *channel_pass_on(void);

/* Lets them close at the next exec, whose program will not be traced. */
void channel_withhold(void);

/* Sets the pid, and the tid where it is 0. */
void channel_send(struct tracer_message message, const void *payload, size_t size);

#endif
