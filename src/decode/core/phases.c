/*
 * The decoder's state machine. It reads packets until one depends on the code, then follows the
 * code until that packet is used up, and then reads on.
 *
 *                PSB+           TNT, TIP, TIP.PGD, FUP or PSB
 *     FIND_PSB --------> READ --------------------------------> TO_TNT, TO_TIP and so on
 *                        ^ | <--------------------------------      |
 *             an address | | error    the packet is used up         | error
 *                        | v                                        |
 *                      FIND_IP <------------------------------------+
 *
 * From any phase, a gap in the trace leads to FIND_PSB, and the trace's end to FINISHED.
 */
#include "decode/core/state.h"

static void find_ip(struct decoder *decoder);
static void read_packet(struct decoder *decoder);

#define DONE_OR_LOST (PHASE_BIT(READ) | PHASE_BIT(FIND_IP))

const struct phase_rule phase_rules[] = {
    /* Nothing is known, so all bytes up to the next PSB are skipped. */
    [PHASE_FIND_PSB] = {psb_find, PHASE_BIT(READ)},
    /* An error has lost the address, so packets are skipped until one has an address. */
    [PHASE_FIND_IP] = {find_ip, PHASE_BIT(READ)},
    /* The code has caught up with the packets, or tracing is off. */
    [PHASE_READ] = {read_packet, PHASE_BIT(TO_TNT) | PHASE_BIT(TO_TIP) | PHASE_BIT(TO_PGD) |
                                     PHASES_TO_TARGET | PHASE_BIT(FIND_IP)},
    /* The code runs to the conditional branch or the return that uses a TNT's first bit. */
    [PHASE_TO_TNT] = {follow_block, PHASE_BIT(IN_TNT) | DONE_OR_LOST},
    /* It runs on until the other bits are used. */
    [PHASE_IN_TNT] = {follow_block, DONE_OR_LOST},
    /* It runs to the indirect branch whose target a TIP gives. */
    [PHASE_TO_TIP] = {follow_block, DONE_OR_LOST},
    /* It runs to the branch at which a TIP.PGD ends tracing. */
    [PHASE_TO_PGD] = {follow_block, DONE_OR_LOST},
    /* It runs to a FUP's address, where an interrupt, a fault or an abort takes it elsewhere. */
    [PHASE_TO_ASYNC] = {follow_block, DONE_OR_LOST},
    /* It runs to a FUP's address, where the pending events happen. */
    [PHASE_TO_EVENT] = {follow_block, DONE_OR_LOST},
    /* It runs to the address in a PSB+, whose other packets are taken only there. */
    [PHASE_TO_PSB] = {follow_block, DONE_OR_LOST},
    [PHASE_FINISHED] = {0},
};

void phase_advance(struct decoder *decoder)
{
    struct decoder_state *state = &decoder->state;
    assert(phase_is_in(state, PHASES_WITH_TNT) == (state->tnt != NO_TNT));
    phase_rules[state->phase].advance(decoder);
}

static void find_ip(struct decoder *decoder)
{
    struct packet packet;
    if (!packets_next(decoder, &packet) || psb_take_status(decoder, &packet, false))
        return;
    if (packet_is_in(&packet, PACKETS_TIP | PACKET_BIT(FUP)))
        sync_resume_at(decoder, &packet);
    else if (packet.type == PACKET_PSB)
        psb_resume(decoder);
    else if (packet.type == PACKET_OVF || packet.type == PACKET_TRACESTOP)
        phase_take_packet(decoder, &packet);
}

static void read_packet(struct decoder *decoder)
{
    struct packet packet;
    if (!packets_next(decoder, &packet))
        return;
    if (decoder->setup->options.depth == DECODE_ALL)
        phase_take_packet(decoder, &packet);
    else
        addresses_take(decoder, &packet);
}

static void take_fup(struct decoder *decoder, const struct packet *packet)
{
    struct decoder_state *state = &decoder->state;
    struct pending_events *pending = &state->pending;
    bool is_for_events = pending->fup_is_for_events || pending->kinds & STEP_MWAIT;
    bool is_for_trig = pending->fup_is_for_trig;
    pending->fup_is_for_events = pending->fup_is_for_trig = false;
    if (!packets_take_ip(decoder, packet) || is_for_trig)
        return;

    if (decoder->setup->has_branches && state->is_tracing) {
        phase_enter(state, is_for_events ? PHASE_TO_EVENT : PHASE_TO_ASYNC);
        state->target = state->last_ip;
        follow_check_abort(decoder);
        return;
    }
    /* There is no way to the address that could be followed. */
    jump_to(decoder, state->last_ip);
    if (state->after_overflow)
        packets_apply_mode(decoder);
    if (events_bind(decoder))
        events_emit(decoder);
}

/* Takes a packet in PHASE_READ, and enters the phase that it calls for. */
void phase_take_packet(struct decoder *decoder, const struct packet *packet)
{
    struct decoder_state *state = &decoder->state;
    /* With a CYC threshold, only a packet straight after a CYC has an exact count. */
    if (decoder->setup->has_cyc_threshold && !state->reader.follows_cyc)
        state->timing.cycles.is_exact = false;
    if (unlikely(state->after_overflow) && sync_take_overflow_erratum(decoder, packet))
        return;

    switch (packet->type) {
    case PACKET_TNT:
        state->tnt = (packet->tnt.bits << 1 | 1) << (63 - packet->tnt.count);
        phase_enter(state, packet->tnt.count ? PHASE_TO_TNT : PHASE_READ);
        break;
    case PACKET_TIP:
    case PACKET_TIP_PGD:
        state->has_target = packets_take_ip(decoder, packet);
        state->target = state->last_ip;
        phase_enter(state, packet->type == PACKET_TIP ? PHASE_TO_TIP : PHASE_TO_PGD);
        break;
    case PACKET_TIP_PGE:
        packets_take_enable(decoder, packet);
        break;
    case PACKET_FUP:
        take_fup(decoder, packet);
        break;
    case PACKET_PSB:
        psb_start(decoder);
        break;
    case PACKET_OVF:
        sync_take_overflow(decoder);
        break;
    case PACKET_TRACESTOP:
        packets_stop_tracing(decoder);
        state->in_transaction = false;
        clock_lose_crystal(&state->timing.clock);
        break;
    case PACKET_PIP:
        state->saw_pip = packets_take_mode(decoder, packet);
        break;
    default:
        if (packet_is_in(packet, PACKETS_TIMING))
            packets_take_timing(decoder, packet, false);
        else
            events_take(decoder, packet);
        /* emit_step() itself adds STEP_CBR if the ratio has changed. */
        if (packet->type == PACKET_CBR && clock_ratio(&state->timing.clock) != state->noticed_ratio)
            emit_step(decoder, 0, state->ip, 0);
    }
}
