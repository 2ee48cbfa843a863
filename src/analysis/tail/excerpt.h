/*
 * An excerpt is a recording whose streams keep only the last bytes of each thread, from a PSB on.
 *
 * A timeslice is one stay of a thread in one stream. A thread's own stream is one timeslice. A
 * CPU's is cut by the switch records, so a thread that last ran long ago is found by its time. Each
 * thread has a budget of bytes, which is spent on its timeslices from the last one backwards.
 */
#ifndef PTSCOPE_ANALYSIS_TAIL_EXCERPT_H
#define PTSCOPE_ANALYSIS_TAIL_EXCERPT_H

#include "samples/selection.h"

/* Returns a thread's key. Each stream's idle or unknown task is a thread of its own. */
static inline uint64_t tail_key(const struct stream *stream, int32_t tid)
{
    return (tid > 0 ? 0 : (uint64_t)(uint32_t)stream->ring << 32) | (uint32_t)tid;
}

struct timeslice {
    uint64_t key;
    const struct stream *stream;
    uint64_t begin; /* In ticks. The values 0 and NEVER leave an end open. */
    uint64_t end;
};

struct thread_budget {
    uint64_t key;
    const struct timeslice *timeslices; /* The latest comes first. */
    size_t timeslice_count;
    uint64_t budget;
    bool is_enough; /* The caller notes here that it needs no more. */

    bool is_whole;  /* The excerpt has all of the thread. */
    uint64_t since; /* Otherwise it has all from this time on, in nanoseconds. */
};

struct excerpt {
    const struct decode_setup *setup; /* That of the whole recording. */
    VEC(struct timeslice) timeslices;
    VEC(struct thread_budget) budgets; /* Sorted by key. */
    bool is_whole;

    struct recording recording;
    uint64_t size;
    VEC(struct stream) streams;
    VEC(struct stream_buffer) buffers;
};

/* The caller must deinitialise the result even if this fails. */
MUST_USE struct error *excerpt_init(const struct decode_setup *setup,
                                    const struct selection *selection, bool is_whole,
                                    struct excerpt *excerpt);

void excerpt_deinit(struct excerpt *excerpt);

/* Makes the excerpt's `recording` anew from the budgets. */
MUST_USE struct error *excerpt_cut(struct excerpt *excerpt);

/* Returns a thread's budget, or NULL if it has no timeslice. */
struct thread_budget *excerpt_find(const struct excerpt *excerpt, uint64_t key);

#endif
