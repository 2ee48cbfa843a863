/* An overflow, and what the errata let follow it. */
#include "decode/errata.h"
#include "decode/state.h"

enum {
    APL12_LOOK_AHEAD = 32
};

void overflow_take(struct decoder *decoder)
{
    struct decoder_state *state = &decoder->state;
    state->in_transaction = false;
    state->since_clock = 0;
    emit_error(decoder, TRACE_ERROR_OVERFLOW);
    state->phase = PHASE_DECODE;
    state->is_tracing = false;
    state->after_overflow = true;
    jump_to(decoder, 0);
    sync_drop_goal(decoder);
    events_drop(decoder);
}

/* Whether tracing turns out to be off: it is enabled, or a PSB+ has no FUP, before any branch. */
static bool is_off_ahead(struct reader ahead)
{
    struct packet packet;
    for (int i = 0; i < APL12_LOOK_AHEAD && reader_read(&ahead, &packet) == READ_PACKET; i++) {
        if (packet.type == PACKET_TIP_PGE || packet.type == PACKET_PSBEND)
            return true;
        if (packet.type == PACKET_TNT || packet.type == PACKET_TIP || packet.type == PACKET_FUP ||
            packet.type == PACKET_TIP_PGD || packet.type == PACKET_OVF)
            return false;
    }
    return false;
}

/* Takes what the errata let follow an OVF in place of a FUP or TIP.PGE. True if it was one. */
bool overflow_mend(struct decoder *decoder, const struct packet *packet)
{
    struct decoder_state *state = &decoder->state;
    switch (packet->type) {
    case PACKET_TNT:
        return has_erratum(decoder, ERRATUM_SKD010);
    case PACKET_TIP:
        if (!has_erratum(decoder, ERRATUM_SKD010))
            return false;
        if (packets_take_ip(decoder, packet)) {
            jump_to(decoder, state->last_ip);
            packets_apply_mode(decoder);
            events_bind(decoder);
            events_emit(decoder);
        }
        return true;
    case PACKET_TIP_PGD:
        if (!has_erratum(decoder, ERRATUM_SKD010 | ERRATUM_APL11))
            return false;
        packets_take_ip(decoder, packet);
        return true;
    case PACKET_FUP:
        if (!has_erratum(decoder, ERRATUM_APL12) || state->pending.kinds ||
            !is_off_ahead(state->reader))
            return false;
        packets_take_ip(decoder, packet);
        return true;
    default:
        return false;
    }
}
