/*
 * The inner loop. It takes short TNT, TIP, MTC and CYC packets through code that has run before.
 * It stops before anything else, leaving the decoder just as the walk would have left it.
 */
#include "base/cursor.h"
#include "decode/runner.h"

enum {
    /* Long enough that starting costs nothing, short enough to keep a batch near its limit. */
    SILENT_SPRINT_INSTRUCTIONS = 1 << 14,
    RETURN_ROOM = 64,
    /* An instruction gives at most a block in two parts and a target. */
    WORDS_PER_INSTRUCTION = 2 * ENTRY_PART_WORDS + ENTRY_ADDRESS_WORDS,
    SHORTEST_SPRINT = 256,
};

static ALWAYS_INLINE int64_t spent(const struct runner *runner)
{
    return runner->track.first_budget - runner->budget;
}

/* The instructions of a stretch are added to every count at its end. */
static ALWAYS_INLINE bool note_tick(const struct runner *runner, bool tells_time)
{
    struct decoder *decoder = runner->track.decoder;
    if (likely(tells_time))
        decoder->state.since_clock = (uint64_t)-spent(runner);
    decoder->is_settled = false;
    return decoder->state.clock.time < runner->track.deadline;
}

/* False if the packet at hand is of another kind, or its time needs the walk's attention. */
static ALWAYS_INLINE bool take_tick(struct runner *runner)
{
    struct decoder *decoder = runner->track.decoder;
    const struct clock_rates *rates = &decoder->setup->rates;
    struct reader *reader = &decoder->state.reader;
    if (*runner->next == OPCODE_MTC) {
        uint8_t mtc = runner->next[1];
        reader->next = runner->next += 2;
        reader->follows_cyc = reader->last_was_cyc;
        reader->last_was_cyc = false;
        return note_tick(runner, clock_take_mtc(&decoder->state.clock, rates, reader, mtc));
    }
    uint64_t cycles;
    unsigned size = glance_cyc(runner->next, &cycles);
    if (size) {
        runner->next += size;
        reader->last_was_cyc = true;
        return note_tick(runner, clock_take_cyc(&decoder->state.clock, rates, cycles));
    }
    if (glance_is_mnt(runner->next) && !(decoder->setup->options.wanted & STEP_MAINTENANCE)) {
        runner->next += MNT_SIZE;
        reader->last_was_cyc = false;
        return true;
    }
    bool is_pad = *runner->next == OPCODE_PAD;
    runner->next += is_pad;
    return is_pad;
}

/* Runs while time stands still. False if a goal is left, here and below. */
static ALWAYS_INLINE bool run_untimed(struct runner *runner, enum pace pace)
{
    while (likely(runner->next < runner->track.limit)) {
        uint64_t tnt = glance_tnt(*runner->next);
        if (unlikely(!tnt) && !glance_flow_size(*runner->next))
            break;
        if (unlikely(!runner_take_packet(runner, tnt, pace)))
            return false;
    }
    return true;
}

/* The packet runs like any other, and what its time changes is worked out afterwards. */
static ALWAYS_INLINE bool run_timed(struct runner *runner, enum pace pace)
{
    struct decoder *decoder = runner->track.decoder;
    struct timed_packet packet = {runner->block, runner->ip, glance_tnt(*runner->next),
                                  spent(runner), pace >= PACE_CALLS ? runner->out : NULL};
    decoder->state.reader.last_was_cyc = false;
    bool is_whole = runner_take_packet(runner, packet.tnt, pace);
    if (pace == PACE_SILENT && likely(is_whole && !has_only_falls(packet.tnt))) {
        timing_take_clock(&decoder->state);
        decoder->unshown_time = decoder->state.clock.time;
        decoder->is_settled = true;
        return true;
    }
    decoder->batch_instructions = runner->track.first_instruction + (uint32_t)packet.instructions;
    packet.instructions = spent(runner) - packet.instructions;
    uint32_t *out = retime_packet(decoder, &packet, pace >= PACE_CALLS ? runner->out : NULL);
    if (pace >= PACE_CALLS)
        runner->out = out;
    return is_whole;
}

/* The bits that the walk has left. */
static ALWAYS_INLINE bool run_pending(struct runner *runner, enum pace pace)
{
    struct decoder_state *state = &runner->track.decoder->state;
    runner->tnt = state->tnt;
    bool is_whole = runner->tnt == NO_TNT || runner_follow_tnt(runner, pace);
    if (runner->tnt != state->tnt)
        state->goal = is_whole ? GOAL_NONE : GOAL_MORE_TNT;
    state->tnt = runner->tnt;
    return is_whole;
}

static ALWAYS_INLINE void run(struct runner *shared, enum pace pace)
{
    struct runner runner = *shared;
    struct decoder *decoder = runner.track.decoder;
    bool goes_on = run_pending(&runner, pace);
    while (goes_on && likely(runner.next < runner.track.limit)) {
        if (!glance_flow_size(*runner.next)) {
            goes_on = take_tick(&runner);
        } else if (decoder->is_settled) {
            goes_on = run_untimed(&runner, pace);
        } else {
            bool coasts = pace == PACE_SILENT && decoder->state.reader.last_was_cyc;
            goes_on = run_timed(&runner, pace);
            if (coasts && goes_on) {
                *shared = runner;
                goes_on = coast(shared);
                runner = *shared;
            }
        }
    }
    decoder->state.reader.next = runner.next;
    *shared = runner;
}

static NEVER_INLINE void run_silently(struct runner *runner)
{
    struct decoder *decoder = runner->track.decoder;
    decoder->unshown_time = 0;
    run(runner, PACE_SILENT);
    if (decoder->unshown_time)
        timing_show(decoder, decoder->unshown_time);
}

static NEVER_INLINE void run_with_marks(struct runner *runner)
{
    run(runner, PACE_MARKS);
}

static NEVER_INLINE void run_with_calls(struct runner *runner)
{
    run(runner, PACE_CALLS);
    /* The flow has a gap, so whatever the walk adds to it needs a mark. */
    runner->track.decoder->flow_ip = ~runner->ip;
}

static NEVER_INLINE void run_with_blocks(struct runner *runner)
{
    run(runner, PACE_FLOW);
    runner->track.decoder->flow_ip = runner->ip;
}

static void run_with_flow(struct runner *runner)
{
    struct decoder *decoder = runner->track.decoder;
    struct batch *batch = decoder->batch;
    if (!vec_reserve(&batch->flow, WORDS_PER_INSTRUCTION * (size_t)(runner->budget + 1))) {
        decoder->failure = error_no_memory();
        return;
    }
    output_flow_mark(decoder, runner->ip);
    runner->out = batch->flow.items + batch->flow.count;
    if (decoder->setup->options.only_calls)
        run_with_calls(runner);
    else
        run_with_blocks(runner);
    batch->flow.count = (size_t)(runner->out - batch->flow.items);
}

/* When the next record is due, or a window opens or closes. */
static uint64_t next_deadline(const struct decoder *decoder)
{
    const struct decode_setup *setup = decoder->setup;
    const struct decoder_state *state = &decoder->state;
    if (!setup->is_timed)
        return NEVER;
    uint64_t record = setup->record_merge_times[state->schedule.epoch];
    if (state->window >= setup->window_count)
        return record;
    struct time_range window = setup->windows[state->window];
    return MIN(record, state->is_muted ? window.start : window.end);
}

/* Shortens a stretch so that no sample falls into it. */
static void stop_before_sample(const struct decoder *decoder, struct track *track)
{
    const struct decode_setup *setup = decoder->setup;
    const struct decoder_state *state = &decoder->state;
    if (setup->every_instruction) {
        track->first_budget = state->unsampled == 0 || state->is_muted ? track->first_budget : 0;
        return;
    }
    uint64_t quiet =
        period_quiet_length(&setup->period, &state->period, state->clock.time + state->since_clock);
    track->first_budget = (int64_t)MIN((uint64_t)track->first_budget, quiet);
    /* Both instructions and timing packets bring the next slot nearer. */
    if (setup->period.unit == PERIOD_TICKS)
        track->deadline =
            MIN(track->deadline, state->clock.time + (quiet - (uint64_t)track->first_budget));
}

/* Returns how many instructions it took. */
static int64_t run_stretch(struct runner *runner)
{
    struct track *track = &runner->track;
    struct decoder *decoder = track->decoder;
    struct decoder_state *state = &decoder->state;
    track->first_instruction = decoder->batch_instructions;
    runner->budget = track->first_budget;
    if (writes_flow(decoder))
        run_with_flow(runner);
    else if (decoder->setup->marks_every_time && !decoder->is_warming_up)
        run_with_marks(runner);
    else
        run_silently(runner);

    decoder->batch_instructions = track->first_instruction;
    count_instructions(decoder, (uint32_t)spent(runner));
    if (decoder->setup->every_instruction && spent(runner)) {
        state->period.instructions = 0;
        state->unsampled = state->is_muted ? state->unsampled : 0;
    }
    return spent(runner);
}

/* Among thousands of streams, the room that a span might need would be most of each batch. */
static int64_t instruction_limit(const struct decoder *decoder)
{
    if (!writes_flow(decoder))
        return SILENT_SPRINT_INSTRUCTIONS;
    size_t fitting = decoder->size_limit / (WORDS_PER_INSTRUCTION * sizeof(uint32_t));
    return (int64_t)MIN(MAX(fitting, SHORTEST_SPRINT), SPAN_INSTRUCTIONS);
}

/* Returns true if it has used up much of its limit, which may be all that stopped it. */
static bool run_stretches(struct runner *runner)
{
    struct track *track = &runner->track;
    struct decoder *decoder = track->decoder;
    const struct decoder_state *state = &decoder->state;
    uint64_t deadline = next_deadline(decoder);
    int64_t limit = instruction_limit(decoder);
    int64_t left = limit;
    for (const uint8_t *start = NULL; start != state->reader.next;) {
        start = state->reader.next;
        track->first_budget = left;
        track->deadline = deadline;
        stop_before_sample(decoder, track);
        left -= run_stretch(runner);
        if (state->clock.time < track->deadline || state->clock.time >= deadline ||
            state->goal != GOAL_NONE || decoder->failure)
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
    return decoder->block && !decoder->done && state->goal <= GOAL_TNT &&
           !(decoder->owes_branch && writes_flow(decoder)) &&
           state->reader.end - state->reader.next > GLANCE_MARGIN &&
           vec_reserve(&decoder->returns, RETURN_ROOM);
}

bool sprint(struct decoder *decoder)
{
    struct decoder_state *state = &decoder->state;
    if (!can_start(decoder))
        return false;

    struct return_address *returns = decoder->returns.items;
    /* Stands for the branch before, which matters only to the loop guard. */
    const struct block before = {.kind = state->direct_branches ? INSN_JUMP : INSN_OTHER};
    struct runner runner = {
        .block = decoder->block,
        .last = &before,
        .next = state->reader.next,
        .ip = state->ip,
        .top = returns + decoder->returns.count,
        .track = {decoder, decoder->cache, space_of(decoder, state->ip),
                  returns + decoder->stale_returns,
                  returns + MIN(decoder->returns.capacity, (size_t)MAX_RETURNS),
                  state->reader.end - GLANCE_MARGIN, .mode = decoder->block->mode},
    };
    bool may_go_on = run_stretches(&runner);
    if (runner.last == &before)
        return false;

    decoder->block = runner.block;
    decoder->returns.count = (size_t)(runner.top - returns);
    state->ip = runner.ip;
    state->direct_branches = block_is_direct(runner.last) ? state->direct_branches : 0;
    state->last_code = block_last_code(decoder->setup->blocks, runner.last);
    state->last_size = runner.last->last_size;
    state->last_kind = runner.last->kind;
    return may_go_on;
}
