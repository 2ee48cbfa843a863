/*
 * What a watcher keeps of the calls that it takes in bulk. Their frames differ only in a few ways
 * that matter to a path, so each kind of frame is kept once, with the kinds that ops have led to.
 */
#ifndef PTSCOPE_ANALYSIS_LATENCY_INNER_CALLS_H
#define PTSCOPE_ANALYSIS_LATENCY_INNER_CALLS_H

#include "analysis/latency/parts.h"
#include "base/vec.h"

/* As much of a frame as decides its path and those of its callees and successors. */
struct frame_kind {
    size_t number; /* They are numbered from 1. The fields after this are the key. */
    const struct part *path;
    const struct part *below; /* The path of its caller. */
    const struct function *function;
    const struct function *call_scope;
    const struct function *first; /* As in a lineage. */
    uint64_t flags;
};

struct inner_frame {
    uint32_t kind; /* The number of its kind. */
    uint32_t path; /* The index of that kind's path. */
};

/* The frame that an op has made of a kind of top frame. The other members are the op's. */
struct known_frame {
    const struct function *function;
    const struct function *scope;
    struct inner_frame made;
    uint32_t top_kind;
    uint16_t op_flags;
    uint8_t op_kind;
    bool is_counted; /* The frame is a call of its path. */
};

/* All zeros is empty. */
struct inner_calls {
    struct interner kinds;
    VEC(struct inner_frame) frames;
    VEC(struct known_frame) known; /* A hash table. A free slot has no function. */
    size_t known_count;
};

static inline void inner_calls_deinit(struct inner_calls *calls)
{
    interner_deinit(&calls->kinds);
    vec_deinit(&calls->frames);
    vec_deinit(&calls->known);
}

#endif
