/*
 * An excerpt: a recording whose streams keep only the last bytes of each thread, from a PSB on.
 *
 * A *stint* is one turn of a thread in one stream. A thread's own stream is one stint; a CPU's is
 * cut into stints by the switch records, so a thread that last ran long ago is found by its time.
 * Each thread has a budget of bytes, which is spent on its stints from the last one backwards.
 */
#ifndef PTSCOPE_ANALYSIS_TAIL_EXCERPT_H
#define PTSCOPE_ANALYSIS_TAIL_EXCERPT_H

#include "samples/selection.h"

/* The idle task, and an unknown one, is a thread for each stream. */
static inline uint64_t tail_key(const struct stream *stream, int32_t tid)
{
    return (tid > 0 ? 0 : (uint64_t)(uint32_t)stream->ring << 32) | (uint32_t)tid;
}

struct stint {
    uint64_t key;
    const struct stream *stream;
    uint64_t begin; /* in ticks; 0 and NEVER leave an end open */
    uint64_t end;
};

struct allowance {
    uint64_t key;
    const struct stint *stints; /* the last first */
    size_t stint_count;
    uint64_t budget;
    bool is_enough; /* for whoever sets the budget */

    bool is_whole;  /* the excerpt has all of the thread */
    uint64_t since; /* else all of it from this time on, in nanoseconds */
};

struct excerpt {
    const struct decode_setup *setup; /* of the whole recording */
    VEC(struct stint) stints;
    VEC(struct allowance) allowances; /* by key */
    bool is_whole;

    struct recording recording;
    uint64_t size;
    VEC(struct stream) streams;
    VEC(struct stream_buffer) buffers;
};

/* Call excerpt_deinit() even after an error. */
MUST_USE struct error *excerpt_init(const struct decode_setup *setup,
                                    const struct selection *selection, bool is_whole,
                                    struct excerpt *excerpt);

void excerpt_deinit(struct excerpt *excerpt);

/* Makes `recording` anew from the budgets. */
MUST_USE struct error *excerpt_cut(struct excerpt *excerpt);

/* NULL for a thread that no stint has. */
struct allowance *excerpt_find(const struct excerpt *excerpt, uint64_t key);

#endif
