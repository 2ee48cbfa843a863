/*
 * The inner loop. It takes short TNT and TIP packets along links that already exist, and stops
 * before anything else, leaving the decoder just as the walk would have left it.
 */
#include "base/cursor.h"
#include "decode/state.h"
#include "packet/opcodes.h"

/* Long enough that starting costs nothing, short enough to reserve room for. */
enum {
    SILENT_SPRINT_INSTRUCTIONS = 1 << 14
};

enum {
    RETURN_ROOM = 64
};

/* The decoder's hot fields, which the compiler keeps in registers. */
struct runner {
    const struct block *block;
    const struct block *last;
    uint64_t ip;
    uint64_t tnt;
    int64_t budget; /* instructions */
    uint32_t *out;
    struct return_address *top;
    const struct return_address *floor;
    const struct return_address *ceiling;
    struct loop_guard loop;
};

static ALWAYS_INLINE void move(struct runner *runner, const struct block *next, uint64_t ip,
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

static ALWAYS_INLINE void move_indirectly(struct runner *runner, const struct block *next,
                                          uint64_t ip, bool with_flow)
{
    move(runner, next, ip, ENTRY_TAKEN, with_flow);
    if (with_flow)
        runner->out = entry_put_target(runner->out, ip);
    runner->loop.branches = 0;
}

static ALWAYS_INLINE void push_return(struct runner *runner)
{
    *runner->top++ = (struct return_address){runner->ip + runner->block->size, runner->block};
}

static ALWAYS_INLINE bool take_conditional(struct runner *runner, bool with_flow)
{
    enum block_edge edge = (enum block_edge)(runner->tnt >> 63);
    const struct block *next = block_follow(runner->block, edge);
    if (unlikely(!next))
        return false;
    move(runner, next, runner->ip + block_distance(runner->block, edge), edge, with_flow);
    runner->tnt <<= 1;
    runner->loop.branches = 0;
    return true;
}

static ALWAYS_INLINE bool take_direct(struct runner *runner, uint32_t max_loops, bool with_flow)
{
    const struct block *block = runner->block;
    const struct block *next = block_follow(block, EDGE_TAKEN);
    uint64_t to = runner->ip + block_distance(block, EDGE_TAKEN);
    struct loop_guard loop = runner->loop;
    if (unlikely(!next || runner->top == runner->ceiling || loop_guard_trips(&loop, to, max_loops)))
        return false;
    runner->loop = loop;

    /* Written for a jump too, which saves a branch that cannot be predicted. */
    *runner->top = (struct return_address){runner->ip + block->size, block};
    runner->top += block->kind == INSN_CALL;
    move(runner, next, to, ENTRY_TAKEN, with_flow);
    return true;
}

static ALWAYS_INLINE bool take_return(struct runner *runner, bool with_flow)
{
    if (unlikely(runner->top == runner->floor || !(runner->tnt >> 63)))
        return false;
    struct return_address top = runner->top[-1];
    const struct block *next = block_follow(top.call, EDGE_NEXT);
    if (unlikely(!next || is_kernel_address(top.ip ^ runner->ip)))
        return false;
    runner->top--;
    runner->tnt <<= 1;
    move_indirectly(runner, next, top.ip, with_flow);
    return true;
}

static ALWAYS_INLINE bool is_direct(enum insn_kind kind)
{
    return kind == INSN_JUMP || kind == INSN_CALL;
}

/* True if it used up the TNT bits. */
static ALWAYS_INLINE bool follow_tnt(struct runner *runner, const struct decode_setup *setup,
                                     bool with_flow)
{
    do {
        enum insn_kind kind = runner->block->kind;
        if (unlikely(runner->block->count >= runner->budget))
            return false;
        if (likely(kind == INSN_CONDITIONAL)) {
            if (!take_conditional(runner, with_flow))
                return false;
        } else if (is_direct(kind)) {
            if (!take_direct(runner, setup->max_loops, with_flow))
                return false;
        } else if (kind != INSN_RETURN || !setup->compresses_returns ||
                   !take_return(runner, with_flow)) {
            return false;
        }
    } while (runner->tnt != NO_TNT);
    return true;
}

/* True if it got to the branch, and on to `target`. */
static ALWAYS_INLINE bool follow_tip(struct runner *runner, const struct decoder *decoder,
                                     const struct space *space, uint64_t target, bool with_flow)
{
    for (;;) {
        if (unlikely(runner->block->count >= runner->budget))
            return false;
        if (!is_direct(runner->block->kind))
            break;
        if (!take_direct(runner, decoder->setup->max_loops, with_flow))
            return false;
    }

    enum insn_kind kind = runner->block->kind;
    const struct block *next = block_cache_get(decoder->cache, space, target, runner->block->mode);
    if (unlikely(!next || is_kernel_address(target ^ runner->ip)))
        return false;
    if (kind == INSN_INDIRECT_CALL && runner->top != runner->ceiling)
        push_return(runner);
    else if (kind == INSN_RETURN && runner->top != runner->floor)
        runner->top--;
    else if (kind != INSN_INDIRECT_JUMP &&
             (kind != INSN_RETURN || runner->top != decoder->returns.items))
        return false;
    move_indirectly(runner, next, target, with_flow);
    return true;
}

static ALWAYS_INLINE bool is_short_tnt(uint8_t byte)
{
    return !(byte & 1) && byte > OPCODE_EXTENDED;
}

/* Returns the goal that is left. */
static ALWAYS_INLINE enum goal follow_packets(struct runner *runner, struct decoder *decoder,
                                              bool with_flow)
{
    struct decoder_state *state = &decoder->state;
    const struct space *space = space_of(decoder, runner->ip);
    const uint8_t *next = state->reader.next;
    const uint8_t *end = state->reader.end;
    enum goal goal = GOAL_NONE;

    /* A TIP's payload is loaded as eight bytes, whatever its size. */
    while (likely(end - next > 8)) {
        uint8_t byte = *next;
        unsigned form = byte >> OPCODE_IP_FORM_SHIFT;
        if (likely(is_short_tnt(byte))) {
            uint64_t bits = byte | 1U;
            uint64_t tnt = runner->tnt = bits << 1 << __builtin_clzll(bits);
            next++;
            if (!follow_tnt(runner, decoder->setup, with_flow)) {
                goal = runner->tnt == tnt ? GOAL_TNT : GOAL_MORE_TNT;
                break;
            }
        } else if ((byte & OPCODE_IP_MASK) == OPCODE_TIP && ip_form_size(form)) {
            unsigned size = ip_form_size(form);
            struct packet_ip ip = {form, load_le(next + 1, 8) & UINT64_MAX >> (64 - 8 * size)};
            state->last_ip = packet_ip_expand(ip, state->last_ip);
            state->has_last_ip = true;
            next += 1 + size;
            if (!follow_tip(runner, decoder, space, state->last_ip, with_flow)) {
                state->has_target = true;
                goal = GOAL_TIP;
                break;
            }
        } else if (byte == OPCODE_PAD) {
            next++;
        } else {
            break;
        }
    }
    state->reader.next = next;
    return goal;
}

static ALWAYS_INLINE void run(struct runner *runner, struct decoder *decoder, bool with_flow)
{
    struct decoder_state *state = &decoder->state;
    uint64_t tnt = runner->tnt;
    if (tnt == NO_TNT || follow_tnt(runner, decoder->setup, with_flow))
        state->goal = follow_packets(runner, decoder, with_flow);
    else if (runner->tnt != tnt)
        state->goal = GOAL_MORE_TNT;
}

static int64_t instruction_budget(const struct decoder *decoder, bool with_flow)
{
    const struct decoder_state *state = &decoder->state;
    uint64_t budget = with_flow ? SPAN_INSTRUCTIONS : SILENT_SPRINT_INSTRUCTIONS;
    if (decoder->setup->every_instruction)
        return state->unsampled == 0 || state->is_muted ? (int64_t)budget : 0;
    uint64_t quiet = period_quiet_length(&decoder->setup->period, &state->period,
                                         state->clock.time + state->since_clock);
    return (int64_t)MIN(budget, quiet);
}

static void write_back(const struct runner *runner, struct decoder *decoder, uint32_t instructions)
{
    struct decoder_state *state = &decoder->state;
    decoder->block = runner->block;
    decoder->returns.count = (size_t)(runner->top - decoder->returns.items);
    state->ip = runner->ip;
    state->loop = runner->loop;
    state->last_code = block_last_code(decoder->setup->blocks, runner->last);
    state->last_size = runner->last->last_size;
    state->last_kind = runner->last->kind;
    count_instructions(decoder, instructions);
    if (decoder->setup->every_instruction) {
        state->period.instructions = 0;
        state->unsampled = state->is_muted ? state->unsampled : 0;
    }
}

void sprint(struct decoder *decoder)
{
    struct decoder_state *state = &decoder->state;
    if (!decoder->block && state->mode.has_exec) {
        decoder->block = block_cache_get(decoder->cache, space_of(decoder, state->ip), state->ip,
                                         state->mode.exec);
        decoder->done = decoder->done_size = 0;
    }
    if (!decoder->block || decoder->done || state->goal > GOAL_TNT)
        return;

    /* A block is at least one instruction and at most three words. */
    struct batch *batch = decoder->batch;
    bool with_flow = writes_flow(decoder);
    int64_t budget = instruction_budget(decoder, with_flow);
    if (!vec_reserve(&decoder->returns, RETURN_ROOM) ||
        (with_flow && !vec_reserve(&batch->flow, 3 * SPAN_INSTRUCTIONS)))
        return;
    if (with_flow)
        emit_flow_mark(decoder, state->ip);

    struct return_address *returns = decoder->returns.items;
    struct runner runner = {
        .block = decoder->block,
        .ip = state->ip,
        .tnt = state->tnt,
        .budget = budget,
        .top = returns + decoder->returns.count,
        .floor = returns + decoder->stale_returns,
        .ceiling = returns + MIN(decoder->returns.capacity, (size_t)MAX_RETURNS),
        .loop = state->loop,
    };
    if (with_flow) {
        runner.out = batch->flow.items + batch->flow.count;
        run(&runner, decoder, true);
        batch->flow.count = (size_t)(runner.out - batch->flow.items);
        decoder->flow_ip = runner.ip;
    } else {
        run(&runner, decoder, false);
    }

    state->tnt = runner.tnt;
    if (runner.last)
        write_back(&runner, decoder, (uint32_t)(budget - runner.budget));
}
