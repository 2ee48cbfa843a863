/*
 * Writes the machine code of the cache. None of it touches the program's stack, beyond what the
 * program's own instruction would, and only a guard changes the flags, which it puts back.
 * Its own accesses are aligned, since a program can have the processor check for that.
 */
#ifndef PTSCOPE_TRACER_EMIT_H
#define PTSCOPE_TRACER_EMIT_H

#include "draft.h"

enum {
    /* The most that any one function here writes to either part. */
    EMIT_MOST_BYTES = 24576,
    LOOKUP_TABLE_ENTRIES = 1 << 16,
};

/* Where to write next. Code that seldom runs, and constants, are kept out of the way. */
struct emitter {
    uint8_t *hot;
    uint8_t *cold;
};

enum edge_kind {
    EDGE_DIRECT,   /* it is logged by code that is written when it is linked */
    EDGE_LOGGED,   /* the block logs it by itself, before the jump */
    EDGE_INDIRECT, /* the block logs it, and looks the target up */
    EDGE_EMULATED, /* the tracer carries out the block's last instruction, and logs it */
};

struct edge {
    uint32_t id;
    enum edge_kind kind;
    struct block *block;
    uint64_t target; /* for an emulated edge the last instruction, and for an indirect the usual */
    uint8_t *jump;   /* the 32-bit displacement that leaves the block */
    uint8_t *stub;   /* which leads here, into the tracer, until the edge is linked */
    struct edge *next_incoming;
    bool is_linked;
    bool is_timed;
    uint8_t work; /* on the way to it, in branches */
    uint32_t samples;
    uint32_t lead; /* of an indirect edge: the samples for its usual target, less the others */
};

/* How many edges the block has. */
uint32_t emit_count_edges(const struct draft *draft);

/*
 * The edges have their ids. This sets the rest of them, and the `code_size` and `borrowed` of each
 * instruction. `table` is aligned to its size. Returns where the first instruction is, which is
 * after the guard if there is one.
 */
uint8_t *emit_block(struct emitter *out, struct draft *draft, struct edge *edges,
                    const uint8_t *const *table);

/* Comes before a block at the entry of the function of --longer-than. */
void emit_call_timer(struct emitter *out, uint32_t first_edge);

/* These two return their entry, and go on into whatever is written next. */
uint8_t *emit_edge(struct emitter *out, const struct edge *edge);
uint8_t *emit_pad(struct emitter *out, uint64_t address);

/*
 * An indirect branch jumps through a table, by the low 16 bits of its target, to a chain of landing
 * pads. Each compares the target with its own block's address. This is where a pad keeps the next
 * in its chain, which is stub_lookup after the last.
 */
const uint8_t **emit_pad_link(const uint8_t *pad);

/* Reaches any address. */
void emit_jump(struct emitter *out, const void *target);

/* Changes where a jump goes, while other threads may be running it. */
void emit_redirect(uint8_t *displacement, const uint8_t *target);
bool emit_can_reach(const uint8_t *from, uint64_t target);

#endif
