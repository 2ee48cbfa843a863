/*
 * With a CYC before every packet, the main loop would spend most of its time on the clock. So where
 * no time is written, this loop follows the rules of time/timing.h with counts of cycles in place
 * of times. It turns them into times only at the next MTC, which also gives it their rate. Where
 * only stamps are written, those wait with their counts of cycles in the same way.
 */
#include "decode/fast/fast.h"

/* As a count of cycles, this stands for the time that had applied before the counting began. */
#define AS_BEFORE (NEVER - 1)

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

/*
 * Takes TNT and TIP packets, each with the CYC before it, until the cycles would reach a limit. If
 * it stops inside a packet, it describes that in `unfinished`.
 */
static ALWAYS_INLINE void take_packets(struct fast_state *fast, uint64_t most_cycles,
                                       struct stages *stages, struct undated_packet *unfinished)
{
    while (likely(pass_cyc(fast, most_cycles, &stages->read))) {
        const struct block *block = fast->block;
        int64_t budget = fast->budget;
        uint64_t tnt = peek_tnt(*fast->next);
        fast->tnt_at_jump = NEVER;
        if (unlikely(!fast_take_packet(fast, tnt, WRITES_NOTHING))) {
            *unfinished =
                (struct undated_packet){block, .tnt = tnt, .instructions = budget - fast->budget};
            return;
        }
        note_packet(fast, tnt, stages);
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
        int64_t at_stamp = fast_approach_stamp(fast);
        is_whole = fast_take_packet(fast, tnt, WRITES_STAMPS);
        if (likely(fast->budget <= at_stamp)) {
            stages->applied = stages->read;
            stamp->time = stages->read.cycles;
            stamp++->instructions = fast_instructions_at(fast, at_stamp);
        }
    }
    *end = stamp;
    return is_whole;
}

/* Gives the waiting stamps their times, and adds those to the batch that have a new one. */
static void date_stamps(struct decoder *decoder, const struct stamp *end)
{
    struct batch *batch = decoder->batch;
    struct clock clock = decoder->state.timing.clock;
    const struct clock_rates rates = decoder->setup->rates;
    struct stamp like = stamps_make(decoder, 0, decoder->state.merge_time);
    like.lacks_mark = true;
    struct stamp *out = batch->stamps.items + batch->stamps.count;
    if (out == end)
        return;
    for (const struct stamp *waiting = out; waiting < end; waiting++) {
        if (waiting->time != clock.cycles)
            clock_take_cyc(&clock, &rates, waiting->time - clock.cycles);
        bool is_new = clock.time > like.time;
        like.time = MAX(like.time, clock.time);
        like.instructions = waiting->instructions;
        *out = like;
        out += is_new;
    }
    decoder->is_far_from_stamp &= out == batch->stamps.items + batch->stamps.count;
    batch->stamps.count = (size_t)(out - batch->stamps.items);
    dating_show_by_stamp(decoder, clock.time);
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

static ALWAYS_INLINE bool run_with_cyc(struct fast_state *shared, enum fast_output output)
{
    struct fast_state fast = *shared;
    struct decoder_state *state = &fast.decoder->state;
    struct clock *clock = &state->timing.clock;
    const struct clock_rates *rates = &fast.decoder->setup->rates;
    if (!clock->cycle_origin || !clock_ratio(clock))
        return true;

    struct undated_packet unfinished = {0};
    bool is_whole = true;
    /* Each round ends at an MTC. Only the first knows its rate; the others measure it there. */
    for (bool awaits_rate = false;; awaits_rate = true) {
        uint64_t most_cycles = clock_cycles_before(clock, rates, fast.deadline, awaits_rate);
        struct stages stages = {
            .read = {clock->cycles, fast.first_budget + (int64_t)state->timing.since_clock},
            .applied.cycles = AS_BEFORE,
            .shown = NEVER,
        };
        struct stamp *waiting_end = NULL;
        if (output == WRITES_STAMPS) {
            waiting_end = vec_last(&fast.decoder->batch->stamps) + 1;
            is_whole = take_and_stamp_packets(&fast, most_cycles, &stages, &waiting_end);
        } else {
            take_packets(&fast, most_cycles, &stages, &unfinished);
            is_whole = !unfinished.block;
        }
        bool at_mtc = is_whole && clock->crystal.is_known && pass_mtc(&fast, most_cycles, &stages);
        if (awaits_rate && at_mtc)
            clock_calibrate_to(clock, rates, stages.read.cycles, fast.next[-1]);
        else if (awaits_rate)
            clock_calibrate(clock, rates, state->reader);
        if (output == WRITES_STAMPS)
            date_stamps(fast.decoder, waiting_end);
        update_timing(&fast, stages);
        if (!at_mtc)
            break;
        state->reader.next = fast.next;
        clock_restart_cycles(clock, rates, fast.next[-1]);
    }
    fast.decoder->is_settled = false;
    if (unfinished.block)
        fast_date_packet(fast.decoder, &unfinished, NULL);
    *shared = fast;
    return is_whole && clock->time < fast.deadline;
}

bool fast_run_with_cyc(struct fast_state *fast)
{
    return run_with_cyc(fast, WRITES_NOTHING);
}

bool fast_run_with_cyc_stamps(struct fast_state *fast)
{
    return stamps_have_delays(fast->decoder) || run_with_cyc(fast, WRITES_STAMPS);
}
