/*
 * The moves by which the fast path goes block by block. A move takes one whole block to one that
 * has run before, or else returns false and changes nothing.
 */
#ifndef PTSCOPE_DECODE_FAST_MOVES_H
#define PTSCOPE_DECODE_FAST_MOVES_H

#include "decode/fast/loop.h"
#include "packet/peek.h"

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
    return likely(fast->budget - fast->block->count > fast->floor);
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
    if (likely(next) || !(block->outer_edges >> edge & 1) || block->skips_ptwrite_signature)
        return next;
    return block_cache_find(fast->cache, fast->code_key, ip);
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
    if (has_only_addresses(output))
        out = flow_put_ends(out, fast->ip + block_branch_offset(fast->block), ip);
    else if (has_flow(output) && is_indirect)
        out = entry_put_address(out, ip);
    if (has_only_calls(output) ? block_calls_or_returns(fast->block) : has_flow(output))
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
    if (has_only_addresses(output)) {
        flow_put_ends(fast->out, fast->ip + block_branch_offset(fast->block), to);
        fast->out += (size_t)edge * BRANCH_ENDS_WORDS;
    }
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
    fast->has_jumped = true;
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
    const struct block *next = block_cache_find(fast->cache, fast->code_key, target);
    if (unlikely(!next) || !fast_block_fits(fast))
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

/* Takes one block while a TNT has bits left. */
static ALWAYS_INLINE bool fast_take_by_tnt(struct fast_state *fast, enum fast_output output)
{
    if (likely(fast->block->kind == INSN_CONDITIONAL))
        return fast_take_conditional(fast, output);
    if (block_is_direct(fast->block))
        return fast_take_direct(fast, output);
    return fast->block->kind == INSN_RETURN && fast_take_return(fast, output);
}

/* Takes blocks until the TNT is used up. Returns false if it stops with bits left. */
static ALWAYS_INLINE bool fast_follow_tnt(struct fast_state *fast, enum fast_output output)
{
    do {
        if (unlikely(!fast_take_by_tnt(fast, output)))
            return false;
    } while (fast->tnt << 1);
    return true;
}

/* A packet's lead is the direct branches that come before it is used. This is where that ends. */
struct lead_end {
    int64_t budget;
    int64_t budget_at_use; /* what is left after the next block, which is the first to use it */
    uint32_t *out;
    uint64_t ip;
};

/* Takes the lead. If it cannot take all of that, it returns false, and says how far it has come. */
static ALWAYS_INLINE bool fast_take_lead(struct fast_state *fast, struct lead_end *end,
                                         enum fast_output output)
{
    while (block_is_direct(fast->block) && likely(fast_take_direct(fast, output)))
        continue;
    *end = (struct lead_end){fast->budget, fast->budget - fast->block->count, fast->out, fast->ip};
    fast->has_jumped = false;
    return likely(!block_is_direct(fast->block));
}

/*
 * Takes the short TNT at hand or, if `tnt` is 0, the TIP. Returns false if it stopped inside the
 * packet, and then leaves the decoder in the phase in which the core will finish it. Unless
 * `lead` is NULL, it gets the end of the packet's lead.
 */
static ALWAYS_INLINE bool fast_take_timed_packet(struct fast_state *fast, uint64_t tnt,
                                                 struct lead_end *lead, enum fast_output output)
{
    struct decoder_state *state = &fast->decoder->state;
    if (likely(tnt)) {
        fast->next++;
        fast->tnt = tnt;
        if (likely((!lead || fast_take_lead(fast, lead, output)) && fast_follow_tnt(fast, output)))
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
    if (likely(fast_take_lead(fast, lead ?: &(struct lead_end){0}, output) &&
               fast_take_indirect(fast, target, output)))
        return true;
    phase_enter(state, PHASE_TO_TIP);
    return false;
}

static ALWAYS_INLINE bool fast_take_packet(struct fast_state *fast, uint64_t tnt,
                                           enum fast_output output)
{
    return fast_take_timed_packet(fast, tnt, NULL, output);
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

#endif
