/*
 * Lets the workers follow call stacks and last branches, although a stack depends on all that came
 * before.
 *
 * A call that returns within a job leaves its stack as it was. So a worker first lists the job's
 * other branches, which are few. The calling thread applies only those to the true stacks, in
 * order, and on the way copies the frames that the job can see. A worker then samples the job on
 * those copies. Of the last branches, a summary needs only each thread's last in the job.
 */
#ifndef PTSCOPE_SAMPLES_STACK_SUMMARY_H
#define PTSCOPE_SAMPLES_STACK_SUMMARY_H

#include "samples/sampler.h"

/* All zeros is an empty summary. */
struct stack_summary {
    struct map by_key;
    VEC(struct thread_summary *) threads; /* Those from `used` on are only kept for their memory. */
    size_t used;
};

void stack_summary_deinit(struct stack_summary *summary);

/* Replaces the summary by that of these slices. */
MUST_USE struct error *stack_summary_make(struct stack_summary *summary,
                                          const struct sampler *sampler,
                                          const struct slice_list *slices);

/*
 * Moves the true stacks past the slices, and keeps `visible` frames below the lowest that those
 * reach. If a stack may reach its limit, it does nothing and clears `is_applied`.
 */
MUST_USE struct error *stack_summary_apply(struct stack_summary *summary,
                                           struct thread_stacks *stacks, size_t visible,
                                           bool *is_applied);

/* Gives `copies`, which has no threads yet, the stacks as they were before the slices. */
MUST_USE struct error *stack_summary_restore(const struct stack_summary *summary,
                                             struct thread_stacks *copies);

#endif
