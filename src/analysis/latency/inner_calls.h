/*
 * What a watcher keeps of the calls that it takes in bulk: their frames, and the paths that such
 * calls have led to before.
 */
#ifndef PTSCOPE_ANALYSIS_LATENCY_INNER_CALLS_H
#define PTSCOPE_ANALYSIS_LATENCY_INNER_CALLS_H

#include "analysis/latency/parts.h"
#include "base/vec.h"

/* As much of a frame as is needed of a call that comes in bulk. */
struct inner_call {
    const struct part *path;
    uint32_t item_end; /* The index after its path's item in the costs, or 0 if it is not known. */
    uint32_t flags;
    const struct function *function;
    const struct function *call_scope;
    const struct function *first; /* As in a lineage. */
};

/* The path that a call to a function's entry has led to from another. */
struct known_step {
    const struct part *caller;
    const struct function *function;
    const struct function *scope;
    const struct part *callee;
    uint32_t index; /* The callee's. */
    bool is_counted;
};

/* The frame that a tail call has made of another. */
struct known_tail_call {
    const struct part *caller;
    struct inner_call replaced;
    struct inner_call successor;
    bool is_counted;
};

enum {
    KNOWN_STEPS = 2048,
    KNOWN_TAIL_CALLS = 256,
};

/* All zeros is empty. */
struct inner_calls {
    VEC(struct inner_call) frames;
    struct known_step steps[KNOWN_STEPS];
    struct known_tail_call tail_calls[KNOWN_TAIL_CALLS];
};

#endif
