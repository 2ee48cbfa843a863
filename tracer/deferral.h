/*
 * Puts off a signal that arrives where the program's state is not known. The thread goes on with
 * its signals blocked until it next enters the tracer, and the kernel then delivers it again.
 */
#ifndef PTSCOPE_TRACER_DEFERRAL_H
#define PTSCOPE_TRACER_DEFERRAL_H

#include "signals.h"

/* Sends the signal to the calling thread. False if its queue is full. */
bool signal_queue(int signal, const siginfo_t *info);

/* Returns from the frame. */
_Noreturn void signal_defer(struct thread *thread, const siginfo_t *info, ucontext_t *frame);

/* Call this on entering the tracer, if the thread has a late signal. */
void signal_queue_late(struct thread *thread);

/* Exchanges a signal that is about to be delivered for an earlier one that it has overtaken. */
void signal_restore_order(struct thread *thread, siginfo_t *info);

#endif
