/*
 * The program's system calls. Most are made from a stub, with the program's own registers and
 * stack, so that waits and signals are as they would be. Those that change what the tracer must
 * know are made from its C code.
 */
#ifndef PTSCOPE_TRACER_SYSTEM_CALLS_H
#define PTSCOPE_TRACER_SYSTEM_CALLS_H

#include <ucontext.h>

#include "cache.h"

/* The context is at the instruction, which ends the edge's block. */
_Noreturn void system_call_begin(struct thread *thread, const struct edge *edge);

/* A signal has come just before the stub could make it, so take it out of the log. */
void system_call_withdraw(struct thread *thread);

/* It has returned, with its result in the context, which is still at the instruction. */
void system_call_end(struct thread *thread);

/* Makes the system call in the context, from the C code. */
long system_call_make(struct thread *thread);

/* Sets the context, which is after a system call, back to make it again if the kernel meant to. */
void system_call_rewind(struct thread *thread);

/*
 * The stop for an attach makes a blocking write or receive return what it has done so far. This
 * does the rest. A signal ends it through the second function, even if the kernel would restart it.
 */
void system_call_finish_transfer(struct thread *thread);
void system_call_cut_transfer(ucontext_t *frame);

#endif
