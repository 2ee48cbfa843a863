/*
 * With a CYC before every packet, the main loop would spend most of its time on the clock. So this
 * loop follows the rules of time/timing.h with counts of cycles in place of times, and writes those
 * into its marks and stamps. They become times only at the next MTC, which also gives their rate.
 */
#include "decode/fast/fast.h"

enum {
    MARKS_PER_PACKET = 2,
    MARK_ROOM = 32,
};

/* The counts at a CYC packet. */
struct counts {
    uint64_t cycles; /* as in the clock */
    int64_t budget;  /* as in the fast state, so it counts instructions */
};

/* The three stages of `struct timing` as counts, which update_timing() turns into times. */
struct stages {
    struct counts read;
    struct counts applied;
    uint64_t shown; /* in cycles, or NEVER if there has been no step */
};

/* Notes a branch, if `happened`. `is_step` and `use` are constants, so this needs no jumps. */
static ALWAYS_INLINE void note_branch(struct stages *stages, bool happened, bool is_step,
                                      enum packet_use use)
{
    bool applies = happened & clock_applies(is_step, use);
    stages->applied.cycles = applies ? stages->read.cycles : stages->applied.cycles;
    stages->applied.budget = applies ? stages->read.budget : stages->applied.budget;
    stages->shown = (happened & is_step) ? stages->applied.cycles : stages->shown;
}

/*
 * Notes a whole packet by the three branches that can matter to the time: a direct one before the
 * packet's first bit is used, a taken one from then on, and the one that uses the packet up.
 * `tnt_at_jump` is NEVER if there was no direct branch.
 */
static ALWAYS_INLINE void note_packet(const struct fast_state *fast, uint64_t tnt,
                                      struct stages *stages)
{
    bool jumps_only_first = fast->tnt_at_jump == tnt;
    bool jumps_later = (fast->tnt_at_jump != NEVER) & !jumps_only_first;
    note_branch(stages, jumps_only_first, true, PACKET_UNUSED);
    note_branch(stages, jumps_later | !no_branch_taken(tnt), true, PACKET_PARTLY_USED);
    note_branch(stages, true, false, PACKET_USED_UP);
}

/* Moves the clock to a CYC packet, and makes it count instructions from there. */
static ALWAYS_INLINE void advance_clock(const struct fast_state *fast, struct counts counts)
{
    struct timing *timing = &fast->decoder->state.timing;
    assert(counts.cycles >= timing->clock.cycles);
    uint64_t cycles = counts.cycles - timing->clock.cycles;
    if (cycles) {
        clock_take_cyc(&timing->clock, &fast->decoder->setup->rates, cycles);
        fast_count_cycles(fast->decoder, PACKET_CYC, cycles);
    }
    timing->since_clock = (uint64_t)(counts.budget - fast->first_budget);
}

/* Brings the decoder's timing up to date, once the rate of the cycles is known. */
static ALWAYS_INLINE void update_timing(struct fast_state *fast, struct stages stages)
{
    struct timing *timing = &fast->decoder->state.timing;
    if (stages.shown < AS_BEFORE)
        advance_clock(fast, (struct counts){.cycles = stages.shown});
    if (stages.shown != NEVER)
        fast->decoder->unshown_time =
            stages.shown == AS_BEFORE ? timing->applied : timing->clock.time;
    if (stages.applied.cycles != AS_BEFORE) {
        advance_clock(fast, stages.applied);
        timing_apply(timing);
    }
    advance_clock(fast, stages.read);
}

/* Steps over the CYC, if any, before a TNT or TIP. Returns false if the loop must stop here. */
static ALWAYS_INLINE bool pass_cyc(struct fast_state *fast, uint64_t most_cycles,
                                   struct counts *read)
{
    if (unlikely(fast->next >= fast->limit))
        return false;
    uint64_t cycles = 0;
    unsigned size = peek_cyc(fast->next, &cycles);
    /* A CYC of 0 is left to the main loop, since advance_clock() would skip it. */
    if (unlikely(!peek_flow_size(fast->next[size]) || read->cycles + cycles >= most_cycles ||
                 (size && !cycles)))
        return false;
    if (likely(size))
        *read = (struct counts){read->cycles + cycles, fast->budget};
    fast->next += size;
    return true;
}

/* Takes a TNT or TIP. If it stops inside the packet, it describes that in `unfinished`. */
static ALWAYS_INLINE bool take_packet(struct fast_state *fast, uint64_t tnt,
                                      struct undated_packet *unfinished, enum fast_output output)
{
    const struct block *block = fast->block;
    uint64_t ip = has_time_marks(output) ? fast->ip : 0;
    uint32_t *entries = has_time_marks(output) && has_flow(output) ? fast->out : NULL;
    int64_t budget = fast->budget;
    if (likely(fast_take_packet(fast, tnt, output)))
        return true;
    *unfinished =
        (struct undated_packet){block, ip, tnt, budget - fast->budget, entries, PACKET_UNUSED};
    return false;
}

/* Takes TNT and TIP packets, each with the CYC before it, until the cycles would reach a limit. */
static ALWAYS_INLINE void take_packets(struct fast_state *fast, uint64_t most_cycles,
                                       struct stages *stages, struct undated_packet *unfinished,
                                       enum fast_output output)
{
    while (likely(pass_cyc(fast, most_cycles, &stages->read))) {
        uint64_t tnt = peek_tnt(*fast->next);
        fast->tnt_at_jump = NEVER;
        if (!take_packet(fast, tnt, unfinished, output))
            return;
        note_packet(fast, tnt, stages);
    }
}

/* The marks that wait for their times, which lie after the batch's own. */
struct waiting_marks {
    struct mark *end;
    const struct mark *limit; /* a packet is taken only if `end` is below this */
    const uint32_t *flow;     /* the start of the batch's flow */
    uint32_t position;        /* the end of that flow, if the loop writes none */
};

/* Prepares a mark for the place that the loop has come to, in case the time turns out to be new. */
static ALWAYS_INLINE void prepare_mark(const struct fast_state *fast, struct waiting_marks *marks,
                                       enum fast_output output)
{
    marks->end->position = has_flow(output) ? (uint32_t)(fast->out - marks->flow) : marks->position;
    marks->end->instructions = fast_instructions_at(fast, fast->budget);
    marks->end->ip = fast->ip;
}

/* Takes the same packets as take_packets(), and writes a mark wherever a new count shows. */
static ALWAYS_INLINE void take_and_mark_packets(struct fast_state *fast, uint64_t most_cycles,
                                                struct stages *stages, struct waiting_marks *marks,
                                                struct undated_packet *unfinished,
                                                enum fast_output output)
{
    while (likely(marks->end < marks->limit && pass_cyc(fast, most_cycles, &stages->read))) {
        uint64_t tnt = peek_tnt(*fast->next);
        if (stages->shown != stages->read.cycles && block_is_direct(fast->block)) {
            uint64_t shown = stages->shown;
            int64_t budget = fast->budget;
            prepare_mark(fast, marks, output);
            fast_take_directs(fast, output);
            note_branch(stages, fast->budget != budget, true, PACKET_UNUSED);
            marks->end->time = stages->shown;
            marks->end += stages->shown != shown;
        }
        uint64_t shown = stages->shown;
        prepare_mark(fast, marks, output);
        fast->tnt_at_jump = NEVER;
        if (!take_packet(fast, tnt, unfinished, output))
            return;
        note_packet(fast, tnt, stages);
        marks->end->time = stages->shown;
        marks->end += stages->shown != shown;
    }
}

/*
 * Takes the same packets, and writes a stamp with a count of cycles for a time wherever that count
 * is new. Those stamps lie after the batch's own, up to `*end`. False if it stops inside a packet.
 */
static ALWAYS_INLINE bool take_and_stamp_packets(struct fast_state *fast, uint64_t most_cycles,
                                                 struct stages *stages, struct stamp **end)
{
    struct stamp *stamp = *end;
    bool is_whole = true;
    while (is_whole && likely(pass_cyc(fast, most_cycles, &stages->read))) {
        uint64_t tnt = peek_tnt(*fast->next);
        if (stages->read.cycles == stages->applied.cycles) {
            is_whole = fast_take_packet(fast, tnt, WRITES_STAMPS);
            continue;
        }
        int64_t at_stamp;
        is_whole = fast_take_timed_packet(fast, tnt, WRITES_STAMPS, &at_stamp);
        if (likely(fast->budget <= at_stamp)) {
            stages->applied = stages->read;
            stamp->time = stages->read.cycles;
            stamp++->instructions = fast_instructions_at(fast, at_stamp);
        }
    }
    *end = stamp;
    return is_whole;
}

/* Steps over a CYC and the MTC after it. Returns false if those are not the next packets. */
static ALWAYS_INLINE bool pass_mtc(struct fast_state *fast, uint64_t most_cycles,
                                   struct stages *stages)
{
    uint64_t cycles = 0;
    unsigned size = fast->next < fast->limit ? peek_cyc(fast->next, &cycles) : 0;
    if (!cycles || fast->next[size] != OPCODE_MTC || stages->read.cycles + cycles >= most_cycles)
        return false;
    stages->read = (struct counts){stages->read.cycles + cycles, fast->budget};
    fast->next += size + MTC_SIZE;
    return true;
}

/* Returns room for the marks of some packets, which is none if memory has run out. */
static ALWAYS_INLINE struct waiting_marks room_for_marks(struct batch *batch)
{
    bool has_room = vec_reserve(&batch->marks, MARK_ROOM);
    struct mark *end = batch->marks.items + batch->marks.count;
    return (struct waiting_marks){
        .end = end,
        .limit = has_room ? batch->marks.items + batch->marks.capacity - MARKS_PER_PACKET : end,
        .flow = batch->flow.items,
        .position = (uint32_t)batch->flow.count,
    };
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
static ALWAYS_INLINE enum round_end take_round(struct fast_state *fast, bool awaits_rate,
                                               struct undated_packet *unfinished,
                                               enum fast_output output)
{
    struct decoder *decoder = fast->decoder;
    struct timing *timing = &decoder->state.timing;
    struct clock *clock = &timing->clock;
    const struct clock_rates *rates = &decoder->setup->rates;
    uint64_t most_cycles = clock_cycles_before(clock, rates, fast->deadline, awaits_rate);
    struct stages stages = {
        .read = {clock->cycles, fast->first_budget + (int64_t)timing->since_clock},
        .applied.cycles = AS_BEFORE,
        .shown = NEVER,
    };

    bool is_whole = true;
    struct stamp *stamps_end = NULL;
    struct waiting_marks marks = {0};
    if (output == WRITES_STAMPS) {
        stamps_end = vec_last(&decoder->batch->stamps) + 1;
        is_whole = take_and_stamp_packets(fast, most_cycles, &stages, &stamps_end);
    } else if (has_time_marks(output)) {
        marks = room_for_marks(decoder->batch);
        take_and_mark_packets(fast, most_cycles, &stages, &marks, unfinished, output);
    } else {
        take_packets(fast, most_cycles, &stages, unfinished, output);
    }
    is_whole &= !unfinished->block;

    bool at_mtc = is_whole && clock->crystal.is_known && pass_mtc(fast, most_cycles, &stages);
    if (awaits_rate && at_mtc)
        clock_calibrate_to(clock, rates, stages.read.cycles, fast->next[-1]);
    else if (awaits_rate)
        calibrate_from(decoder, fast->next, stages.read.cycles);
    if (output == WRITES_STAMPS)
        fast_date_stamps(decoder, stamps_end);
    else if (has_time_marks(output))
        fast_date_marks(decoder, marks.end);
    update_timing(fast, stages);
    return at_mtc ? ENDS_AT_MTC : is_whole ? ENDS_BETWEEN_PACKETS : ENDS_INSIDE_PACKET;
}

static ALWAYS_INLINE bool loop(struct fast_state *shared, enum fast_output output)
{
    struct fast_state fast = *shared;
    struct decoder *decoder = fast.decoder;
    struct clock *clock = &decoder->state.timing.clock;
    struct undated_packet unfinished = {0};
    enum round_end end;
    /* Only the first round knows its rate. The others measure it at their MTC. */
    for (bool awaits_rate = false;
         (end = take_round(&fast, awaits_rate, &unfinished, output)) == ENDS_AT_MTC;
         awaits_rate = true) {
        decoder->state.reader.next = fast.next;
        clock_restart_cycles(clock, &decoder->setup->rates, fast.next[-1]);
    }
    decoder->is_settled = false;
    decoder->state.reader.last_was_cyc &= fast.next == shared->next;
    if (unfinished.block) {
        decoder->batch_instructions =
            fast_instructions_at(&fast, fast.budget + unfinished.instructions);
        fast_date_packet(decoder, &unfinished, NULL);
    }
    *shared = fast;
    return end != ENDS_INSIDE_PACKET && clock->time < fast.deadline;
}

#define DEFINE_LOOP(name, output)                                                                  \
    static NEVER_INLINE bool name(struct fast_state *fast)                                         \
    {                                                                                              \
        return loop(fast, output);                                                                 \
    }
DEFINE_LOOP(cyc_loop_without_output, WRITES_NOTHING)
DEFINE_LOOP(cyc_loop_with_times, WRITES_TIMES)
DEFINE_LOOP(cyc_loop_with_undated_calls, WRITES_UNDATED_CALLS)
DEFINE_LOOP(cyc_loop_with_undated_blocks, WRITES_UNDATED_FLOW)
DEFINE_LOOP(cyc_loop_with_calls, WRITES_CALLS)
DEFINE_LOOP(cyc_loop_with_blocks, WRITES_FLOW)
DEFINE_LOOP(cyc_loop_with_stamps, WRITES_STAMPS)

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
    static bool (*const loops[])(struct fast_state *) = {
        [WRITES_NOTHING] = cyc_loop_without_output,
        [WRITES_TIMES] = cyc_loop_with_times,
        [WRITES_UNDATED_CALLS] = cyc_loop_with_undated_calls,
        [WRITES_UNDATED_FLOW] = cyc_loop_with_undated_blocks,
        [WRITES_CALLS] = cyc_loop_with_calls,
        [WRITES_FLOW] = cyc_loop_with_blocks,
        [WRITES_STAMPS] = cyc_loop_with_stamps,
    };
    assert(output != COUNTS_ONLY);
    return !can_start(fast->decoder, output) || loops[output](fast);
}
