/* Takes the packets of events. An event waits for its FUP, or happens at once if it has none. */
#include "decode/core/state.h"

enum {
    MAX_PEBS_ITEMS = 1024, /* no real record has more than 200 */
    EMULATED_PTWRITE_BITS = 64,
};

static bool sees_fup(const struct decoder *decoder)
{
    return reader_sees_next(decoder->state.reader, PACKET_FUP, &(struct packet){0});
}

/* Makes an event wait for the next packet. Returns false, and drops it, if that is not a FUP. */
static bool await_fup(struct decoder *decoder, uint32_t kind)
{
    struct pending_events *pending = &decoder->state.pending;
    if (!sees_fup(decoder))
        return false;
    pending->kinds |= kind;
    pending->fup_is_for_events = true;
    return true;
}

/* Adds a BBP or a BIP to the PEBS record. A BIP takes its block's type from the item before it. */
static void take_block_packet(struct decoder *decoder, const struct packet *packet)
{
    if (decoder->state.reader.last_was_start)
        decoder->items.count = 0;
    bool is_start = packet->type == PACKET_BBP;
    if (decoder->items.count == MAX_PEBS_ITEMS || (!is_start && decoder->items.count == 0))
        return;
    struct pebs_item item = {packet->bbp.item_size, packet->bbp.type, .is_start = true};
    if (!is_start)
        item = (struct pebs_item){packet->bip.value, vec_last(&decoder->items)->block_type,
                                  .id = packet->bip.id};
    if (!vec_push(&decoder->items, item))
        decoder->failure = error_no_memory();
}

/* Returns the lowest bit of the next packet's payload, as perf holds that. A TNT's is always 0. */
static bool is_next_payload_odd(struct reader ahead)
{
    const uint32_t numbers = PACKET_BIT(CYC) | PACKET_BIT(MTC) | PACKET_BIT(TSC) | PACKET_BIT(CBR);
    struct packet packet;
    if (reader_read(&ahead, &packet) != READ_PACKET)
        return false;
    if (packet_is_in(&packet, PACKETS_TIP))
        return packet.ip.form != IP_SUPPRESSED && packet.ip.payload & 1;
    return packet_is_in(&packet, numbers) && packet.value & 1;
}

static void take_transaction(struct decoder *decoder, const struct packet *packet)
{
    struct pending_events *pending = &decoder->state.pending;
    if (!decoder->state.is_tracing || !await_fup(decoder, STEP_TRANSACTION)) {
        packets_take_mode(decoder, packet);
        /* As in perf, a MODE.TSX that lacks its FUP gets its flag from the packet after it. */
        if (decoder->state.is_tracing)
            decoder->state.in_transaction = is_next_payload_odd(decoder->state.reader);
        return;
    }
    pending->enters_transaction = packet->tsx.in_transaction;
    pending->aborts_transaction = packet->tsx.aborted;
    pending->fup_is_for_events = !packet->tsx.aborted;
}

static void take_power_entry(struct decoder *decoder, const struct packet *packet)
{
    struct decoder_state *state = &decoder->state;
    if (state->pending.kinds & STEP_MWAIT) {
        state->pending.kinds |= STEP_PWRE;
        state->last_pwre = packet->value;
        return;
    }
    /* As in perf, a PWRE without an MWAIT shows the payload of the last that had one. */
    decoder->step.pwre = state->last_pwre;
    emit_step(decoder, STEP_PWRE, state->ip, 0);
}

static void take_control_flow_event(struct decoder *decoder, const struct packet *packet)
{
    struct pending_events *pending = &decoder->state.pending;
    pending->event_type = packet->cfe.type;
    pending->event_vector = packet->cfe.vector;
    if (packet->has_fup) {
        pending->event_has_fup |= await_fup(decoder, STEP_EVENT);
        return;
    }
    pending->kinds |= STEP_EVENT;
    if (!decoder->state.is_tracing && events_bind(decoder))
        events_emit(decoder);
}

static void take_event_datum(struct decoder *decoder, const struct packet *packet)
{
    struct pending_events *pending = &decoder->state.pending;
    if (pending->datum_count == MAX_EVENT_DATA) {
        emit_error(decoder, TRACE_ERROR_INTERNAL);
        return;
    }
    pending->data[pending->datum_count++] =
        (struct event_datum){packet->evd.payload, packet->evd.type};
}

static void take_bindable(struct decoder *decoder, const struct packet *packet, uint32_t kind)
{
    if (packet->has_fup)
        await_fup(decoder, kind);
    else
        emit_step(decoder, kind, decoder->state.ip, 0);
}

void events_take(struct decoder *decoder, const struct packet *packet)
{
    struct decoder_state *state = &decoder->state;
    decoder->is_settled = false;
    switch (packet->type) {
    case PACKET_MODE_EXEC:
        packets_take_mode(decoder, packet);
        await_fup(decoder, STEP_IFLAG);
        break;
    case PACKET_MODE_TSX:
        take_transaction(decoder, packet);
        break;
    case PACKET_PTWRITE:
        *(packet->has_fup ? &state->pending.ptwrite : &decoder->step.ptwrite) =
            packet->ptwrite.payload;
        take_bindable(decoder, packet, STEP_PTWRITE);
        break;
    case PACKET_MWAIT:
        state->pending.kinds |= STEP_MWAIT;
        state->pending.mwait = packet->value;
        break;
    case PACKET_PWRE:
        take_power_entry(decoder, packet);
        break;
    case PACKET_EXSTOP:
        take_bindable(decoder, packet, STEP_EXSTOP);
        break;
    case PACKET_PWRX:
        decoder->step.pwrx = packet->value;
        emit_step(decoder, STEP_PWRX, state->ip, 0);
        break;
    case PACKET_BBP:
    case PACKET_BIP:
        take_block_packet(decoder, packet);
        break;
    case PACKET_BEP:
        take_bindable(decoder, packet, STEP_PEBS);
        break;
    case PACKET_CFE:
        take_control_flow_event(decoder, packet);
        break;
    case PACKET_EVD:
        take_event_datum(decoder, packet);
        break;
    case PACKET_TRIG:
        state->pending.fup_is_for_trig = packet->has_fup && sees_fup(decoder);
        break;
    default:
        break;
    }
}

/* Makes the interrupt flag current, and adds that event to the step. */
void events_show_interrupt_flag(struct decoder *decoder)
{
    struct decoder_state *state = &decoder->state;
    bool before = state->mode.interrupts_enabled;
    bool after = state->next_mode.interrupts_enabled;
    state->mode.interrupts_enabled = state->shown_interrupts_enabled = after;
    decoder->step.kinds |= STEP_IFLAG;
    if (decoder->setup->recording->pt.has_event_trace)
        decoder->step.flags |=
            (before ? 0U : FLOW_INTERRUPTS_OFF) | (before != after ? FLOW_INTERRUPTS_TOGGLED : 0U);
}

static void bind_control_flow_event(struct decoder *decoder)
{
    struct pending_events *pending = &decoder->state.pending;
    struct step *step = &decoder->step;
    if (!pending->event_has_fup && decoder->state.is_tracing)
        step->kinds |= STEP_BRANCH;
    step->has_exact_ip |= pending->event_has_fup || decoder->state.is_tracing;
    step->event_type = pending->event_type;
    step->event_vector = pending->event_vector;
    step->datum_count = pending->datum_count;
    memcpy(decoder->step_data, pending->data, pending->datum_count * sizeof(pending->data[0]));
    memset(pending->data, 0, pending->datum_count * sizeof(pending->data[0]));
    pending->datum_count = 0;
}

static void bind_transaction(struct decoder *decoder)
{
    const struct pending_events *pending = &decoder->state.pending;
    decoder->state.in_transaction = pending->enters_transaction;
    decoder->step_ran_in_transaction = pending->enters_transaction;
    if (pending->aborts_transaction) {
        decoder->step.kinds |= STEP_BRANCH;
        decoder->step.flags |= FLOW_ABORT;
    }
}

/* After an overflow, a FUP that no event claims is where the trace resumes. */
static void resume_after_overflow(struct decoder *decoder)
{
    struct decoder_state *state = &decoder->state;
    state->after_overflow = false;
    if (state->is_tracing || decoder->step.kinds & ~(uint32_t)STEP_IFLAG)
        return;
    state->is_tracing = true;
    decoder->step.kinds |= STEP_BRANCH;
    decoder->step.flags |= FLOW_TRACE_BEGIN;
}

/* Moves the events that waited for this address into the step. Returns false if it stays empty. */
bool events_bind(struct decoder *decoder)
{
    struct decoder_state *state = &decoder->state;
    struct pending_events *pending = &state->pending;
    struct step *step = &decoder->step;
    state->last_kind = INSN_OTHER;
    state->last_size = 0;
    state->last_code = NULL;

    uint32_t kinds = pending->kinds;
    step->kinds |= kinds;
    step->has_exact_ip = kinds & (STEP_PTWRITE | STEP_EXSTOP);
    step->ptwrite = pending->ptwrite;
    step->mwait = pending->mwait;
    step->pwre = state->last_pwre;
    if (kinds & STEP_EVENT)
        bind_control_flow_event(decoder);
    if (kinds & STEP_IFLAG) {
        packets_apply_mode(decoder);
        events_show_interrupt_flag(decoder);
    }
    if (kinds & STEP_TRANSACTION)
        bind_transaction(decoder);

    uint8_t datum_count = pending->datum_count;
    memset(pending, 0, offsetof(struct pending_events, data));
    pending->datum_count = datum_count;

    if (state->after_overflow)
        resume_after_overflow(decoder);
    return step->kinds != 0;
}

/* Emits the step that events_bind() has described. */
void events_emit(struct decoder *decoder)
{
    if (decoder->step.flags & FLOW_TRACE_BEGIN)
        emit_step(decoder, 0, 0, decoder->state.ip);
    else
        emit_step(decoder, 0, decoder->state.ip, 0);
}

void events_drop(struct decoder *decoder)
{
    struct decoder_state *state = &decoder->state;
    struct pending_events *pending = &state->pending;
    memset(pending->data, 0, pending->datum_count * sizeof(pending->data[0]));
    memset(pending, 0, offsetof(struct pending_events, data));
    state->mode.interrupts_enabled = state->next_mode.interrupts_enabled;
}

/* Emits perf's emulated PTWRITE, whose payload is the next 64 TNT bits. */
void events_emulated_ptwrite(struct decoder *decoder)
{
    struct decoder_state *state = &decoder->state;
    unsigned count = 63 - (unsigned)__builtin_ctzll(state->tnt);
    uint64_t payload = state->tnt >> (64 - count);

    struct reader ahead = state->reader;
    for (struct packet packet; count < EMULATED_PTWRITE_BITS;) {
        if (reader_read(&ahead, &packet) != READ_PACKET ||
            packet_is_in(&packet, PACKETS_TIP | PACKET_BIT(OVF) | PACKET_BIT(TRACESTOP))) {
            emit_error(decoder, TRACE_ERROR_EMULATED_PTWRITE);
            return;
        }
        if (packet.type == PACKET_TNT) {
            unsigned used = MIN(packet.tnt.count, EMULATED_PTWRITE_BITS - count);
            payload = payload << used | packet.tnt.bits >> (packet.tnt.count - used);
            count += used;
        }
    }
    decoder->step.ptwrite = payload;
    emit_step(decoder, STEP_PTWRITE, state->ip, 0);
}
