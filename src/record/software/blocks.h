/*
 * What the recorder knows of an address space's code: the blocks that the tracer has described, and
 * for each of their edges, what it adds to a trace.
 *
 * A decoder takes up a new mapping, or new generated code, only where the trace starts again at a
 * later time. Each such change begins an epoch, and a thread's trace must have started again since
 * a block's epoch before it may enter the block.
 */
#ifndef PTSCOPE_RECORD_SOFTWARE_BLOCKS_H
#define PTSCOPE_RECORD_SOFTWARE_BLOCKS_H

#include "base/error.h"
#include "base/vec.h"
#include "record/software/protocol.h"

enum edge_ending {
    ENDING_DIRECT,
    ENDING_INDIRECT,
    ENDING_RETURN,
    ENDING_KERNEL,
};

enum {
    MOST_LEG_CALLS = 2
};

/* A part of the way through a block, which has no indirect branch but at its end. */
struct leg {
    uint64_t start;
    int32_t return_offsets[MOST_LEG_CALLS]; /* from the start */
    uint32_t outcomes;
    uint8_t outcome_count;
    uint8_t call_count;
    uint8_t ending;
    uint8_t legs_before; /* in its block */
};

/* An edge, with the way to it from the start of its block. */
struct edge_summary {
    struct leg last_leg;
    uint32_t first_leg; /* of the block */
    uint32_t epoch;     /* of the block; EPOCH_NEVER for an edge that the fast path cannot take */
};

#define EPOCH_NEVER UINT32_MAX

struct known_block {
    struct tracer_block described;
    size_t first_instruction;
    uint32_t epoch;
};

/* All zeros is empty. */
struct blocks {
    VEC(struct edge_summary) edges; /* by their numbers */
    VEC(struct leg) legs;           /* those that blocks go on after */
    VEC(uint32_t) edge_blocks;      /* for each, 1 more than the index of its block; or 0 */
    VEC(struct known_block) blocks;
    VEC(struct tracer_instruction) instructions;
    VEC(uint64_t) epoch_times; /* when epochs 1 and up began */
    uint32_t map_epoch;        /* that of the latest mapping */
};

/* Call this for each executable mapping, before its blocks. */
MUST_USE struct error *blocks_note_map(struct blocks *blocks, uint64_t time);

/*
 * Takes a TRACER_BLOCK message. `generated` is set to its bytes, if the recording must keep them,
 * and otherwise to NULL. A message that makes no sense is left out, so that its edges are unknown.
 */
MUST_USE struct error *blocks_add(struct blocks *blocks, const struct tracer_message *message,
                                  bool compresses_returns, const uint8_t **generated);

/* NULL for an unknown edge. */
const struct known_block *blocks_find(const struct blocks *blocks, uint64_t edge);

static inline const struct tracer_instruction *blocks_instructions(const struct blocks *blocks,
                                                                   const struct known_block *block)
{
    return blocks->instructions.items + block->first_instruction;
}

/* For a forked child, whose recording starts after every epoch so far. */
MUST_USE struct error *blocks_copy(const struct blocks *from, struct blocks *to);

void blocks_deinit(struct blocks *blocks);

#endif
