/* Reads packets, and takes those that give an address, a time or a mode. */
#include "decode/core/state.h"

/* A packet that moves the time by more than this is checked against the next PSB. */
#define MAX_UNCHECKED_TICKS (1ULL << 16)
#define MAX_TICKS_PAST_REFERENCE (1ULL << 36) /* Some writers' references are far too early. */

/* Reads the next packet. At a gap, a bad byte or the end, it handles that and returns false. */
bool packets_next(struct decoder *decoder, struct packet *packet)
{
    struct decoder_state *state = &decoder->state;
    enum read_result result;
    while ((result = reader_read(&state->reader, packet)) == READ_BUFFER_END) {
        if (!sync_next_buffer(decoder))
            return false;
    }
    if (likely(result == READ_PACKET))
        return true;
    if (result == READ_HOLE) {
        sync_pass_hole(decoder);
        return false;
    }

    state->in_transaction = false;
    clock_lose_crystal(&state->timing.clock);
    emit_error(decoder, TRACE_ERROR_BAD_PACKET);
    return false;
}

/* Updates the last IP. Returns false if the packet has no address. */
bool packets_take_ip(struct decoder *decoder, const struct packet *packet)
{
    if (packet->ip.form == IP_SUPPRESSED)
        return false;
    decoder->state.last_ip = packet_ip_expand(packet->ip, decoder->state.last_ip);
    decoder->state.has_last_ip = true;
    return true;
}

/* Whether a time is well after the next PSB's or, failing that, after the buffer's reference. */
static bool is_impossible(struct decoder *decoder, uint64_t before, uint64_t time)
{
    const struct reader *reader = &decoder->state.reader;
    uint64_t offset = reader_offset(reader);
    if (offset < decoder->searched_from || offset >= decoder->next_psb) {
        decoder->searched_from = offset;
        decoder->next_psb = stream_find_psb(decoder->stream, offset);
    }
    uint64_t limit = decoder->next_psb == NO_OFFSET
                         ? NEVER
                         : stream_psb_time(decoder->stream, reader->errata, decoder->next_psb);
    if (limit == NEVER || limit < before)
        return reader->buffer->reference &&
               time > reader->buffer->reference + MAX_TICKS_PAST_REFERENCE;
    return time > limit + MAX_UNCHECKED_TICKS;
}

/*
 * Damage can look like a TSC or a CYC of any value. perf accepts it, and as time never goes back,
 * the time is then constant for the rest of the stream. The analyses ignore such a packet.
 */
static bool take_time(struct decoder *decoder, const struct packet *packet)
{
    const struct decode_setup *setup = decoder->setup;
    struct clock *clock = &decoder->state.timing.clock;
    bool may_jump = packet->type == PACKET_TSC ||
                    (packet->type == PACKET_CYC && packet->value > MAX_UNCHECKED_TICKS);
    if (!may_jump || !setup->options.reports_all_gaps || !setup->is_timed)
        return clock_take(clock, &setup->rates, &decoder->state.reader, packet);

    struct clock before;
    memcpy(&before, clock, sizeof(before));
    bool tells_time = clock_take(clock, &setup->rates, &decoder->state.reader, packet);
    if (clock->time <= before.time + MAX_UNCHECKED_TICKS ||
        !is_impossible(decoder, before.time, clock->time))
        return tells_time;
    memcpy(clock, &before, sizeof(before));
    clock_lose_crystal(clock);
    return false;
}

void packets_take_timing(struct decoder *decoder, const struct packet *packet, bool in_psb)
{
    const struct decode_setup *setup = decoder->setup;
    struct decoder_state *state = &decoder->state;
    if (packet->type == PACKET_MNT) {
        if (reads_delays(setup))
            stamps_take_delay(decoder, packet->value);
        output_maintenance(decoder, packet->value);
        return;
    }
    unsigned old_ratio = clock_ratio(&state->timing.clock);
    if (take_time(decoder, packet))
        state->timing.since_clock = 0;
    if (setup->options.count_cycles) {
        timing_count_cycles(&state->timing, &setup->rates, packet, old_ratio, state->is_tracing,
                            in_psb);
    }
    decoder->is_settled = false;
}

/* Takes one of PACKETS_MODE. Returns false for any other packet. */
bool packets_take_mode(struct decoder *decoder, const struct packet *packet)
{
    struct decoder_state *state = &decoder->state;
    if (!packet_is_in(packet, PACKETS_MODE))
        return false;
    if (packet->type == PACKET_MODE_EXEC) {
        state->next_mode.exec = (uint8_t)packet->exec.mode;
        state->next_mode.has_exec = true;
        state->next_mode.interrupts_enabled = packet->exec.interrupts_enabled;
    } else if (packet->type == PACKET_MODE_TSX) {
        state->in_transaction = packet->tsx.in_transaction;
    } else if (packet->type == PACKET_PIP) {
        state->next_mode.guest = packet->pip.non_root;
    }
    decoder->is_settled = false;
    return true;
}

/* Makes the execution mode and the guest bit current. The interrupt flag has its own step. */
void packets_apply_mode(struct decoder *decoder)
{
    struct cpu_mode *mode = &decoder->state.mode;
    const struct cpu_mode *next = &decoder->state.next_mode;
    if (mode->exec != next->exec || mode->guest != next->guest) {
        decoder->block = NULL;
        decoder->stale_returns = decoder->returns.count;
        /* Within a span, a direct branch must lead to the block that it is linked to. */
        decoder->needs_mark = true;
    }
    mode->exec = next->exec;
    mode->has_exec = next->has_exec;
    mode->guest = next->guest;
}

/* Makes the whole mode current, at a branch that has a packet of its own. */
void packets_apply_mode_at_branch(struct decoder *decoder)
{
    struct decoder_state *state = &decoder->state;
    packets_apply_mode(decoder);
    if (state->mode.interrupts_enabled != state->next_mode.interrupts_enabled)
        events_show_interrupt_flag(decoder);
}

void packets_stop_tracing(struct decoder *decoder)
{
    decoder->state.is_tracing = false;
    period_note_gap(&decoder->state.period);
}

/* Moves to the packet's address and returns it. Returns 0 if it has none. */
static uint64_t follow_packet(struct decoder *decoder, const struct packet *packet)
{
    if (!packets_take_ip(decoder, packet))
        return 0;
    jump_to(decoder, decoder->state.last_ip);
    return decoder->state.ip;
}

static void start_tracing(struct decoder *decoder)
{
    struct decoder_state *state = &decoder->state;
    state->is_tracing = true;
    state->after_overflow = false;
    if (decoder->setup->options.count_cycles)
        timing_resume_cycles(&state->timing);
    packets_apply_mode(decoder);
    decoder->step.from_guest = state->mode.guest;
}

/* Takes a TIP.PGE, which is a branch from address 0. */
void packets_take_enable(struct decoder *decoder, const struct packet *packet)
{
    /* An MWAIT while tracing was off has no FUP, and must not claim the next one. */
    if (decoder->state.pending.kinds & STEP_MWAIT && events_bind(decoder))
        events_emit(decoder);
    start_tracing(decoder);
    if (packet->ip.form == IP_SUPPRESSED)
        return;
    packets_apply_mode_at_branch(decoder);
    emit_step(decoder, STEP_BRANCH, 0, follow_packet(decoder, packet));
    addresses_sample_ip(decoder);
}

/* Reads on to the packet that says where a branch went. Any other is an error, and stays unread. */
static bool next_destination(struct decoder *decoder, struct packet *packet)
{
    for (;;) {
        struct reader before = decoder->state.reader;
        if (!packets_next(decoder, packet))
            return false;
        if (packet_is_in(packet, PACKETS_TIP))
            return true;

        if (packet->type == PACKET_OVF) {
            sync_take_overflow(decoder);
            return false;
        }
        if (packet_is_in(packet, PACKETS_TIMING)) {
            packets_take_timing(decoder, packet, false);
        } else if (packet->type == PACKET_MODE_TSX || !packets_take_mode(decoder, packet)) {
            decoder->state.reader = before;
            sync_lose(decoder, TRACE_ERROR_MISMATCH);
            return false;
        }
    }
}

/* Finishes an interrupt, fault or abort whose FUP has been reached. Returns its target, or 0. */
uint64_t packets_finish_async(struct decoder *decoder)
{
    struct decoder_state *state = &decoder->state;
    struct step *step = &decoder->step;
    if (!(step->flags & FLOW_ABORT))
        step->flags |= FLOW_ASYNC;

    struct packet packet;
    if (!next_destination(decoder, &packet))
        return 0;

    uint64_t from = state->ip;
    if (packet.type == PACKET_TIP_PGE) {
        start_tracing(decoder);
        step->flags |= FLOW_TRACE_BEGIN;
        from = 0;
    } else if (packet.type == PACKET_TIP_PGD) {
        packets_stop_tracing(decoder);
        packets_apply_mode(decoder);
        step->flags |= FLOW_TRACE_END;
    } else {
        packets_apply_mode_at_branch(decoder);
    }
    uint64_t to = follow_packet(decoder, &packet);
    emit_step(decoder, 0, from, to);
    return to;
}

/* Whether a packet is in sight that rules out a deferred TIP. */
static bool lacks_deferred_tip(struct reader ahead)
{
    for (struct packet packet; reader_read(&ahead, &packet) == READ_PACKET;) {
        if (packet.type == PACKET_TIP)
            return packet.ip.form == IP_SUPPRESSED;
        if (packet.type == PACKET_MODE_TSX || !packet_is_in(&packet, PACKETS_TIMING | PACKETS_MODE))
            return packet.type != PACKET_OVF;
    }
    return false;
}

/* Reads a TIP that the processor has held back until after the TNT that has later branches. */
bool packets_take_deferred_tip(struct decoder *decoder)
{
    struct decoder_state *state = &decoder->state;
    struct reader before = state->reader;
    struct packet packet;
    if (reader_read(&state->reader, &packet) == READ_PACKET && packet.type == PACKET_TIP &&
        packets_take_ip(decoder, &packet))
        return true;
    state->reader = before;

    /* As in perf, if the TIP is missing, then the times and modes on the way follow the error. */
    if (!lacks_deferred_tip(before)) {
        if (!next_destination(decoder, &packet))
            return false;
        if (packet.type == PACKET_TIP && packets_take_ip(decoder, &packet))
            return true;
        state->reader = before;
    }
    sync_lose(decoder, TRACE_ERROR_MISMATCH);
    return false;
}
