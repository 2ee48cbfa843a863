/* Tells how threads ended, from what was seen of them and from the kernel's records. */
#ifndef PTSCOPE_ANALYSIS_TAIL_ENDING_H
#define PTSCOPE_ANALYSIS_TAIL_ENDING_H

#include "analysis/tail/tail.h"

/* What a tail does not show. An instruction that is not there has no function. */
struct last_moves {
    struct tail_instruction last;         /* that ran */
    struct tail_instruction stop;         /* that was about to run after it */
    struct tail_instruction stray_branch; /* the last that led to where there is no code, */
    uint64_t stray_target;
    bool ends_astray; /* and whether nothing ran after it */
    bool ends_in_gap;
    bool has_exited;

    /* The outermost handler that interrupted user space and is still on the stack, or 0. */
    size_t handler;
    const struct function *first_handler; /* that frame's, before any tail call */
    struct tail_instruction interrupted;
};

/* Fills in the ending. A fault is only a candidate until endings_compare(). */
void ending_judge(struct thread_tail *tail, const struct last_moves *moves);

/* Among the threads of one process, leaves a fault only to the one that most likely had it. */
void endings_compare(struct thread_tail *threads, size_t count, bool run_one_at_a_time);

/* Whether it is a crash whose stack shows none of the program's own code. */
bool ending_lacks_culprit(const struct ending *ending);

#endif
