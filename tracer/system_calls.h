/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the tracer needs to know of particular system calls. */
#ifndef PTSCOPE_TRACER_SYSTEM_CALLS_H
#define PTSCOPE_TRACER_SYSTEM_CALLS_H

#include "valgrind_core.h"

/*
 * Whether the call is a common one that neither waits for nor wakes another process. Before any
 * other, the trace so far goes to the recorder, for a snapshot or a SIGKILL to find it there.
 */
bool system_call_is_brief(unsigned number);

/* Whether the call was ended by a timer, rather than by what it was waiting for. */
bool system_call_was_timed(unsigned number, SysRes result);

#endif
