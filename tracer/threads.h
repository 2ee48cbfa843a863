/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Follows the process's threads as they start, take turns, enter the kernel and end. A thread that
 * Valgrind stops in order to run another shows an interrupt, as if it had been preempted.
 */
#ifndef PTSCOPE_TRACER_THREADS_H
#define PTSCOPE_TRACER_THREADS_H

#include "valgrind_core.h"

/* Announces the new program, under its name. */
void threads_init(const char *name);

/* Ends the threads that are left. */
void threads_finish(void);

/* Interrupts the thread that ran last, between two blocks. It resumes when it next runs. */
void threads_interrupt(void);

/* For translated code: each is an interrupt at `ip`, with the thread going on at once. */
void threads_divert(Addr ip, Addr destination);
void threads_take_snapshot(Addr ip);

#endif
