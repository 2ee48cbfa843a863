/* Decides what a thread does next, each time that it enters the tracer. */
#ifndef PTSCOPE_TRACER_DISPATCH_H
#define PTSCOPE_TRACER_DISPATCH_H

#include "cache.h"

/* stub_enter calls this, with the program's registers in the context. */
_Noreturn void dispatch(struct thread *thread);

/* Runs the program from the context. */
_Noreturn void dispatch_continue(struct thread *thread);

/* Jumps to a stub or a block, with the context's registers. */
_Noreturn void dispatch_resume(struct thread *thread, const uint8_t *target);

/* Logs that the thread was interrupted after so many instructions of a block, and goes there. */
void dispatch_stop_inside(struct thread *thread, const struct block *block, uint32_t retired);

/* The same before the block's last instruction, whose edge is in the log already. */
void dispatch_stop_at_branch(struct thread *thread, const struct block *block);

/* Logs the edge of an instruction that goes into the kernel. */
void dispatch_enter_kernel(struct thread *thread, const struct edge *edge);

#endif
