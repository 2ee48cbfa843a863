/* What the loops of the fast path share: what they write, and the state that they change. */
#ifndef PTSCOPE_DECODE_FAST_LOOP_H
#define PTSCOPE_DECODE_FAST_LOOP_H

#include "decode/core/state.h"

enum {
    LONGEST_RUN = 1 << 14 /* the most instructions that one loop takes */
};

/*
 * What a loop writes, as the name of its copy and a constant. The compiler makes one loop for each.
 * Those that are not undated write a mark for each new time.
 */
#define FOR_EACH_OUTPUT(X)                                                                         \
    X(nothing, WRITES_NOTHING)                                                                     \
    X(times, WRITES_TIMES)                         /* only the marks */                            \
    X(undated_calls, WRITES_UNDATED_CALLS)         /* the blocks that call or return */            \
    X(undated_addresses, WRITES_UNDATED_ADDRESSES) /* the ends of the taken branches */            \
    X(undated_blocks, WRITES_UNDATED_FLOW)         /* every block */                               \
    X(calls, WRITES_CALLS)                                                                         \
    X(addresses, WRITES_ADDRESSES)                                                                 \
    X(blocks, WRITES_FLOW)                                                                         \
    X(stamps, WRITES_STAMPS) /* every block, and for each new time a stamp in place of the mark */

#define OUTPUT_CONSTANT(name, output) output,
enum fast_output {
    COUNTS_ONLY, /* nothing, and CYC packets are skipped, so the time is not exact */
    FOR_EACH_OUTPUT(OUTPUT_CONSTANT)
};

/* The decoder's hot fields, for the compiler to keep in registers. */
struct fast_state {
    const struct block *block;  /* the next to be taken */
    const struct block *last;   /* the one that was taken before it */
    const uint8_t *next;        /* the next packet */
    uint64_t ip;                /* the address of `block` */
    uint64_t tnt;               /* the bits that are left of the last TNT */
    bool has_jumped;            /* a direct branch has been taken since the last lead */
    int64_t budget;             /* each block takes its instructions off this */
    int64_t floor;              /* a block is taken only if that leaves more than this */
    uint32_t *out;              /* the end of the batch's flow */
    struct return_address *top; /* the end of the return stack */

    /* The rest does not change while a loop runs. */
    struct decoder *decoder;
    struct block_cache *cache;                 /* finds the targets of TIPs */
    uint64_t code_key;                         /* the code that is mapped, as code_key_of() says */
    const struct return_address *first_return; /* only the core pops the returns below this */
    const struct return_address *returns_end;  /* the end of the return stack's room */
    const uint8_t *limit;                      /* a packet must start below this */
    uint64_t deadline;                         /* the loop stops when the clock reaches this */
    int64_t first_budget;                      /* `budget` when the loop began */
    uint32_t first_instruction;                /* the batch's count of instructions then */
};

/* Copies what a loop changes between two packets. */
static ALWAYS_INLINE void fast_copy_place(struct fast_state *to, const struct fast_state *from)
{
    to->block = from->block;
    to->last = from->last;
    to->next = from->next;
    to->ip = from->ip;
    to->budget = from->budget;
    to->floor = from->floor;
    to->out = from->out;
    to->top = from->top;
}

static ALWAYS_INLINE bool has_every_block(enum fast_output output)
{
    return output == WRITES_UNDATED_FLOW || output == WRITES_FLOW || output == WRITES_STAMPS;
}

static ALWAYS_INLINE bool has_only_calls(enum fast_output output)
{
    return output == WRITES_UNDATED_CALLS || output == WRITES_CALLS;
}

static ALWAYS_INLINE bool has_only_addresses(enum fast_output output)
{
    return output == WRITES_UNDATED_ADDRESSES || output == WRITES_ADDRESSES;
}

static ALWAYS_INLINE bool has_flow(enum fast_output output)
{
    return has_only_calls(output) || has_only_addresses(output) || has_every_block(output);
}

static ALWAYS_INLINE bool has_time_marks(enum fast_output output)
{
    return output == WRITES_TIMES || output == WRITES_CALLS || output == WRITES_ADDRESSES ||
           output == WRITES_FLOW;
}

/* Returns the batch's count of instructions at a point of the loop, given the budget there. */
static ALWAYS_INLINE uint32_t fast_instructions_at(const struct fast_state *fast, int64_t budget)
{
    return fast->first_instruction + (uint32_t)(fast->first_budget - budget);
}

/* Returns the instructions that the loop has taken. They are added to the counts when it ends. */
static ALWAYS_INLINE int64_t fast_executed(const struct fast_state *fast)
{
    return fast->first_budget - fast->budget;
}

/* Runs the main loop until a limit in `fast` stops it. The batch must have room for its output. */
void fast_loop(struct fast_state *fast, enum fast_output output);

/*
 * Takes TNT and TIP packets with their CYC and MTC packets. Returns false if it stopped inside a
 * packet, or at the deadline. The batch must have room for the flow and the stamps.
 */
bool fast_run_with_cyc(struct fast_state *fast, enum fast_output output);

/* A TNT or TIP that has been taken, wholly or in part, while a new time waited for its step. */
struct undated_packet {
    const struct block *block; /* the first that was taken for it */
    uint64_t ip;               /* that block's address */
    uint64_t tnt;              /* its bits, or 0 for a TIP */
    int64_t instructions;      /* how many were taken */
    uint32_t *entries;         /* where their flow starts, or NULL if none is dated */
    enum packet_use use;       /* how far it had been used before that block */
};

/* Dates those blocks. `end` is the end of their entries, and it returns where that has moved. */
uint32_t *fast_date_packet(struct decoder *decoder, struct undated_packet *packet, uint32_t *end);

#endif
