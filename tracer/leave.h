/*
 * Hands a thread back to the program's own code, for good. Each thread leaves by itself, when it
 * next enters the tracer. The last one restores the signal handlers and frees the tracer's memory.
 * What stays is the tracer's own code, in case the program has kept a pointer to stub_signal, and
 * the few bytes through which each thread left.
 */
#ifndef PTSCOPE_TRACER_LEAVE_H
#define PTSCOPE_TRACER_LEAVE_H

#include "thread.h"

bool leave_is_due(const struct thread *thread);

/* The context is the program's whole state. */
void leave_if_due(struct thread *thread);

/* Tells the recorder of an obstacle, and makes it due for every thread to leave. */
void leave_soon(struct thread *thread, enum software_obstacle obstacle);

/* The same, and this thread leaves now, once the others have. */
_Noreturn void leave_with_all(struct thread *thread, enum software_obstacle obstacle);

/* The same, where only the kernel can restore the program's state, from a signal frame. */
_Noreturn void leave_through_frame(struct thread *thread, enum software_obstacle obstacle,
                                   void *frame);

/* For a thread that could not be started. */
_Noreturn void leave_at_start(struct thread_memory memory, const struct tracer_context *context,
                              uint64_t signal_mask);

/* Says what else the last thread unmaps. */
void leave_set_library(void *memory, size_t size);

#endif
