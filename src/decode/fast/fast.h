/*
 * The fast path takes short TNT and TIP packets through code that has run before, with the timing
 * packets between them. It stops before anything else, and leaves the decoder just as the core
 * would have left it. `intel-pt.fast-paths = false` turns it off, and the tests compare the two.
 *
 * loop.c has the main loop, and date_packet.c works out afterwards what a new time changes there.
 * cyc_loop.c has a loop for traces with CYC packets, and date_cycles.c dates what that has written.
 * This header has the moves that they share. A move takes one
 * whole block to one that has run before, or else returns false and changes nothing.
 *
 * To hand back between two packets, a loop only stops. Inside a packet, it also enters the phase
 * that the core would be in. fast_run() then copies the fast state into the decoder.
 */
#ifndef PTSCOPE_DECODE_FAST_FAST_H
#define PTSCOPE_DECODE_FAST_FAST_H

#include "decode/core/state.h"
#include "packet/peek.h"

/*
 * Runs a decoder that is settled, or only waits for a new time to show. Returns true if its limit
 * of instructions may be all that stopped it, so that it is worth calling again, and false if the
 * core must go next.
 */
bool fast_run(struct decoder *decoder);

/* What a loop writes. It is always a constant, so the compiler makes one loop for each. */
enum fast_output {
    COUNTS_ONLY, /* nothing, and CYC packets are skipped, so the time is not exact */
    WRITES_NOTHING,
    WRITES_TIMES,         /* a mark for each new time */
    WRITES_UNDATED_CALLS, /* the blocks that call or return */
    WRITES_UNDATED_FLOW,  /* every block */
    WRITES_CALLS,         /* the blocks that call or return, and a mark for each new time */
    WRITES_FLOW,          /* every block, and a mark for each new time */
    WRITES_STAMPS,        /* every block, and for each new time a stamp in place of the mark */
};

/* The decoder's hot fields, for the compiler to keep in registers. */
struct fast_state {
    const struct block *block;  /* the next to be taken */
    const struct block *last;   /* the one that was taken before it */
    const uint8_t *next;        /* the next packet */
    uint64_t ip;                /* the address of `block` */
    uint64_t tnt;               /* the bits that are left of the last TNT */
    uint64_t tnt_at_jump;       /* `tnt` as it was at the last direct branch */
    int64_t budget;             /* a block is taken only if it has fewer instructions than this */
    uint32_t *out;              /* the end of the batch's flow */
    struct return_address *top; /* the end of the return stack */

    /* The rest does not change while a loop runs. */
    struct decoder *decoder;
    struct block_cache *cache;                 /* finds the targets of TIPs */
    const struct space *space;                 /* the code that is mapped */
    const struct return_address *first_return; /* only the core pops the returns below this */
    const struct return_address *returns_end;  /* the end of the return stack's room */
    const uint8_t *limit;                      /* a packet must start below this */
    uint64_t deadline;                         /* the loop stops when the clock reaches this */
    int64_t first_budget;                      /* `budget` when the loop began */
    uint32_t first_instruction;                /* the batch's count of instructions then */
    uint8_t mode;                              /* the execution mode */
};

static ALWAYS_INLINE bool has_every_block(enum fast_output output)
{
    return output == WRITES_UNDATED_FLOW || output == WRITES_FLOW || output == WRITES_STAMPS;
}

static ALWAYS_INLINE bool has_only_calls(enum fast_output output)
{
    return output == WRITES_UNDATED_CALLS || output == WRITES_CALLS;
}

static ALWAYS_INLINE bool has_flow(enum fast_output output)
{
    return has_only_calls(output) || has_every_block(output);
}

static ALWAYS_INLINE bool has_time_marks(enum fast_output output)
{
    return output == WRITES_TIMES || output == WRITES_CALLS || output == WRITES_FLOW;
}

/* Returns the batch's count of instructions at a point of the loop, given the budget there. */
static ALWAYS_INLINE uint32_t fast_instructions_at(const struct fast_state *fast, int64_t budget)
{
    return fast->first_instruction + (uint32_t)(fast->first_budget - budget);
}

static ALWAYS_INLINE bool block_is_direct(const struct block *block)
{
    return block->kind == INSN_JUMP || block->kind == INSN_CALL;
}

static ALWAYS_INLINE bool block_calls_or_returns(const struct block *block)
{
    return (1U << INSN_CALL | 1U << INSN_INDIRECT_CALL | 1U << INSN_RETURN) >> block->kind & 1;
}

static ALWAYS_INLINE bool fast_block_fits(const struct fast_state *fast)
{
    return likely(fast->budget - fast->block->count > 0);
}

/*
 * Returns the block at `ip`, which lies along an edge, or NULL if the core must find it. Generated
 * code is in many small regions, and what lies outside a region depends on the process.
 */
static ALWAYS_INLINE const struct block *fast_follow(const struct fast_state *fast,
                                                     const struct block *block,
                                                     enum block_edge edge, uint64_t ip)
{
    const struct block *next = block_follow(block, edge);
    if (likely(next) || !(block->outer_edges >> edge & 1) || block->skips_ptwrite_signature ||
        is_kernel_address(ip ^ fast->ip))
        return next;
    return block_cache_get(fast->cache, fast->space, ip, fast->mode);
}

static ALWAYS_INLINE void fast_move(struct fast_state *fast, const struct block *next, uint64_t ip)
{
    fast->budget -= fast->block->count;
    fast->last = fast->block;
    fast->block = next;
    fast->ip = ip;
}

/* Takes a branch that is not conditional. An entry that is not wanted is later written over. */
static ALWAYS_INLINE void fast_jump(struct fast_state *fast, const struct block *next, uint64_t ip,
                                    bool is_indirect, enum fast_output output)
{
    uint32_t *out = fast->out;
    if (has_every_block(output))
        out = entry_put(out, fast->block, ENTRY_TAKEN);
    if (has_only_calls(output))
        out = entry_put_address(entry_put(out, fast->block, ENTRY_AFTER_GAP), fast->ip);
    if (has_flow(output) && is_indirect)
        out = entry_put_address(out, ip);
    if (has_every_block(output) || (has_only_calls(output) && block_calls_or_returns(fast->block)))
        fast->out = out;
    fast_move(fast, next, ip);
}

static ALWAYS_INLINE bool fast_take_conditional(struct fast_state *fast, enum fast_output output)
{
    enum block_edge edge = (enum block_edge)(fast->tnt >> 63);
    uint64_t to = fast->ip + block_distance(fast->block, edge);
    const struct block *next = fast_follow(fast, fast->block, edge, to);
    if (unlikely(!next) || !fast_block_fits(fast))
        return false;
    if (has_every_block(output))
        fast->out = entry_put(fast->out, fast->block, edge);
    fast_move(fast, next, to);
    fast->tnt <<= 1;
    return true;
}

/* Asks the loop guard, but only from the second direct branch in a row. */
static ALWAYS_INLINE bool fast_closes_loop(const struct fast_state *fast, uint64_t to)
{
    struct decoder *decoder = fast->decoder;
    struct decoder_state *state = &decoder->state;
    if (likely(!block_is_direct(fast->last))) {
        state->direct_branches = 1;
        return false;
    }
    if (loop_guard_trips(&state->loop, state->direct_branches, to, decoder->setup->max_loops))
        return true;
    state->direct_branches++;
    return false;
}

static ALWAYS_INLINE bool fast_take_direct(struct fast_state *fast, enum fast_output output)
{
    const struct block *block = fast->block;
    uint64_t to = fast->ip + block_distance(block, EDGE_TAKEN);
    const struct block *next = fast_follow(fast, block, EDGE_TAKEN, to);
    if (unlikely(!next || fast->top == fast->returns_end) || !fast_block_fits(fast) ||
        unlikely(fast_closes_loop(fast, to)))
        return false;

    /* The entry is written for a jump too, which saves a branch that cannot be predicted. */
    *fast->top = (struct return_address){fast->ip + block->size, block};
    fast->top += block->kind == INSN_CALL;
    fast->tnt_at_jump = fast->tnt;
    fast_jump(fast, next, to, false, output);
    return true;
}

static ALWAYS_INLINE bool fast_take_return(struct fast_state *fast, enum fast_output output)
{
    if (unlikely(fast->top == fast->first_return || !(fast->tnt >> 63) ||
                 !fast->decoder->setup->compresses_returns))
        return false;
    struct return_address top = fast->top[-1];
    const struct block *next = fast_follow(fast, top.call, EDGE_NEXT, top.ip);
    if (unlikely(!next || is_kernel_address(top.ip ^ fast->ip)) || !fast_block_fits(fast))
        return false;
    fast->top--;
    fast->tnt <<= 1;
    fast_jump(fast, next, top.ip, true, output);
    return true;
}

/* Takes the block whose branch a TIP is for. */
static ALWAYS_INLINE bool fast_take_indirect(struct fast_state *fast, uint64_t target,
                                             enum fast_output output)
{
    const struct block *block = fast->block;
    const struct block *next = block_cache_get(fast->cache, fast->space, target, fast->mode);
    if (unlikely(!next || is_kernel_address(target ^ fast->ip)) || !fast_block_fits(fast))
        return false;

    if (block->kind == INSN_INDIRECT_CALL || block->kind == INSN_INDIRECT_JUMP) {
        if (unlikely(fast->top == fast->returns_end))
            return false;
        *fast->top = (struct return_address){fast->ip + block->size, block};
        fast->top += block->kind == INSN_INDIRECT_CALL;
    } else if (block->kind == INSN_RETURN && fast->top != fast->first_return) {
        fast->top--;
    } else if (block->kind != INSN_RETURN || fast->top != fast->decoder->returns.items) {
        /* Far branches and stale returns need the core. A return with an empty stack does not. */
        return false;
    }
    fast_jump(fast, next, target, true, output);
    return true;
}

/* Takes blocks until the TNT is used up. Returns false if it stops with bits left. */
static ALWAYS_INLINE bool fast_follow_tnt(struct fast_state *fast, enum fast_output output)
{
    do {
        bool moved;
        if (likely(fast->block->kind == INSN_CONDITIONAL))
            moved = fast_take_conditional(fast, output);
        else if (block_is_direct(fast->block))
            moved = fast_take_direct(fast, output);
        else
            moved = fast->block->kind == INSN_RETURN && fast_take_return(fast, output);
        if (unlikely(!moved))
            return false;
    } while (fast->tnt << 1);
    return true;
}

static ALWAYS_INLINE bool fast_follow_tip(struct fast_state *fast, uint64_t target,
                                          enum fast_output output)
{
    while (block_is_direct(fast->block)) {
        if (unlikely(!fast_take_direct(fast, output)))
            return false;
    }
    return fast_take_indirect(fast, target, output);
}

/*
 * Where every instruction is a step, a new time applies and shows at the first branch that uses the
 * next TNT or TIP. This takes the blocks before that, and notes the budget that will be left after
 * it. So the time has applied if the budget is no more than that once the packet has been tried.
 */
static ALWAYS_INLINE bool fast_approach_stamp(struct fast_state *fast, int64_t *at_stamp)
{
    *at_stamp = INT64_MIN;
    while (block_is_direct(fast->block)) {
        if (unlikely(!fast_take_direct(fast, WRITES_STAMPS)))
            return false;
    }
    *at_stamp = fast->budget - fast->block->count;
    return true;
}

/*
 * Takes the short TNT at hand or, if `tnt` is 0, the TIP. Returns false if it stopped inside the
 * packet, and then leaves the decoder in the phase in which the core will finish it. Unless
 * `at_stamp` is NULL, it is set as above.
 */
static ALWAYS_INLINE bool fast_take_timed_packet(struct fast_state *fast, uint64_t tnt,
                                                 enum fast_output output, int64_t *at_stamp)
{
    struct decoder_state *state = &fast->decoder->state;
    if (likely(tnt)) {
        fast->next++;
        fast->tnt = tnt;
        if (likely((!at_stamp || fast_approach_stamp(fast, at_stamp)) &&
                   fast_follow_tnt(fast, output)))
            return true;
        state->tnt = fast->tnt;
        phase_enter(state, PHASE_TO_TNT);
        if (fast->tnt != peek_tnt(fast->next[-1]))
            phase_enter(state, PHASE_IN_TNT);
        return false;
    }
    uint64_t target = state->last_ip = peek_tip(fast->next, state->last_ip);
    state->has_last_ip = state->has_target = true;
    fast->next += peek_flow_size(*fast->next);
    if (likely((!at_stamp || fast_approach_stamp(fast, at_stamp)) &&
               fast_follow_tip(fast, target, output)))
        return true;
    phase_enter(state, PHASE_TO_TIP);
    return false;
}

/* Takes the direct branches that come before the next packet is used, as far as it can. */
static ALWAYS_INLINE void fast_take_directs(struct fast_state *fast, enum fast_output output)
{
    while (block_is_direct(fast->block) && fast_take_direct(fast, output))
        continue;
}

static ALWAYS_INLINE bool fast_take_packet(struct fast_state *fast, uint64_t tnt,
                                           enum fast_output output)
{
    return fast_take_timed_packet(fast, tnt, output, NULL);
}

/* Counts the cycles of an MTC or of CYC packets that the clock has taken, if they are wanted. */
static ALWAYS_INLINE void fast_count_cycles(struct decoder *decoder, enum packet_type type,
                                            uint64_t cycles)
{
    struct decoder_state *state = &decoder->state;
    if (unlikely(decoder->setup->options.count_cycles)) {
        timing_count_cycles(&state->timing, &decoder->setup->rates,
                            &(struct packet){.type = type, .value = cycles},
                            clock_ratio(&state->timing.clock), state->is_tracing, false);
    }
}

/* Whether the only bit set is the 1 that ends a TNT. It is false for 0, which stands for a TIP. */
static ALWAYS_INLINE bool no_branch_taken(uint64_t tnt)
{
    return (tnt ^ (tnt - 1)) > tnt - 1;
}

/*
 * Takes TNT and TIP packets with their CYC and MTC packets. Returns false if it stopped inside a
 * packet, or at the deadline. The batch must have room for the flow and the stamps.
 */
bool fast_run_with_cyc(struct fast_state *fast, enum fast_output output);

/* As a count of cycles, this stands for the time that had applied before the counting began. */
#define AS_BEFORE (NEVER - 1)

/*
 * That loop writes stamps and marks after the batch's own, up to `end`, with counts of cycles for
 * times. Once the rate is known, these give them their times and add them to the batch.
 */
void fast_date_stamps(struct decoder *decoder, const struct stamp *end);
void fast_date_marks(struct decoder *decoder, const struct mark *end);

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
