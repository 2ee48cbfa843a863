/* Starts the fast path, within the limits up to which it may run, and takes its result. */
#include "decode/fast/run.h"
#include "decode/fast/moves.h"

enum {
    /* A run is long enough that starting costs nothing, but keeps a batch near its size limit. */
    SHORTEST_RUN = 256,
    /* With more streams, room for runs as large as their batches would take much memory. */
    FEW_STREAMS = 16,
    RUNS_PER_BATCH = 4,
    RETURN_ROOM = 64,
    /* An instruction gives at most a block in two parts and a target. */
    WORDS_PER_INSTRUCTION = 2 * ENTRY_PART_WORDS + ENTRY_ADDRESS_WORDS,
};

static bool writes_only_stamps(const struct decoder *decoder)
{
    return decoder->setup->options.times_in_stamps && decoder->state.has_started;
}

static enum fast_output choose_output(const struct decoder *decoder)
{
    const struct decode_setup *setup = decoder->setup;
    if (!writes_flow(decoder)) {
        if (setup->marks_every_time && setup->is_timed && !decoder->is_warming_up)
            return WRITES_TIMES;
        return setup->skips_cycles ? COUNTS_ONLY : WRITES_NOTHING;
    }
    if (writes_only_stamps(decoder))
        return WRITES_STAMPS;
    if (setup->options.only_calls)
        return setup->dates_flow ? WRITES_CALLS : WRITES_UNDATED_CALLS;
    if (setup->options.only_addresses)
        return setup->dates_flow ? WRITES_ADDRESSES : WRITES_UNDATED_ADDRESSES;
    return setup->dates_flow ? WRITES_FLOW : WRITES_UNDATED_FLOW;
}

static void loop_with_flow(struct fast_state *fast, enum fast_output output)
{
    struct decoder *decoder = fast->decoder;
    struct batch *batch = decoder->batch;
    size_t most = (size_t)(fast->budget + 1);
    if (!vec_reserve(&batch->flow, WORDS_PER_INSTRUCTION * most + PATH_MOST_WORDS) ||
        (output == WRITES_STAMPS && !vec_reserve(&batch->stamps, most))) {
        decoder->failure = error_no_memory();
        return;
    }
    output_flow_mark(decoder, fast->ip);
    fast->out = batch->flow.items + batch->flow.count;
    fast_loop(fast, output);
    batch->flow.count = (size_t)(fast->out - batch->flow.items);
    assert(batch->flow.count <= batch->flow.capacity);
    /* A flow of calls may end in a gap, so whatever the core adds to it needs a mark. */
    decoder->flow_ip = has_only_calls(output) ? ~fast->ip : fast->ip;
}

/* Runs the loop that writes what is wanted, and counts its instructions. */
static void run_loop(struct fast_state *fast)
{
    struct decoder *decoder = fast->decoder;
    struct decoder_state *state = &decoder->state;
    fast->first_instruction = decoder->batch_instructions;
    fast->budget = fast->first_budget;
    enum fast_output output = choose_output(decoder);
    if (has_flow(output))
        loop_with_flow(fast, output);
    else
        fast_loop(fast, output);

    if (decoder->unshown_time)
        dating_show(decoder, decoder->unshown_time);
    decoder->unshown_time = 0;
    decoder->batch_instructions = fast->first_instruction;
    count_instructions(decoder, (uint32_t)fast_executed(fast));
    if (decoder->setup->every_instruction && fast_executed(fast)) {
        state->period.instructions = 0;
        state->unsampled = state->is_muted ? state->unsampled : 0;
    }
}

/* Returns the time at which the next record is due, a window opens or closes, or a span or the
 * batch ends. */
static uint64_t next_deadline(const struct decoder *decoder)
{
    const struct decode_setup *setup = decoder->setup;
    const struct decoder_state *state = &decoder->state;
    if (!setup->is_timed)
        return NEVER;
    uint64_t record = setup->record_merge_times[state->schedule.epoch];
    uint64_t soonest = decoder->awaits_stamp ? MIN(record, state->timing.clock.time + 1) : record;
    for (size_t i = 0; i < ARRAY_SIZE(setup->span_breaks); i++) {
        if (unlikely(setup->span_breaks[i] > state->merge_time))
            soonest = MIN(soonest, setup->span_breaks[i]);
    }
    if (state->window >= setup->window_count)
        return soonest;
    struct time_range window = setup->windows[state->window];
    return MIN(soonest, state->is_muted ? window.start : window.end);
}

/*
 * Makes the loop stop before the next sample. It does so by the floor if fast_finish_packet() can
 * take that sample, and else by the budget and the deadline.
 */
static void stop_before_sample(struct fast_state *fast)
{
    const struct decode_setup *setup = fast->decoder->setup;
    const struct decoder_state *state = &fast->decoder->state;
    if (setup->every_instruction) {
        /* A sample whose period is more than 1 needs a step, which only the core writes. */
        fast->first_budget = state->unsampled == 0 || state->is_muted ? fast->first_budget : 0;
        return;
    }
    uint64_t time = state->timing.clock.time;
    uint64_t distance =
        period_safe_distance(&setup->period, &state->period, time + state->timing.since_clock);
    if (setup->period.unit == PERIOD_INSTRUCTIONS && state->has_started && !state->is_muted) {
        fast->floor = fast->first_budget - (int64_t)MIN((uint64_t)fast->first_budget, distance);
        return;
    }
    /* With a period in ticks, both instructions and timing packets bring the sample nearer. */
    bool is_in_ticks = setup->period.unit == PERIOD_TICKS;
    uint64_t instructions = is_in_ticks && distance > SHORTEST_RUN ? distance / 2 : distance;
    fast->first_budget = (int64_t)MIN((uint64_t)fast->first_budget, instructions);
    if (is_in_ticks)
        fast->deadline = MIN(fast->deadline, time + (distance - (uint64_t)fast->first_budget));
}

/*
 * Runs the loop, and repeats it if it stopped only at the deadline of stop_before_sample(), which
 * can be early. Returns true if it has used more than half of its limit of instructions.
 */
static bool run_loops(struct fast_state *fast)
{
    const struct decoder *decoder = fast->decoder;
    const struct decoder_state *state = &decoder->state;
    uint64_t deadline = next_deadline(decoder);
    size_t fitting = decoder->size_limit / (WORDS_PER_INSTRUCTION * sizeof(uint32_t));
    if (decoder->setup->recording->stream_count > FEW_STREAMS)
        fitting /= RUNS_PER_BATCH;
    bool has_short_spans = decoder->setup->every_instruction && !writes_only_stamps(decoder);
    size_t span = has_short_spans ? SPAN_INSTRUCTIONS : LONGEST_RUN;
    int64_t limit =
        writes_flow(decoder) ? (int64_t)MIN(MAX(fitting, SHORTEST_RUN), span) : LONGEST_RUN;
    int64_t left = limit;
    for (const uint8_t *start = NULL; start != state->reader.next;) {
        start = state->reader.next;
        fast->first_budget = left;
        fast->deadline = deadline;
        fast->floor = 0;
        stop_before_sample(fast);
        run_loop(fast);
        left -= fast_executed(fast);
        uint64_t time = state->timing.clock.time;
        if (time < fast->deadline || time >= deadline || state->phase != PHASE_READ ||
            decoder->failure)
            break;
    }
    return left < limit / 2;
}

static bool can_start(struct decoder *decoder)
{
    struct decoder_state *state = &decoder->state;
    if (!decoder->block && !decoder->source && state->mode.has_exec) {
        decoder->block = block_cache_get(decoder->cache, space_of(decoder, state->ip), state->ip,
                                         state->mode.exec);
        decoder->done = decoder->done_size = 0;
    }
    return decoder->block && !decoder->done &&
           (decoder->is_settled || state->timing.clock.time < next_deadline(decoder)) &&
           phase_is_in(state, PHASE_BIT(READ) | PHASES_WITH_TNT) &&
           !(decoder->needs_branch && writes_flow(decoder)) &&
           state->reader.end - state->reader.next > PEEK_MARGIN &&
           vec_reserve(&decoder->returns, RETURN_ROOM);
}

bool fast_run(struct decoder *decoder)
{
    struct decoder_state *state = &decoder->state;
    assert(!decoder->setup->options.steps_only);
    if (!can_start(decoder))
        return false;

    struct return_address *returns = decoder->returns.items;
    /* This stands for the branch before, which matters only to the loop guard. */
    const struct block before = {.kind = state->direct_branches ? INSN_JUMP : INSN_OTHER};
    struct fast_state fast = {
        .block = decoder->block,
        .last = &before,
        .next = state->reader.next,
        .ip = state->ip,
        .top = returns + decoder->returns.count,
        .decoder = decoder,
        .cache = decoder->cache,
        .code_key = code_key_of(space_of(decoder, state->ip), state->ip, decoder->block->mode),
        .first_return = returns + decoder->stale_returns,
        .returns_end = returns + MIN(decoder->returns.capacity, (size_t)MAX_RETURNS),
        .limit = state->reader.end - PEEK_MARGIN,
    };
    bool may_go_on = run_loops(&fast);
    if (fast.last == &before)
        return false;

    decoder->block = fast.block;
    decoder->returns.count = (size_t)(fast.top - returns);
    state->ip = fast.ip;
    state->direct_branches = block_is_direct(fast.last) ? state->direct_branches : 0;
    state->last_code = block_last_code(decoder->setup->blocks, fast.last);
    state->last_size = fast.last->last_size;
    state->last_kind = fast.last->kind;
    return may_go_on;
}
