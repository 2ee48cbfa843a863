/* The threads that results are about. */
#ifndef PTSCOPE_ANALYSIS_THREAD_H
#define PTSCOPE_ANALYSIS_THREAD_H

#include <stdint.h>

#include "base/arena.h"

/* Lives as long as the survey. The idle task, and an unknown one, is a thread for each stream. */
struct traced_thread {
    int32_t pid;
    int32_t tid;
    const char *name; /* its last; safe to print */
    uint32_t index;   /* dense, and in order of first appearance */
    uint64_t key;     /* piece_thread_key() */
};

/* With its name. NULL if memory ran out. */
struct traced_thread *traced_thread_copy(const struct traced_thread *thread, struct arena *arena);

/* By pid, tid and name. Totals treat threads that are equal in those as one. */
int traced_thread_compare(const struct traced_thread *a, const struct traced_thread *b);

#endif
