/* The threads that results are about. */
#ifndef PTSCOPE_ANALYSIS_CORE_THREAD_H
#define PTSCOPE_ANALYSIS_CORE_THREAD_H

#include <stdint.h>

#include "base/map.h"

/* Lives as long as the pass. The idle task, and an unknown one, is a thread for each stream. */
struct traced_thread {
    int32_t pid;
    int32_t tid;
    const char *name; /* its last; safe to print */
    uint32_t index;   /* dense, and in order of first appearance */
    uint64_t key;     /* mark_thread_key() */
};

/* With its name. NULL if memory ran out. */
struct traced_thread *traced_thread_copy(const struct traced_thread *thread, struct arena *arena);

/*
 * The entry for a thread's key, in a map of structs of `size` bytes that start with a
 * traced_thread. A new one is a copy with the next index, and otherwise zeros. NULL if memory ran
 * out.
 */
void *traced_thread_enrol(struct map *threads, const struct traced_thread *like,
                          struct arena *arena, size_t size);

/* By pid, tid and name. Totals treat threads that are equal in those as one. */
int traced_thread_compare(const struct traced_thread *a, const struct traced_thread *b);

#endif
