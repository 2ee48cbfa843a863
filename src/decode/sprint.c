/*
 * The inner loop. It takes short TNT, TIP, MTC and CYC packets through code that has run before.
 * It stops before anything else, leaving the decoder just as the walk would have left it.
 */
#include "base/cursor.h"
#include "decode/runner.h"
#include "packet/opcodes.h"

enum {
    /* Long enough that starting costs nothing, short enough to keep a batch near its limit. */
    SILENT_SPRINT_INSTRUCTIONS = 1 << 14,
    RETURN_ROOM = 64,
    /* A TIP's payload is loaded as eight bytes, whatever its size. */
    READ_MARGIN = 1 + sizeof(uint64_t),
};

static ALWAYS_INLINE uint64_t tnt_of(uint8_t byte)
{
    uint64_t bits = byte | 1U;
    return bits << 1 << __builtin_clzll(bits);
}

static ALWAYS_INLINE bool is_tip(uint8_t byte)
{
    return (byte & OPCODE_IP_MASK) == OPCODE_TIP && ip_form_size(byte >> OPCODE_IP_FORM_SHIFT);
}

/* Returns the packet's end. */
static ALWAYS_INLINE const uint8_t *read_tip(const uint8_t *packet, struct decoder_state *state)
{
    unsigned form = *packet >> OPCODE_IP_FORM_SHIFT;
    unsigned size = ip_form_size(form);
    struct packet_ip ip = {form, load_le(packet + 1, 8) & UINT64_MAX >> (64 - 8 * size)};
    state->last_ip = packet_ip_expand(ip, state->last_ip);
    state->has_last_ip = state->has_target = true;
    return packet + 1 + size;
}

static ALWAYS_INLINE bool follow_tnt(struct runner *runner, bool with_flow)
{
    do {
        if (!runner_step_by_tnt(runner, with_flow))
            return false;
    } while (runner->tnt != NO_TNT);
    return true;
}

static ALWAYS_INLINE bool follow_tip(struct runner *runner, uint64_t target, bool with_flow)
{
    while (runner_can_afford(runner)) {
        if (!runner_at_direct(runner))
            return runner_take_indirect(runner, target, with_flow);
        if (!runner_take_direct(runner, with_flow))
            break;
    }
    return false;
}

/* Runs while time stands still. Returns the goal that is left. */
static ALWAYS_INLINE enum goal run(struct runner *runner, struct decoder_state *state,
                                   bool with_flow)
{
    uint64_t tnt = runner->tnt;
    if (tnt != NO_TNT && !follow_tnt(runner, with_flow))
        return runner->tnt == tnt ? state->goal : GOAL_MORE_TNT;

    const uint8_t *next = state->reader.next;
    enum goal goal = GOAL_NONE;
    while (goal == GOAL_NONE && likely(state->reader.end - next >= READ_MARGIN)) {
        if (likely(is_short_tnt(*next))) {
            runner->tnt = tnt_of(*next++);
            if (!follow_tnt(runner, with_flow))
                goal = runner->tnt == tnt_of(next[-1]) ? GOAL_TNT : GOAL_MORE_TNT;
        } else if (is_tip(*next)) {
            next = read_tip(next, state);
            if (!follow_tip(runner, state->last_ip, with_flow))
                goal = GOAL_TIP;
        } else if (*next == OPCODE_PAD) {
            next++;
        } else {
            break;
        }
    }
    state->reader.next = next;
    return goal;
}

static void run_untimed(struct runner *shared, struct decoder *decoder)
{
    struct runner runner = *shared;
    if (!writes_flow(decoder)) {
        decoder->state.goal = run(&runner, &decoder->state, false);
        *shared = runner;
        return;
    }

    /* A block is at least one instruction and at most three words. */
    struct batch *batch = decoder->batch;
    if (!vec_reserve(&batch->flow, 3 * SPAN_INSTRUCTIONS)) {
        decoder->failure = error_no_memory();
        return;
    }
    output_flow_mark(decoder, runner.ip);
    runner.out = batch->flow.items + batch->flow.count;
    decoder->state.goal = run(&runner, &decoder->state, true);
    batch->flow.count = (size_t)(runner.out - batch->flow.items);
    decoder->flow_ip = runner.ip;
    *shared = runner;
}

/* Takes one block towards the goal, and notes what is left of that. */
static bool step_towards_goal(struct runner *runner, struct decoder_state *state, bool *taken)
{
    uint64_t tnt = runner->tnt;
    *taken = runner->block->kind != INSN_CONDITIONAL || tnt >> 63;
    if (state->goal != GOAL_TIP) {
        if (!runner_step_by_tnt(runner, false))
            return false;
        if (runner->tnt != tnt)
            state->goal = runner->tnt == NO_TNT ? GOAL_NONE : GOAL_MORE_TNT;
        return true;
    }

    if (!runner_can_afford(runner))
        return false;
    if (runner_at_direct(runner))
        return runner_take_direct(runner, false);
    if (!runner_take_indirect(runner, state->last_ip, false))
        return false;
    state->goal = GOAL_NONE;
    return true;
}

/* Runs the packet at hand block by block, until the new time has reached a step. */
static bool run_timed(struct runner *runner, struct decoder *decoder)
{
    struct decoder_state *state = &decoder->state;
    if (is_short_tnt(*state->reader.next)) {
        runner->tnt = tnt_of(*state->reader.next++);
        state->goal = GOAL_TNT;
    } else {
        state->reader.next = read_tip(state->reader.next, state);
        state->goal = GOAL_TIP;
    }
    state->reader.last_was_cyc = false;

    while (state->goal != GOAL_NONE && !decoder->is_settled) {
        uint64_t ip = runner->ip;
        bool taken;
        if (!step_towards_goal(runner, state, &taken))
            return false;
        emit_timed_block(decoder, runner->last, ip, taken, runner->ip);
    }
    return true;
}

static int64_t instruction_budget(const struct decoder *decoder, int64_t limit)
{
    const struct decode_setup *setup = decoder->setup;
    const struct decoder_state *state = &decoder->state;
    if (setup->period.unit == PERIOD_NONE)
        return limit;
    if (setup->every_instruction)
        return state->unsampled == 0 || state->is_muted ? limit : 0;
    uint64_t quiet =
        period_quiet_length(&setup->period, &state->period, state->clock.time + state->since_clock);
    return (int64_t)MIN((uint64_t)limit, quiet);
}

static void count_run(struct decoder *decoder, int64_t instructions)
{
    struct decoder_state *state = &decoder->state;
    count_instructions(decoder, (uint32_t)instructions);
    if (decoder->setup->every_instruction) {
        state->period.instructions = 0;
        state->unsampled = state->is_muted ? state->unsampled : 0;
    }
}

/* False if the packet at hand is of another kind, or its time needs the walk's attention. */
static bool take_timing(struct decoder *decoder, uint64_t deadline)
{
    struct reader *reader = &decoder->state.reader;
    struct packet packet;
    if (!reader_read_tick(reader, &packet))
        return false;
    packets_take_timing(decoder, &packet, false);
    return decoder->state.clock.time < deadline;
}

/* When the next record is due, or a window opens or closes. */
static uint64_t next_deadline(const struct decoder *decoder)
{
    const struct decode_setup *setup = decoder->setup;
    const struct decoder_state *state = &decoder->state;
    if (!setup->is_timed)
        return NEVER;
    uint64_t record = setup->record_horizons[state->schedule.epoch];
    if (state->window >= setup->window_count)
        return record;
    struct time_range window = setup->windows[state->window];
    return MIN(record, state->is_muted ? window.start : window.end);
}

static void run_all(struct runner *runner, struct decoder *decoder)
{
    struct decoder_state *state = &decoder->state;
    struct reader *reader = &state->reader;
    uint64_t deadline = next_deadline(decoder);
    int64_t left = writes_flow(decoder) ? SPAN_INSTRUCTIONS : SILENT_SPRINT_INSTRUCTIONS;

    for (bool goes_on = true; goes_on && !decoder->failure;) {
        int64_t budget = runner->budget = instruction_budget(decoder, left);
        while (!decoder->is_settled && reader->next < reader->end && *reader->next == OPCODE_PAD)
            reader->next++;
        if (!decoder->is_settled && reader->end - reader->next >= READ_MARGIN &&
            (is_short_tnt(*reader->next) || is_tip(*reader->next)))
            goes_on = run_timed(runner, decoder);
        if (decoder->is_settled && goes_on)
            run_untimed(runner, decoder);

        if (budget != runner->budget)
            count_run(decoder, budget - runner->budget);
        left -= budget - runner->budget;
        /* A new time that is still waiting for its step may need another packet. */
        goes_on &=
            state->goal == GOAL_NONE &&
            (take_timing(decoder, deadline) ||
             (!decoder->is_settled && budget != runner->budget && state->clock.time < deadline));
    }
}

void sprint(struct decoder *decoder)
{
    struct decoder_state *state = &decoder->state;
    const struct space *space = space_of(decoder, state->ip);
    if (!decoder->block && !decoder->source && state->mode.has_exec) {
        decoder->block = block_cache_get(decoder->cache, space, state->ip, state->mode.exec);
        decoder->done = decoder->done_size = 0;
    }
    if (!decoder->block || decoder->done || state->goal > GOAL_TNT ||
        !vec_reserve(&decoder->returns, RETURN_ROOM))
        return;

    struct return_address *returns = decoder->returns.items;
    struct track track = {decoder, space, returns + decoder->stale_returns,
                          returns + MIN(decoder->returns.capacity, (size_t)MAX_RETURNS)};
    struct runner runner = {
        .block = decoder->block,
        .ip = state->ip,
        .tnt = state->tnt,
        .top = returns + decoder->returns.count,
        .direct_branches = state->direct_branches,
        .track = &track,
    };
    run_all(&runner, decoder);

    state->tnt = runner.tnt;
    if (!runner.last)
        return;
    decoder->block = runner.block;
    decoder->returns.count = (size_t)(runner.top - returns);
    state->ip = runner.ip;
    state->direct_branches = runner.direct_branches;
    state->last_code = block_last_code(decoder->setup->blocks, runner.last);
    state->last_size = runner.last->last_size;
    state->last_kind = runner.last->kind;
}
