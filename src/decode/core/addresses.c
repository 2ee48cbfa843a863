/* Decodes without code, for --itrace=q and qq. Each address in a packet is one instruction. */
#include "decode/core/state.h"

/* Samples the address at which the trace has just begun or arrived, unless code is followed. */
void addresses_sample_ip(struct decoder *decoder)
{
    if (decoder->setup->options.depth != DECODE_ALL)
        emit_step(decoder, STEP_INSTRUCTION, decoder->state.ip, 0);
}

static void take_tip(struct decoder *decoder, const struct packet *packet)
{
    struct decoder_state *state = &decoder->state;
    if (packet->type == PACKET_TIP_PGD)
        state->is_tracing = false;
    if (!packets_take_ip(decoder, packet)) {
        packets_apply_mode(decoder);
        decoder->step.from_guest = state->mode.guest;
        return;
    }

    jump_to(decoder, state->last_ip);
    if (packet->type == PACKET_TIP_PGD) {
        packets_apply_mode(decoder);
        decoder->step.flags |= FLOW_TRACE_END;
        emit_step(decoder, STEP_BRANCH, 0, state->ip);
    } else {
        packets_apply_mode_at_branch(decoder);
        emit_step(decoder, STEP_INSTRUCTION, state->ip, 0);
    }
}

static void take_fup(struct decoder *decoder, const struct packet *packet)
{
    struct decoder_state *state = &decoder->state;
    struct pending_events *pending = &state->pending;
    bool is_async = decoder->setup->has_branches && state->is_tracing &&
                    !pending->fup_is_for_events && !pending->fup_is_for_trig &&
                    !(pending->kinds & STEP_MWAIT);
    if (!packets_take_ip(decoder, packet))
        return;
    jump_to(decoder, state->last_ip);
    events_bind(decoder);

    if (decoder->step.flags & FLOW_TRACE_BEGIN) {
        events_emit(decoder);
        addresses_sample_ip(decoder);
    } else if (is_async) {
        decoder->step.kinds |= STEP_INSTRUCTION | STEP_BRANCH;
        if (packets_finish_async(decoder))
            addresses_sample_ip(decoder);
    } else {
        emit_step(decoder, STEP_INSTRUCTION, state->ip, 0);
    }
}

void addresses_take(struct decoder *decoder, const struct packet *packet)
{
    if (decoder->setup->options.depth == DECODE_PSBS && packet->type != PACKET_PSB)
        reader_find_psb(&decoder->state.reader);
    else if (packet->type == PACKET_TIP || packet->type == PACKET_TIP_PGD)
        take_tip(decoder, packet);
    else if (packet->type == PACKET_FUP)
        take_fup(decoder, packet);
    else if (packet->type != PACKET_TNT)
        phase_take_packet(decoder, packet);
}
