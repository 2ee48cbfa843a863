/* Turns what a watch has kept of a thread into its tail, with functions and source lines. */
#ifndef PTSCOPE_ANALYSIS_TAIL_PORTRAIT_H
#define PTSCOPE_ANALYSIS_TAIL_PORTRAIT_H

#include "analysis/tail/watch.h"

/* What the kernel's records say of a thread. */
struct lifetime {
    bool was_created; /* as a thread of its process, with a stack of its own, during the trace */
    bool was_forked;  /* as a process, likewise */
    bool has_exited;
};

/* The thread has a trail, which has been settled. `tail` starts as zeros. */
MUST_USE struct error *portray(const struct watched_thread *thread, struct lifetime lifetime,
                               const struct tail_options *wanted, struct function_table *functions,
                               struct thread_tail *tail);

#endif
