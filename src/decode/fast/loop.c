/* The main loop of the fast path, and the limits within which it may run. */
#include "decode/fast/fast.h"

enum {
    /* A run is long enough that starting costs nothing, but keeps a batch near its size limit. */
    SHORTEST_RUN = 256,
    LONGEST_RUN = 1 << 14,
    RETURN_ROOM = 64,
    /* An instruction gives at most a block in two parts and a target. */
    WORDS_PER_INSTRUCTION = 2 * ENTRY_PART_WORDS + ENTRY_ADDRESS_WORDS,
};

/* Returns the instructions that the loop has taken. They are added to the counts when it ends. */
static ALWAYS_INLINE int64_t executed(const struct fast_state *fast)
{
    return fast->first_budget - fast->budget;
}

/* Takes an MTC, a CYC, a PAD or an MNT. Returns false for any other packet, or at the deadline. */
static ALWAYS_INLINE bool take_timing(struct fast_state *fast)
{
    struct decoder *decoder = fast->decoder;
    struct timing *timing = &decoder->state.timing;
    struct reader *reader = &decoder->state.reader;
    uint64_t cycles = 0;
    unsigned size;
    bool tells_time;
    bool is_mtc = *fast->next == OPCODE_MTC;
    if (is_mtc) {
        reader->next = fast->next += MTC_SIZE;
        reader->follows_cyc = reader->last_was_cyc;
        reader->last_was_cyc = false;
        tells_time = clock_take_mtc(&timing->clock, &decoder->setup->rates, reader, fast->next[-1]);
    } else if ((size = peek_cyc(fast->next, &cycles))) {
        fast->next += size;
        reader->last_was_cyc = true;
        tells_time = clock_take_cyc(&timing->clock, &decoder->setup->rates, cycles);
    } else if (peek_is_mnt(fast->next) && !(decoder->setup->options.wanted & STEP_MAINTENANCE) &&
               !reads_delays(decoder->setup)) {
        fast->next += MNT_SIZE;
        reader->last_was_cyc = false;
        return true;
    } else {
        bool is_pad = *fast->next == OPCODE_PAD;
        fast->next += is_pad;
        return is_pad;
    }
    fast_count_cycles(decoder, is_mtc ? PACKET_MTC : PACKET_CYC, cycles);
    /* This wraps, so that it is right once run_loop() has added all of the loop's instructions. */
    if (likely(tells_time))
        timing->since_clock = (uint64_t)-executed(fast);
    decoder->is_settled = false;
    return timing->clock.time < fast->deadline;
}

/*
 * Takes TNT and TIP packets until another kind comes. Like the next two functions, it returns false
 * if it stopped inside a packet, which the core must then finish.
 */
static ALWAYS_INLINE bool take_settled(struct fast_state *fast, enum fast_output output)
{
    while (likely(fast->next < fast->limit)) {
        if (output == COUNTS_ONLY)
            fast->next += peek_cyc(fast->next, &(uint64_t){0});
        uint64_t tnt = peek_tnt(*fast->next);
        if (unlikely(!tnt) && !peek_flow_size(*fast->next))
            break;
        if (unlikely(!fast_take_packet(fast, tnt, output)))
            return false;
    }
    return true;
}

static ALWAYS_INLINE bool dates_flow(enum fast_output output)
{
    return has_flow(output) && has_time_marks(output);
}

/* Describes the packet that the loop is about to take, or the rest of one. */
static ALWAYS_INLINE struct undated_packet begin_packet(const struct fast_state *fast, uint64_t tnt,
                                                        enum packet_use use,
                                                        enum fast_output output)
{
    return (struct undated_packet){
        fast->block, fast->ip, tnt, executed(fast), dates_flow(output) ? fast->out : NULL, use};
}

/* Dates the blocks that have been taken since begin_packet(). */
static ALWAYS_INLINE void date_packet(struct fast_state *fast, struct undated_packet packet,
                                      bool is_whole, enum fast_output output)
{
    struct decoder *decoder = fast->decoder;
    /* If no time is written, it does not matter which of the packet's branches is its step. */
    if (!has_time_marks(output) && likely(is_whole) &&
        clock_applies(!no_branch_taken(packet.tnt), PACKET_PARTLY_USED)) {
        timing_apply(&decoder->state.timing);
        decoder->unshown_time = decoder->state.timing.applied;
        decoder->is_settled = true;
        return;
    }
    decoder->batch_instructions = fast->first_instruction + (uint32_t)packet.instructions;
    packet.instructions = executed(fast) - packet.instructions;
    uint32_t *out = fast_date_packet(decoder, &packet, dates_flow(output) ? fast->out : NULL);
    if (dates_flow(output))
        fast->out = out;
}

/* Takes one TNT or TIP while a new time waits for its step. */
static ALWAYS_INLINE bool take_and_date(struct fast_state *fast, enum fast_output output)
{
    struct undated_packet packet = begin_packet(fast, peek_tnt(*fast->next), PACKET_UNUSED, output);
    fast->decoder->state.reader.last_was_cyc = false;
    bool is_whole = fast_take_packet(fast, packet.tnt, output);
    date_packet(fast, packet, is_whole, output);
    return is_whole;
}

/* Does the same where a stamp is all that is written of the time. */
static ALWAYS_INLINE bool take_and_stamp(struct fast_state *fast)
{
    struct decoder *decoder = fast->decoder;
    decoder->state.reader.last_was_cyc = false;
    int64_t at_stamp;
    bool is_whole = fast_take_timed_packet(fast, peek_tnt(*fast->next), WRITES_STAMPS, &at_stamp);
    if (likely(fast->budget <= at_stamp)) {
        timing_apply(&decoder->state.timing);
        decoder->batch_instructions = fast_instructions_at(fast, at_stamp);
        dating_show_by_stamp(decoder, decoder->state.timing.applied);
        decoder->is_settled = true;
    }
    return is_whole;
}

/* Takes the rest of a TNT that the core has begun. */
static ALWAYS_INLINE bool take_pending(struct fast_state *fast, enum fast_output output)
{
    struct decoder_state *state = &fast->decoder->state;
    fast->tnt = state->tnt;
    if (fast->tnt == NO_TNT)
        return true;
    struct undated_packet packet = begin_packet(fast, fast->tnt, packet_use_of(state), output);
    bool is_whole = fast_follow_tnt(fast, output);
    if (fast->tnt != state->tnt)
        phase_enter(state, is_whole ? PHASE_READ : PHASE_IN_TNT);
    state->tnt = fast->tnt;
    if (!fast->decoder->is_settled)
        date_packet(fast, packet, is_whole, output);
    return is_whole;
}

/* Hands over to the loop for CYC packets. If that cannot take the first, this takes it. */
static ALWAYS_INLINE bool take_from_cyc(struct fast_state *fast, struct fast_state *shared,
                                        enum fast_output output)
{
    const uint8_t *start = fast->next;
    *shared = *fast;
    bool goes_on = fast_run_with_cyc(shared, output);
    *fast = *shared;
    return goes_on && (fast->next != start || take_timing(fast));
}

static ALWAYS_INLINE void loop(struct fast_state *shared, enum fast_output output)
{
    struct fast_state fast = *shared;
    struct decoder *decoder = fast.decoder;
    /* Where every instruction is a step, marks lie inside blocks, which only this loop can do. */
    bool has_cyc_loop =
        output != COUNTS_ONLY && !(output == WRITES_FLOW && decoder->setup->every_instruction);
    bool goes_on = take_pending(&fast, output);
    while (goes_on && likely(fast.next < fast.limit)) {
        if (has_cyc_loop && peek_is_cyc(*fast.next))
            goes_on = take_from_cyc(&fast, shared, output);
        else if (!peek_flow_size(*fast.next))
            goes_on = take_timing(&fast);
        else if (decoder->is_settled)
            goes_on = take_settled(&fast, output);
        else if (output == WRITES_STAMPS)
            goes_on = take_and_stamp(&fast);
        else
            goes_on = take_and_date(&fast, output);
    }
    decoder->state.reader.next = fast.next;
    *shared = fast;
}

/* Each copy of the loop is a function of its own, so that it gets all the registers. */
#define DEFINE_LOOP(name, output)                                                                  \
    static NEVER_INLINE void name(struct fast_state *fast)                                         \
    {                                                                                              \
        loop(fast, output);                                                                        \
    }
DEFINE_LOOP(loop_that_counts, COUNTS_ONLY)
DEFINE_LOOP(loop_without_output, WRITES_NOTHING)
DEFINE_LOOP(loop_with_times, WRITES_TIMES)
DEFINE_LOOP(loop_with_undated_calls, WRITES_UNDATED_CALLS)
DEFINE_LOOP(loop_with_undated_blocks, WRITES_UNDATED_FLOW)
DEFINE_LOOP(loop_with_calls, WRITES_CALLS)
DEFINE_LOOP(loop_with_blocks, WRITES_FLOW)
DEFINE_LOOP(loop_with_stamps, WRITES_STAMPS)

static bool writes_only_stamps(const struct decoder *decoder)
{
    return decoder->setup->options.times_in_stamps && decoder->state.has_started;
}

static void loop_with_flow(struct fast_state *fast)
{
    struct decoder *decoder = fast->decoder;
    struct batch *batch = decoder->batch;
    size_t most = (size_t)(fast->budget + 1);
    bool only_stamps = writes_only_stamps(decoder);
    if (!vec_reserve(&batch->flow, WORDS_PER_INSTRUCTION * most) ||
        (only_stamps && !vec_reserve(&batch->stamps, most))) {
        decoder->failure = error_no_memory();
        return;
    }
    output_flow_mark(decoder, fast->ip);
    fast->out = batch->flow.items + batch->flow.count;
    bool only_calls = decoder->setup->options.only_calls;
    if (only_stamps)
        loop_with_stamps(fast);
    else if (decoder->setup->dates_flow)
        (only_calls ? loop_with_calls : loop_with_blocks)(fast);
    else
        (only_calls ? loop_with_undated_calls : loop_with_undated_blocks)(fast);
    batch->flow.count = (size_t)(fast->out - batch->flow.items);
    assert(batch->flow.count <= batch->flow.capacity);
    /* A flow of calls may end in a gap, so whatever the core adds to it needs a mark. */
    decoder->flow_ip = only_calls ? ~fast->ip : fast->ip;
}

/* Runs the loop that writes what is wanted, and counts its instructions. */
static void run_loop(struct fast_state *fast)
{
    struct decoder *decoder = fast->decoder;
    const struct decode_setup *setup = decoder->setup;
    struct decoder_state *state = &decoder->state;
    fast->first_instruction = decoder->batch_instructions;
    fast->budget = fast->first_budget;
    if (writes_flow(decoder))
        loop_with_flow(fast);
    else if (setup->marks_every_time && setup->is_timed && !decoder->is_warming_up)
        loop_with_times(fast);
    else if (setup->skips_cycles)
        loop_that_counts(fast);
    else
        loop_without_output(fast);

    if (decoder->unshown_time)
        dating_show(decoder, decoder->unshown_time);
    decoder->unshown_time = 0;
    decoder->batch_instructions = fast->first_instruction;
    count_instructions(decoder, (uint32_t)executed(fast));
    if (setup->every_instruction && executed(fast)) {
        state->period.instructions = 0;
        state->unsampled = state->is_muted ? state->unsampled : 0;
    }
}

/* Returns the time at which the next record is due, a window opens or closes, or the batch ends. */
static uint64_t next_deadline(const struct decoder *decoder)
{
    const struct decode_setup *setup = decoder->setup;
    const struct decoder_state *state = &decoder->state;
    if (!setup->is_timed)
        return NEVER;
    uint64_t record = setup->record_merge_times[state->schedule.epoch];
    uint64_t soonest = decoder->awaits_stamp ? MIN(record, state->timing.clock.time + 1) : record;
    if (state->window >= setup->window_count)
        return soonest;
    struct time_range window = setup->windows[state->window];
    return MIN(soonest, state->is_muted ? window.start : window.end);
}

/* Lowers the budget and the deadline so that the loop stops before the next sample. */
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
    fast->first_budget = (int64_t)MIN((uint64_t)fast->first_budget, distance);
    /* With a period in ticks, both instructions and timing packets bring the sample nearer. */
    if (setup->period.unit == PERIOD_TICKS)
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
    /* Among thousands of streams, the room for a whole span would be most of each batch. */
    size_t fitting = decoder->size_limit / (WORDS_PER_INSTRUCTION * sizeof(uint32_t));
    size_t span = writes_only_stamps(decoder) ? LONGEST_RUN : SPAN_INSTRUCTIONS;
    int64_t limit =
        writes_flow(decoder) ? (int64_t)MIN(MAX(fitting, SHORTEST_RUN), span) : LONGEST_RUN;
    int64_t left = limit;
    for (const uint8_t *start = NULL; start != state->reader.next;) {
        start = state->reader.next;
        fast->first_budget = left;
        fast->deadline = deadline;
        stop_before_sample(fast);
        run_loop(fast);
        left -= executed(fast);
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
        .space = space_of(decoder, state->ip),
        .first_return = returns + decoder->stale_returns,
        .returns_end = returns + MIN(decoder->returns.capacity, (size_t)MAX_RETURNS),
        .limit = state->reader.end - PEEK_MARGIN,
        .mode = decoder->block->mode,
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
