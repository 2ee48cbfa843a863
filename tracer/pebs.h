/*
 * Emulated PEBS. A block's guard takes all of its events from the counters at once. If one of them
 * would overflow, the thread runs the block's first instruction alone instead, as a counted step,
 * and the tracer counts it and logs any sample that is due.
 */
#ifndef PTSCOPE_TRACER_PEBS_H
#define PTSCOPE_TRACER_PEBS_H

#include "cache.h"

/* The thread is about to run the block, which is of one instruction. */
void pebs_begin_step(struct thread *thread, const struct block *block);

/*
 * These do nothing unless a step is under way. The first is for a string instruction that has run
 * only up to an overflow: it returns true, with the context at the instruction again.
 */
bool pebs_repeats_step(struct thread *thread);
void pebs_finish_step(struct thread *thread);
void pebs_cancel_step(struct thread *thread);

/* The block was left after so many instructions, so the rest must not count. */
void pebs_undo(struct thread *thread, const struct block *block, uint32_t retired);

#endif
