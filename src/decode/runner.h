/*
 * The moves of the sprint. Each takes one whole block along a link that already exists, or
 * returns false and changes nothing.
 */
#ifndef PTSCOPE_DECODE_RUNNER_H
#define PTSCOPE_DECODE_RUNNER_H

#include "decode/state.h"

/* The decoder's hot fields, for the compiler to keep in registers. */
struct runner {
    const struct block *block;
    const struct block *last;
    uint64_t ip;
    uint64_t tnt;
    int64_t budget; /* a block must have fewer instructions than this */
    uint32_t *out;
    struct return_address *top;
    uint32_t direct_branches; /* the loop guard's count */
    struct track *track;
};

/* What the rarer moves need. */
struct track {
    struct decoder *decoder;
    const struct space *space;
    const struct return_address *floor; /* stale entries lie below */
    const struct return_address *ceiling;
};

static ALWAYS_INLINE void runner_move(struct runner *runner, const struct block *next, uint64_t ip,
                                      unsigned tag, bool with_flow)
{
    const struct block *block = runner->block;
    if (with_flow)
        runner->out = entry_put(runner->out, block, tag);
    runner->budget -= block->count;
    runner->last = block;
    runner->block = next;
    runner->ip = ip;
}

static ALWAYS_INLINE void runner_move_indirectly(struct runner *runner, const struct block *next,
                                                 uint64_t ip, bool with_flow)
{
    runner_move(runner, next, ip, ENTRY_TAKEN, with_flow);
    if (with_flow)
        runner->out = entry_put_target(runner->out, ip);
    runner->direct_branches = 0;
}

static ALWAYS_INLINE bool runner_take_conditional(struct runner *runner, bool with_flow)
{
    enum block_edge edge = (enum block_edge)(runner->tnt >> 63);
    const struct block *next = block_follow(runner->block, edge);
    if (unlikely(!next))
        return false;
    runner_move(runner, next, runner->ip + block_distance(runner->block, edge), edge, with_flow);
    runner->tnt <<= 1;
    runner->direct_branches = 0;
    return true;
}

static ALWAYS_INLINE bool runner_at_direct(const struct runner *runner)
{
    return runner->block->kind == INSN_JUMP || runner->block->kind == INSN_CALL;
}

static ALWAYS_INLINE bool runner_take_direct(struct runner *runner, bool with_flow)
{
    const struct block *block = runner->block;
    const struct block *next = block_follow(block, EDGE_TAKEN);
    uint64_t to = runner->ip + block_distance(block, EDGE_TAKEN);
    struct decoder *decoder = runner->track->decoder;
    if (unlikely(!next || runner->top == runner->track->ceiling ||
                 loop_guard_trips(&decoder->state.loop, runner->direct_branches, to,
                                  decoder->setup->max_loops)))
        return false;
    runner->direct_branches++;

    /* Written for a jump too, which saves a branch that cannot be predicted. */
    *runner->top = (struct return_address){runner->ip + block->size, block};
    runner->top += block->kind == INSN_CALL;
    runner_move(runner, next, to, ENTRY_TAKEN, with_flow);
    return true;
}

static ALWAYS_INLINE bool runner_take_return(struct runner *runner, bool with_flow)
{
    if (unlikely(runner->top == runner->track->floor || !(runner->tnt >> 63) ||
                 !runner->track->decoder->setup->compresses_returns))
        return false;
    struct return_address top = runner->top[-1];
    const struct block *next = block_follow(top.call, EDGE_NEXT);
    if (unlikely(!next || is_kernel_address(top.ip ^ runner->ip)))
        return false;
    runner->top--;
    runner->tnt <<= 1;
    runner_move_indirectly(runner, next, top.ip, with_flow);
    return true;
}

static ALWAYS_INLINE bool runner_can_afford(const struct runner *runner)
{
    return likely(runner->block->count < runner->budget);
}

/* One block while there are TNT bits. */
static ALWAYS_INLINE bool runner_step_by_tnt(struct runner *runner, bool with_flow)
{
    if (!runner_can_afford(runner))
        return false;
    if (likely(runner->block->kind == INSN_CONDITIONAL))
        return runner_take_conditional(runner, with_flow);
    if (runner_at_direct(runner))
        return runner_take_direct(runner, with_flow);
    return runner->block->kind == INSN_RETURN && runner_take_return(runner, with_flow);
}

/* The block whose branch a TIP is for. */
static ALWAYS_INLINE bool runner_take_indirect(struct runner *runner, uint64_t target,
                                               bool with_flow)
{
    const struct track *track = runner->track;
    const struct block *block = runner->block;
    const struct block *next =
        block_cache_get(track->decoder->cache, track->space, target, block->mode);
    if (unlikely(!next || is_kernel_address(target ^ runner->ip)))
        return false;

    if (block->kind == INSN_INDIRECT_CALL) {
        if (runner->top == track->ceiling)
            return false;
        *runner->top++ = (struct return_address){runner->ip + block->size, block};
    } else if (block->kind == INSN_RETURN) {
        if (runner->top != track->floor)
            runner->top--;
        else if (runner->top != track->decoder->returns.items)
            return false;
    } else if (block->kind != INSN_INDIRECT_JUMP) {
        return false;
    }
    runner_move_indirectly(runner, next, target, with_flow);
    return true;
}

#endif
