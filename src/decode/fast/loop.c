/* The main loop of the fast path, which takes timing packets one at a time. */
#include "decode/fast/path.h"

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
    /* This wraps, so that it is right once all of the loop's instructions have been added. */
    if (likely(tells_time))
        timing->since_clock = (uint64_t)-fast_executed(fast);
    decoder->is_settled = false;
    return timing->clock.time < fast->deadline;
}

/*
 * Takes TNT and TIP packets until another kind comes. Like the next two functions, it returns false
 * if it stopped inside a packet, which the core must then finish.
 */
static ALWAYS_INLINE bool take_blocks(struct fast_state *fast, const uint8_t *limit,
                                      enum fast_output output)
{
    while (likely(fast->next < limit)) {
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

/* Where every instruction is a step, marks lie inside blocks, which only this loop can do. */
static ALWAYS_INLINE bool marks_inside_blocks(const struct fast_state *fast,
                                              enum fast_output output)
{
    return output == WRITES_FLOW && fast->decoder->setup->every_instruction;
}

/* Takes such packets while the decoder is settled, by their paths where it can. */
static ALWAYS_INLINE bool take_settled(struct fast_state *fast, struct fast_state *shared,
                                       enum fast_output output)
{
    /* Between two CYC packets that end them, paths save less than it costs to start them. */
    bool ends_soon = marks_inside_blocks(fast, output) && fast->decoder->setup->expects_cyc;
    const uint8_t *limit = ends_soon ? fast->limit : path_pause_end(fast, fast->limit);
    if (!limit) {
        fast_copy_place(shared, fast);
        limit = path_loop_run(shared, NULL, output);
        fast_copy_place(fast, shared);
    }
    if (limit ? take_blocks(fast, limit, output) : fast->decoder->state.phase == PHASE_READ)
        return true;
    fast_copy_place(shared, fast);
    bool is_whole = fast_finish_packet(shared, NULL, output);
    fast_copy_place(fast, shared);
    return is_whole;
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
        fast->block, fast->ip, tnt, fast_executed(fast), dates_flow(output) ? fast->out : NULL,
        use};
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
    packet.instructions = fast_executed(fast) - packet.instructions;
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

/*
 * Does the same where a stamp is all that is written of the time. Every instruction is then a step,
 * so the time applies and shows at the first branch that uses the packet.
 */
static ALWAYS_INLINE bool take_and_stamp(struct fast_state *fast)
{
    struct decoder *decoder = fast->decoder;
    decoder->state.reader.last_was_cyc = false;
    struct lead_end lead;
    bool is_whole = fast_take_timed_packet(fast, peek_tnt(*fast->next), &lead, WRITES_STAMPS);
    if (likely(fast->budget <= lead.budget_at_use)) {
        timing_apply(&decoder->state.timing);
        decoder->batch_instructions = fast_instructions_at(fast, lead.budget_at_use);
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
    fast_copy_place(shared, fast);
    bool goes_on = fast_run_with_cyc(shared, output);
    fast_copy_place(fast, shared);
    return goes_on && (fast->next != start || take_timing(fast));
}

static ALWAYS_INLINE void loop(struct fast_state *shared, enum fast_output output)
{
    struct fast_state fast = *shared;
    struct decoder *decoder = fast.decoder;
    bool has_cyc_loop = output != COUNTS_ONLY && !marks_inside_blocks(&fast, output);
    bool goes_on = take_pending(&fast, output);
    while (goes_on && likely(fast.next < fast.limit)) {
        unsigned skipped = output == COUNTS_ONLY ? peek_cyc(fast.next, &(uint64_t){0}) : 0;
        if (skipped)
            fast.next += skipped;
        else if (has_cyc_loop && peek_is_cyc(*fast.next))
            goes_on = take_from_cyc(&fast, shared, output);
        else if (!peek_flow_size(*fast.next))
            goes_on = take_timing(&fast);
        else if (decoder->is_settled)
            goes_on = take_settled(&fast, shared, output);
        else if (output == WRITES_STAMPS)
            goes_on = take_and_stamp(&fast);
        else
            goes_on = take_and_date(&fast, output);
    }
    decoder->state.reader.next = fast.next;
    fast_copy_place(shared, &fast);
}

/* Each copy of the loop is a function of its own, so that it gets all the registers. */
#define DEFINE_LOOP(name, output)                                                                  \
    static NEVER_INLINE void loop_for_##name(struct fast_state *fast)                              \
    {                                                                                              \
        loop(fast, output);                                                                        \
    }
DEFINE_LOOP(counts, COUNTS_ONLY)
FOR_EACH_OUTPUT(DEFINE_LOOP)

#define LIST_LOOP(name, output) [output] = loop_for_##name,
static void (*const loops[])(struct fast_state *) = {[COUNTS_ONLY] = loop_for_counts,
                                                     FOR_EACH_OUTPUT(LIST_LOOP)};

void fast_loop(struct fast_state *fast, enum fast_output output)
{
    loops[output](fast);
}
