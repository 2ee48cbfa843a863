/*
 * With a CYC before every packet, the main loop would spend most of its time on the clock. So this
 * loop takes the packets from one MTC to the next as a round, and has them dated only at its end.
 */
#include "decode/fast/path.h"

enum {
    MOST_ROUND_CYCLES = 1 << 30
};

static ALWAYS_INLINE void add_reading(const struct fast_state *fast, struct round *round)
{
    *round->end++ =
        (struct reading){round->cycles, .progress = progress_make(fast->budget, round->steps)};
}

/* The variables of the loop that goes block by block, for the compiler to keep in registers. */
struct block_loop {
    struct fast_state fast;
    struct reading *end;     /* as in the round */
    struct reading *reading; /* that of the next packet or, if it has none, `end` as scratch */
    uint32_t cycles;         /* as in the round */
    int32_t steps;           /* likewise */
};

/* Steps over the CYC, if any, before a TNT or TIP. Returns false if the loop must stop here. */
static ALWAYS_INLINE bool pass_cyc(struct block_loop *loop, const struct round *round)
{
    struct fast_state *fast = &loop->fast;
    if (unlikely(fast->next >= fast->limit))
        return false;
    if (!peek_is_cyc(*fast->next))
        return peek_flow_size(*fast->next);
    uint32_t cycles = loop->cycles;
    unsigned size = round_read_cyc(fast->next, round->most_cycles, &cycles);
    if (unlikely(!peek_flow_size(fast->next[size])))
        return false;
    fast->next += size;
    loop->end->cycles = loop->cycles = cycles;
    loop->end++->progress = progress_make(fast->budget, loop->steps);
    return true;
}

/* Whether any bit is set among those that `tnt` has lost to become `rest`. */
static bool has_used_taken_bit(uint64_t tnt, uint64_t rest)
{
    return tnt && __builtin_popcountll(tnt) != __builtin_popcountll(rest);
}

/* Takes a TNT or TIP, and completes its reading. Returns false if it stops inside the packet. */
static ALWAYS_INLINE bool take_packet(struct block_loop *loop, const struct round *round,
                                      enum fast_output output)
{
    struct fast_state *fast = &loop->fast;
    uint64_t tnt = peek_tnt(*fast->next);
    int64_t budget = fast->budget;
    struct lead_end lead;
    bool is_whole = fast_take_timed_packet(fast, tnt, &lead, output);
    loop->reading->lead.instructions = (uint16_t)(budget - lead.budget);
    if (output == WRITES_STAMPS)
        loop->reading->lead.to_first_use = (uint16_t)(budget - lead.budget_at_use);
    if (has_time_marks(output)) {
        loop->reading->position = reading_position(round->flow, lead.out, output);
        loop->reading->ip = lead.ip;
    }
    bool has_taken_bit =
        likely(is_whole) ? !no_branch_taken(tnt) : has_used_taken_bit(tnt, fast->tnt);
    if (output != WRITES_STAMPS)
        loop->steps -= (lead.budget != budget) + (fast->has_jumped | has_taken_bit);
    return is_whole;
}

/* Does the same for each packet that starts below `limit`, with the CYC before it. */
static ALWAYS_INLINE bool take_blocks(struct fast_state *fast, struct round *round,
                                      const uint8_t *limit, enum fast_output output)
{
    struct block_loop loop = {*fast, round->end,
                              round->end - round_is_at_reading(round, fast->budget), round->cycles,
                              round->steps};
    loop.fast.limit = limit;
    bool is_whole = true;
    while (likely(pass_cyc(&loop, round)) && likely(is_whole = take_packet(&loop, round, output)))
        loop.reading = loop.end;
    fast_copy_place(fast, &loop.fast);
    round->end = loop.end;
    round->cycles = loop.cycles;
    round->steps = loop.steps;
    round->last_is_unused = !is_whole && loop.reading != loop.end &&
                            packet_use_of(&fast->decoder->state) == PACKET_UNUSED;
    return is_whole;
}

/* Takes packets by their paths where it can, and else block by block. */
static ALWAYS_INLINE bool take_flow(struct fast_state *fast, struct round *round,
                                    enum fast_output output)
{
    const uint8_t *limit = NULL;
    if (peek_flow_size(*fast->next) && fast->next < round->limit) {
        add_reading(fast, round);
        limit = fast->next + 1;
    }
    for (;; limit = NULL) {
        limit = limit ?: path_pause_end(fast, round->limit) ?: path_loop_run(fast, round, output);
        if (limit ? !take_blocks(fast, round, limit, output)
                  : fast->decoder->state.phase != PHASE_READ) {
            if (!fast_finish_packet(fast, round, output))
                return false;
        } else if (!limit || fast->next < limit) {
            return true;
        }
        if (fast->next >= round->limit)
            return true;
    }
}

/* Steps over a CYC and the MTC after it. Returns false if those are not the next packets. */
static ALWAYS_INLINE bool pass_mtc(struct fast_state *fast, struct round *round)
{
    if (fast->next >= fast->limit || !peek_is_cyc(*fast->next))
        return false;
    uint32_t cycles = round->cycles;
    unsigned size = round_read_cyc(fast->next, round->most_cycles, &cycles);
    if (fast->next[size] != OPCODE_MTC)
        return false;
    fast->next += size + MTC_SIZE;
    round->cycles = cycles;
    add_reading(fast, round);
    round->last_is_unused = true;
    return true;
}

/* Begins a round. Returns false if its deadline is so near that it must take nothing. */
static ALWAYS_INLINE bool begin_round(const struct fast_state *fast, struct round *round,
                                      bool awaits_rate, enum fast_output output)
{
    const struct decoder *decoder = fast->decoder;
    const struct clock *clock = &decoder->state.timing.clock;
    uint64_t most = clock_cycles_before(clock, &decoder->setup->rates, fast->deadline, awaits_rate);
    round->end = round->readings;
    round->cycles = 0;
    round->most_cycles = (uint32_t)MIN(most - clock->cycles, (uint64_t)MOST_ROUND_CYCLES);
    round->steps = NO_STEPS;
    round->last_is_unused = false;
    round->sample_count = 0;
    round->limit = fast->next + MIN(fast->limit - fast->next, (ptrdiff_t)ROUND_BYTES);
    round->flow = decoder->batch->flow.items;
    round->first_position = reading_position(round->flow, fast->out, output);
    round->first_ip = fast->ip;
    return most > clock->cycles;
}

/* Calibrates at the MTC that the reader has passed, given the cycles from there to `next`. */
static void calibrate_from(struct decoder *decoder, const uint8_t *next, uint64_t cycles)
{
    struct reader ahead = decoder->state.reader;
    bool is_at_mtc = next == ahead.next;
    ahead.next = next;
    clock_calibrate(&decoder->state.timing.clock, &decoder->setup->rates, ahead, is_at_mtc, cycles);
}

enum round_end {
    ENDS_AT_MTC,
    ENDS_BETWEEN_PACKETS,
    ENDS_INSIDE_PACKET,
};

/* Takes the packets up to the next MTC, or as many as it can, and turns their cycles into time. */
static ALWAYS_INLINE enum round_end take_round(struct fast_state *fast, struct round *round,
                                               bool awaits_rate, enum fast_output output)
{
    struct decoder *decoder = fast->decoder;
    struct clock *clock = &decoder->state.timing.clock;
    enum round_end end = ENDS_BETWEEN_PACKETS;
    if (begin_round(fast, round, awaits_rate, output)) {
        if (!take_flow(fast, round, output))
            end = ENDS_INSIDE_PACKET;
        else if (clock->crystal.is_known && pass_mtc(fast, round))
            end = ENDS_AT_MTC;
    }
    uint64_t cycles = clock->cycles + round->cycles;
    if (awaits_rate && end == ENDS_AT_MTC)
        clock_calibrate_to(clock, &decoder->setup->rates, cycles, fast->next[-1]);
    else if (awaits_rate)
        calibrate_from(decoder, fast->next, cycles);
    round_date(fast, round, output);
    return end;
}

static ALWAYS_INLINE bool loop(struct fast_state *fast, enum fast_output output)
{
    struct decoder *decoder = fast->decoder;
    struct clock *clock = &decoder->state.timing.clock;
    const uint8_t *start = fast->next;
    struct round round;
    enum round_end end;
    /* Only the first round knows its rate. The others measure it at their MTC. */
    for (bool awaits_rate = false;
         (end = take_round(fast, &round, awaits_rate, output)) == ENDS_AT_MTC; awaits_rate = true) {
        decoder->state.reader.next = fast->next;
        clock_restart_cycles(clock, &decoder->setup->rates, fast->next[-1]);
    }
    decoder->is_settled = false;
    decoder->state.reader.last_was_cyc &= fast->next == start;
    return end != ENDS_INSIDE_PACKET && clock->time < fast->deadline && !decoder->failure;
}

#define DEFINE_LOOP(name, output)                                                                  \
    static NEVER_INLINE bool cyc_loop_for_##name(struct fast_state *fast)                          \
    {                                                                                              \
        return loop(fast, output);                                                                 \
    }
FOR_EACH_OUTPUT(DEFINE_LOOP)

#define LIST_LOOP(name, output) [output] = cyc_loop_for_##name,
static bool (*const loops[])(struct fast_state *) = {FOR_EACH_OUTPUT(LIST_LOOP)};

static bool can_start(const struct decoder *decoder, enum fast_output output)
{
    const struct clock *clock = &decoder->state.timing.clock;
    if (!clock->cycle_origin || !clock_ratio(clock))
        return false;
    if (output == WRITES_STAMPS)
        return !stamps_have_delays(decoder);
    return !has_time_marks(output) || (decoder->batch_context && decoder->state.has_started);
}

bool fast_run_with_cyc(struct fast_state *fast, enum fast_output output)
{
    assert(output != COUNTS_ONLY);
    return !can_start(fast->decoder, output) || loops[output](fast);
}
