/*
 * The moves of the sprint. Each takes one whole block along a link that already exists, or
 * returns false and changes nothing.
 */
#ifndef PTSCOPE_DECODE_RUNNER_H
#define PTSCOPE_DECODE_RUNNER_H

#include "decode/glance.h"
#include "decode/state.h"

/* What the moves are compiled to write. */
enum pace {
    PACE_SILENT,
    PACE_MARKS, /* each new time */
    PACE_CALLS, /* and the calls and returns */
    PACE_FLOW,  /* and every other block */
};

/* What stays the same for a stretch of the sprint. */
struct track {
    struct decoder *decoder;
    struct block_cache *cache;
    const struct space *space;
    const struct return_address *floor; /* stale entries lie below */
    const struct return_address *ceiling;
    const uint8_t *limit; /* a packet must start below it */
    uint64_t deadline;    /* a clock that reaches it ends the stretch */
    int64_t first_budget;
    uint32_t first_instruction; /* the batch's count when it began */
    uint8_t mode;
};

/* The decoder's hot fields, for the compiler to keep in registers. */
struct runner {
    const struct block *block;
    const struct block *last;
    const uint8_t *next; /* in the trace */
    uint64_t ip;
    uint64_t tnt;
    uint64_t tnt_at_jump; /* as it was at the last direct branch */
    int64_t budget;       /* a block must have fewer instructions than this */
    uint32_t *out;
    struct return_address *top;
    struct track track;
};

static ALWAYS_INLINE bool runner_can_afford(const struct runner *runner)
{
    return likely(runner->budget - runner->block->count > 0);
}

/* Of the blocks that the sprint takes. */
static ALWAYS_INLINE bool block_calls_or_returns(const struct block *block)
{
    return (1U << INSN_CALL | 1U << INSN_INDIRECT_CALL | 1U << INSN_RETURN) >> block->kind & 1;
}

static ALWAYS_INLINE void runner_move(struct runner *runner, const struct block *next, uint64_t ip)
{
    runner->budget -= runner->block->count;
    runner->last = runner->block;
    runner->block = next;
    runner->ip = ip;
}

/* Along a branch that is always taken. A jump's leap is written over. */
static ALWAYS_INLINE void runner_jump(struct runner *runner, const struct block *next, uint64_t ip,
                                      bool is_indirect, enum pace pace)
{
    uint32_t *out = runner->out;
    if (pace == PACE_FLOW)
        out = entry_put(out, runner->block, ENTRY_TAKEN);
    if (pace == PACE_CALLS)
        out = entry_put_address(entry_put(out, runner->block, ENTRY_LEAP), runner->ip);
    if (pace >= PACE_CALLS && is_indirect)
        out = entry_put_address(out, ip);
    if (pace == PACE_FLOW || (pace == PACE_CALLS && block_calls_or_returns(runner->block)))
        runner->out = out;
    runner_move(runner, next, ip);
}

static ALWAYS_INLINE bool runner_take_conditional(struct runner *runner, enum pace pace)
{
    enum block_edge edge = (enum block_edge)(runner->tnt >> 63);
    const struct block *next = block_follow(runner->block, edge);
    if (unlikely(!next) || !runner_can_afford(runner))
        return false;
    if (pace == PACE_FLOW)
        runner->out = entry_put(runner->out, runner->block, edge);
    runner_move(runner, next, runner->ip + block_distance(runner->block, edge));
    runner->tnt <<= 1;
    return true;
}

static ALWAYS_INLINE bool block_is_direct(const struct block *block)
{
    return block->kind == INSN_JUMP || block->kind == INSN_CALL;
}

/* The loop guard's count is kept up to date only from the second direct branch in a row. */
static ALWAYS_INLINE bool runner_closes_loop(const struct runner *runner, uint64_t to)
{
    struct decoder *decoder = runner->track.decoder;
    struct decoder_state *state = &decoder->state;
    if (likely(!block_is_direct(runner->last))) {
        state->direct_branches = 1;
        return false;
    }
    if (loop_guard_trips(&state->loop, state->direct_branches, to, decoder->setup->max_loops))
        return true;
    state->direct_branches++;
    return false;
}

static ALWAYS_INLINE bool runner_take_direct(struct runner *runner, enum pace pace)
{
    const struct block *block = runner->block;
    const struct block *next = block_follow(block, EDGE_TAKEN);
    uint64_t to = runner->ip + block_distance(block, EDGE_TAKEN);
    if (unlikely(!next || runner->top == runner->track.ceiling) || !runner_can_afford(runner) ||
        unlikely(runner_closes_loop(runner, to)))
        return false;

    /* Written for a jump too, which saves a branch that cannot be predicted. */
    *runner->top = (struct return_address){runner->ip + block->size, block};
    runner->top += block->kind == INSN_CALL;
    runner->tnt_at_jump = runner->tnt;
    runner_jump(runner, next, to, false, pace);
    return true;
}

static ALWAYS_INLINE bool runner_take_return(struct runner *runner, enum pace pace)
{
    if (unlikely(runner->top == runner->track.floor || !(runner->tnt >> 63) ||
                 !runner->track.decoder->setup->compresses_returns))
        return false;
    struct return_address top = runner->top[-1];
    const struct block *next = block_follow(top.call, EDGE_NEXT);
    if (unlikely(!next || is_kernel_address(top.ip ^ runner->ip)) || !runner_can_afford(runner))
        return false;
    runner->top--;
    runner->tnt <<= 1;
    runner_jump(runner, next, top.ip, true, pace);
    return true;
}

/* The block whose branch a TIP is for. */
static ALWAYS_INLINE bool runner_take_indirect(struct runner *runner, uint64_t target,
                                               enum pace pace)
{
    const struct track *track = &runner->track;
    const struct block *block = runner->block;
    const struct block *next = block_cache_get(track->cache, track->space, target, track->mode);
    if (unlikely(!next || is_kernel_address(target ^ runner->ip)) || !runner_can_afford(runner))
        return false;

    if (block->kind == INSN_INDIRECT_CALL || block->kind == INSN_INDIRECT_JUMP) {
        if (unlikely(runner->top == track->ceiling))
            return false;
        *runner->top = (struct return_address){runner->ip + block->size, block};
        runner->top += block->kind == INSN_INDIRECT_CALL;
    } else if (block->kind == INSN_RETURN && runner->top != track->floor) {
        runner->top--;
    } else if (block->kind != INSN_RETURN || runner->top != track->decoder->returns.items) {
        return false;
    }
    runner_jump(runner, next, target, true, pace);
    return true;
}

/* False if it stops with bits left. */
static ALWAYS_INLINE bool runner_follow_tnt(struct runner *runner, enum pace pace)
{
    do {
        bool moved;
        if (likely(runner->block->kind == INSN_CONDITIONAL))
            moved = runner_take_conditional(runner, pace);
        else if (block_is_direct(runner->block))
            moved = runner_take_direct(runner, pace);
        else
            moved = runner->block->kind == INSN_RETURN && runner_take_return(runner, pace);
        if (unlikely(!moved))
            return false;
    } while (runner->tnt << 1);
    return true;
}

static ALWAYS_INLINE bool runner_follow_tip(struct runner *runner, uint64_t target, enum pace pace)
{
    while (block_is_direct(runner->block)) {
        if (unlikely(!runner_take_direct(runner, pace)))
            return false;
    }
    return runner_take_indirect(runner, target, pace);
}

/* Takes the short TNT at hand or, if `tnt` is 0, the TIP. False if a goal is left of it. */
static ALWAYS_INLINE bool runner_take_packet(struct runner *runner, uint64_t tnt, enum pace pace)
{
    struct decoder_state *state = &runner->track.decoder->state;
    if (likely(tnt)) {
        runner->next++;
        runner->tnt = tnt;
        if (likely(runner_follow_tnt(runner, pace)))
            return true;
        state->tnt = runner->tnt;
        state->goal = runner->tnt == glance_tnt(runner->next[-1]) ? GOAL_TNT : GOAL_MORE_TNT;
        return false;
    }
    uint64_t target = state->last_ip = glance_tip(runner->next, state->last_ip);
    state->has_last_ip = state->has_target = true;
    runner->next += glance_flow_size(*runner->next);
    if (likely(runner_follow_tip(runner, target, pace)))
        return true;
    state->goal = GOAL_TIP;
    return false;
}

/* Whether it is a TNT whose branches all fall through. */
static ALWAYS_INLINE bool has_only_falls(uint64_t tnt)
{
    return (tnt ^ (tnt - 1)) > tnt - 1;
}

/*
 * coast.c. After a TNT or TIP, takes more of them with their CYC and MTC packets, and writes
 * nothing. False if a goal is left, or the deadline has come.
 */
bool coast(struct runner *runner);

/* retime.c. A packet that has been taken, or begun, while a new time waited for its step. */
struct timed_packet {
    const struct block *block; /* where it began */
    uint64_t ip;
    uint64_t tnt;         /* 0 for a TIP */
    int64_t instructions; /* that have been taken */
    uint32_t *entries;    /* NULL if no flow is written */
};

/* Uses up `packet`. `end` is that of its entries, and is returned as it has moved. */
uint32_t *retime_packet(struct decoder *decoder, struct timed_packet *packet, uint32_t *end);

#endif
