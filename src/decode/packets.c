/* The packets between two walks. Those that depend on the code set the next walk's goal. */
#include "decode/state.h"

/* False if there is none: the trace has a gap, a bad byte or its end here. */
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
    clock_lose_crystal(&state->clock);
    emit_error(decoder, TRACE_ERROR_BAD_PACKET);
    return false;
}

/* Updates the last IP. False if the packet has no address. */
bool packets_take_ip(struct decoder *decoder, const struct packet *packet)
{
    if (packet->ip.form == IP_SUPPRESSED)
        return false;
    decoder->state.last_ip = packet_ip_expand(packet->ip, decoder->state.last_ip);
    decoder->state.has_last_ip = true;
    return true;
}

void packets_take_timing(struct decoder *decoder, const struct packet *packet, bool in_psb)
{
    const struct decode_setup *setup = decoder->setup;
    struct decoder_state *state = &decoder->state;
    if (packet->type == PACKET_MNT) {
        output_maintenance(decoder, packet->value);
        return;
    }
    unsigned old_ratio = clock_ratio(&state->clock);
    if (clock_update(&state->clock, &setup->rates, &state->reader, packet))
        state->since_clock = 0;
    if (setup->options.count_cycles) {
        cycles_update(&state->cycles, &state->clock, &setup->rates, packet, old_ratio,
                      state->is_tracing, in_psb);
    }
    decoder->is_settled = false;
}

/* False if the packet is of another kind. */
bool packets_take_mode(struct decoder *decoder, const struct packet *packet)
{
    struct decoder_state *state = &decoder->state;
    switch (packet->type) {
    case PACKET_MODE_EXEC:
        state->next_mode.exec = (uint8_t)packet->exec.mode;
        state->next_mode.has_exec = true;
        state->next_mode.interrupts_enabled = packet->exec.interrupts_enabled;
        break;
    case PACKET_MODE_TSX:
        state->in_transaction = packet->tsx.in_transaction;
        break;
    case PACKET_PIP:
        state->next_mode.guest = packet->pip.non_root;
        break;
    case PACKET_VMCS:
        break;
    default:
        return false;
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
    }
    mode->exec = next->exec;
    mode->has_exec = next->has_exec;
    mode->guest = next->guest;
}

/* For a branch that has a packet of its own. */
void packets_cross(struct decoder *decoder)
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

/* Returns the packet's address, which execution has gone to, or 0. */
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
        cycles_resume(&state->cycles, &state->clock);
    packets_apply_mode(decoder);
    decoder->step.from_guest = state->mode.guest;
}

static void take_enable(struct decoder *decoder, const struct packet *packet)
{
    /* An MWAIT while tracing was off has no FUP, and must not claim the next one. */
    if (decoder->state.pending.kinds & STEP_MWAIT && events_bind(decoder))
        events_emit(decoder);
    start_tracing(decoder);
    if (packet->ip.form == IP_SUPPRESSED)
        return;
    packets_cross(decoder);
    emit_step(decoder, STEP_BRANCH, 0, follow_packet(decoder, packet));
    quick_sample_ip(decoder);
}

static void take_tip(struct decoder *decoder, const struct packet *packet)
{
    struct decoder_state *state = &decoder->state;
    state->has_target = packets_take_ip(decoder, packet);
    state->target = state->last_ip;
    state->goal = packet->type == PACKET_TIP ? GOAL_TIP : GOAL_DISABLE;
}

static void take_fup(struct decoder *decoder, const struct packet *packet)
{
    struct decoder_state *state = &decoder->state;
    struct pending_events *pending = &state->pending;
    bool is_for_events = pending->fup_is_theirs || pending->kinds & STEP_MWAIT;
    bool is_anchor = pending->fup_is_anchor;
    pending->fup_is_theirs = pending->fup_is_anchor = false;
    if (!packets_take_ip(decoder, packet) || is_anchor)
        return;

    if (decoder->setup->has_branches && state->is_tracing) {
        state->goal = is_for_events ? GOAL_EVENT : GOAL_ASYNC;
        state->target = state->last_ip;
        walk_check_abort(decoder);
        return;
    }
    jump_to(decoder, state->last_ip);
    if (state->after_overflow)
        packets_apply_mode(decoder);
    if (events_bind(decoder))
        events_emit(decoder);
}

/* With a CYC threshold, only a packet straight after a CYC has an exact count. */
static void check_cycle_threshold(struct decoder *decoder)
{
    if (decoder->setup->has_cyc_threshold && !decoder->state.reader.follows_cyc)
        decoder->state.cycles.is_exact = false;
}

void packets_take(struct decoder *decoder, const struct packet *packet)
{
    struct decoder_state *state = &decoder->state;
    check_cycle_threshold(decoder);
    if (unlikely(state->after_overflow) && overflow_mend(decoder, packet))
        return;

    switch (packet->type) {
    case PACKET_TNT:
        state->tnt = (packet->tnt.bits << 1 | 1) << (63 - packet->tnt.count);
        state->goal = packet->tnt.count ? GOAL_TNT : GOAL_NONE;
        break;
    case PACKET_TIP:
    case PACKET_TIP_PGD:
        take_tip(decoder, packet);
        break;
    case PACKET_TIP_PGE:
        take_enable(decoder, packet);
        break;
    case PACKET_FUP:
        take_fup(decoder, packet);
        break;
    case PACKET_PSB:
        psb_start(decoder);
        break;
    case PACKET_OVF:
        overflow_take(decoder);
        break;
    case PACKET_TRACESTOP:
        packets_stop_tracing(decoder);
        state->in_transaction = false;
        clock_lose_crystal(&state->clock);
        break;
    case PACKET_CYC:
    case PACKET_MTC:
    case PACKET_TSC:
    case PACKET_TMA:
    case PACKET_CBR:
    case PACKET_MNT:
        packets_take_timing(decoder, packet, false);
        if (packet->type == PACKET_CBR && clock_ratio(&state->clock) != state->noticed_ratio)
            emit_step(decoder, 0, state->ip, 0);
        break;
    case PACKET_PIP:
        state->saw_pip = packets_take_mode(decoder, packet);
        break;
    default:
        events_take(decoder, packet);
        break;
    }
}

/* Reads on to the packet that says where a branch went. One of another kind is left unread. */
static bool next_destination(struct decoder *decoder, struct packet *packet)
{
    for (;;) {
        struct reader before = decoder->state.reader;
        if (!packets_next(decoder, packet))
            return false;
        if (packet->type == PACKET_TIP || packet->type == PACKET_TIP_PGE ||
            packet->type == PACKET_TIP_PGD)
            return true;

        if (packet->type == PACKET_OVF) {
            overflow_take(decoder);
            return false;
        }
        if (packet_is_timing(packet)) {
            packets_take_timing(decoder, packet, false);
        } else if (packet->type == PACKET_MODE_TSX || !packets_take_mode(decoder, packet)) {
            decoder->state.reader = before;
            sync_lose(decoder, TRACE_ERROR_MISMATCH);
            return false;
        }
    }
}

/* The second half of an interrupt, fault or abort, whose FUP has been reached. */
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
        packets_cross(decoder);
    }
    uint64_t to = follow_packet(decoder, &packet);
    emit_step(decoder, 0, from, to);
    return to;
}

/* The processor may hold back a TIP until the TNT that has later branches is full. */
bool packets_take_deferred_tip(struct decoder *decoder)
{
    struct decoder_state *state = &decoder->state;
    struct reader before = state->reader;
    struct packet packet;
    if (!next_destination(decoder, &packet))
        return false;
    if (packet.type == PACKET_TIP && packets_take_ip(decoder, &packet))
        return true;
    state->reader = before;
    sync_lose(decoder, TRACE_ERROR_MISMATCH);
    return false;
}
