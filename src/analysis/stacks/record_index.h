/* The records that change what an op means: execs, forks, and reports of lost trace. */
#ifndef PTSCOPE_ANALYSIS_STACKS_RECORD_INDEX_H
#define PTSCOPE_ANALYSIS_STACKS_RECORD_INDEX_H

#include "analysis/stacks/resolver.h"

struct indexed_record {
    int32_t owner; /* a tid, or a CPU */
    uint32_t epoch;
    uint64_t other_thread; /* for a fork: the key of the other thread */
};

/* All are sorted. */
struct record_index {
    VEC(struct indexed_record) execs;
    VEC(struct indexed_record) forks;  /* by the parent */
    VEC(struct indexed_record) births; /* the same, by the child */
    VEC(struct indexed_record) losses;
};

MUST_USE struct error *record_index_init(const struct recording *recording,
                                         struct record_index *records);

/* Also after a failure. */
void record_index_deinit(struct record_index *records);

/* How many of the stream's losses fall in the times that the batch selects. */
uint64_t record_index_count_losses(const struct record_index *records,
                                   const struct batch_view *view, const struct stream *stream);

/* The thread's name may lie in `name`. */
struct op_context record_index_context(const struct record_index *records,
                                       const struct batch_view *view, const struct mark *mark,
                                       struct thread_name *name);

/* The same as dso_find_call_sites(), in addresses. */
struct call_sites find_throwers(const struct mark *mark, uint64_t landing_pad);

#endif
