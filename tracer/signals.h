/*
 * Gives the program its signals as the kernel would have, with its own addresses and registers.
 *
 * The kernel builds every frame, on the stack that the program chose. The tracer only corrects the
 * frame and runs the handler from the cache. That needs a moment at which the program's whole state
 * is known: a fault in one of its instructions, a system call, or the way out of the tracer. At any
 * other moment the signal is deferred. It is queued again and blocked, and the thread enters the
 * tracer at the end of its window, so that the signal arrives anew on the way out.
 *
 * A frame therefore holds nothing of the tracer's, and stays good if the tracer leaves.
 */
#ifndef PTSCOPE_TRACER_SIGNALS_H
#define PTSCOPE_TRACER_SIGNALS_H

#include <signal.h>
#include <ucontext.h>

#include "thread.h"

/* Blocks every signal until the thread leaves the C code, and keeps the program's mask. */
void signals_hold(struct thread *thread);
void signals_release(struct thread *thread);

/* The same, but for faults and the trap of a single step. */
void signals_allow_only_faults(struct thread *thread);

/* Notes the alternate stack, and whether the context is on it. */
void signals_set_stack(struct thread *thread, const stack_t *stack);

/* For a thread that was on that stack, and so has blocked its signals in stub_enter. */
void signals_note_entry(struct thread *thread);

/* The program's rt_sigreturn(). */
_Noreturn void signals_return(struct thread *thread, ucontext_t *frame);

/* stub_signal calls this. It returns only in a thread that is not traced, with the handler. */
const void *signal_arrive(int signal, siginfo_t *info, ucontext_t *frame);

/* Notes that signals are being held, and the program's mask, unless they were held already. */
void signals_note_hold(struct thread *thread, uint64_t mask);

/* The kernel's frame ends with a mask of 64 bits, where the C library's type has room for more. */
static inline uint64_t *frame_mask(ucontext_t *frame)
{
    return (uint64_t *)&frame->uc_sigmask;
}

static inline uint64_t *frame_register(ucontext_t *frame, int index)
{
    return (uint64_t *)&frame->uc_mcontext.gregs[index];
}

#endif
