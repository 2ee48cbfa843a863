/* The last branches that a thread has taken, as perf gives them to a sample. */
#ifndef PTSCOPE_SAMPLES_LAST_BRANCHES_H
#define PTSCOPE_SAMPLES_LAST_BRANCHES_H

#include "samples/sample.h"

struct taken_branch {
    uint64_t from;
    uint64_t to;
    uint32_t flags;
    uint8_t size;
};

static inline struct taken_branch branch_of_step(const struct step *step)
{
    return (struct taken_branch){step->from, step->to, step->flags, step->code_size};
}

/* The run must be taken. `flags` are those of its context. */
static ALWAYS_INLINE struct taken_branch branch_of_run(const struct flow_run *run, uint32_t flags)
{
    const struct block *block = run->block;
    return (struct taken_branch){run->end - block->last_size, run->next,
                                 flags | flow_flags_of(block->kind), block->last_size};
}

/*
 * This is a ring that is written downwards, so that it is in a sample's order. All zeros keeps
 * nothing.
 */
struct last_branches {
    struct perf_branch_entry *ring;
    size_t capacity;
    size_t count;
    size_t newest; /* an index into the ring */
    bool mispredicts_all;
};

/* Returns false if memory ran out. */
MUST_USE bool last_branches_init(struct last_branches *last, size_t capacity, bool mispredicts_all);
void last_branches_deinit(struct last_branches *last);

/* The next three need a capacity that is not 0. */
void last_branches_add(struct last_branches *last, const struct taken_branch *branch);

/* Adds the branches of a span's flow, which the decoder has written with this setup. */
void last_branches_add_flow(struct last_branches *last, const struct decode_setup *setup,
                            const struct batch *batch, const struct mark *mark);

/* Adds all those of `later`, whose capacity must be the same. */
void last_branches_add_all(struct last_branches *last, const struct last_branches *later);

/* Each of these writes at most `capacity` entries, newest first, and returns how many it wrote. */

/* Gives the last branches of a sample (lN). */
size_t last_branches_get(const struct last_branches *last, size_t capacity,
                         struct perf_branch_entry *branches);

/* Gives the last branches of a recorded sample at `ip` (LN). */
size_t last_branches_get_late(const struct last_branches *last, uint64_t ip, size_t capacity,
                              struct perf_branch_entry *branches);

#endif
