/* The records that change what a move means: execs, forks, and reports of lost trace. */
#ifndef PTSCOPE_ANALYSIS_STACKS_LANDMARKS_H
#define PTSCOPE_ANALYSIS_STACKS_LANDMARKS_H

#include "analysis/stacks/resolver.h"

struct landmark {
    int32_t owner; /* a tid, or a CPU */
    uint32_t epoch;
    uint64_t kin; /* for a fork: the key of the other thread */
};

/* All are sorted. */
struct landmarks {
    VEC(struct landmark) execs;
    VEC(struct landmark) forks;  /* by the parent */
    VEC(struct landmark) births; /* the same, by the child */
    VEC(struct landmark) losses;
};

MUST_USE struct error *landmarks_init(const struct recording *recording,
                                      struct landmarks *landmarks);

/* Also after a failure. */
void landmarks_deinit(struct landmarks *landmarks);

/* How many of the stream's losses fall in the times that the piece selects. */
uint64_t landmarks_count_losses(const struct landmarks *landmarks, const struct piece *piece,
                                const struct stream *stream);

/* The thread's name may lie in `name`. */
struct setting landmarks_setting(const struct landmarks *landmarks, const struct piece *piece,
                                 const struct mark *mark, struct thread_name *name);

/* The same as dso_find_call_sites(), in addresses. */
struct call_sites landmarks_throwers(const struct mark *mark, uint64_t landing_pad);

#endif
