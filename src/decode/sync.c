/* Getting in step with a trace: at its start, at each PSB, and after an overflow or an error. */
#include "decode/errata.h"
#include "decode/state.h"

/* How far after PSBEND perf looks for the TIP.PGE of erratum BDM70. */
enum {
    BDM70_LOOK_AHEAD = 6
};

enum {
    APL12_LOOK_AHEAD = 32
};

static void drop_goal(struct decoder *decoder)
{
    struct decoder_state *state = &decoder->state;
    state->goal = GOAL_NONE;
    state->tnt = NO_TNT;
    state->target = 0;
    state->has_target = false;
    state->direct_branches = 0;
    state->loop = (struct loop_guard){0};
    decoder->is_settled = false;
}

static void drop_returns(struct decoder *decoder)
{
    decoder->returns.count = decoder->stale_returns = 0;
}

static void enter_buffer(struct decoder *decoder)
{
    const struct decode_setup *setup = decoder->setup;
    struct decoder_state *state = &decoder->state;
    if (!setup->is_timed) {
        const struct stream_buffer *buffer = state->reader.buffer;
        bool in_sample = setup->recording->aux_samples && !setup->recording->pt.snapshot;
        uint32_t epoch = in_sample ? buffer->sample_epoch : decoder->stream->exit_epoch;
        schedule_jump(&state->schedule, setup, decoder->stream, epoch);
        if (in_sample)
            state->schedule.tid = buffer->sample_tid;
        state->horizon =
            timeless_horizon(setup, epoch, (size_t)(decoder->stream - setup->recording->streams));
    }
    emit_refresh_context(decoder);
}

void sync_restart_at(struct decoder *decoder, uint64_t offset)
{
    struct decoder_state *state = &decoder->state;
    const struct stream_buffer *left = state->reader.buffer;
    reader_seek(&state->reader, decoder->stream, offset);
    for (const struct stream_buffer *passed = left + 1; passed <= state->reader.buffer; passed++) {
        if (!passed->consecutive)
            state->segment = passed;
    }

    /* perf ignores every TSC after a reference of 0, which would leave a timed trace undecoded. */
    uint64_t reference = state->reader.buffer->reference;
    clock_restart(&state->clock, reference ? reference : decoder->setup->is_timed);

    state->phase = PHASE_FIND_PSB;
    state->after_overflow = false;
    packets_stop_tracing(decoder);
    jump_to(decoder, 0);
    drop_goal(decoder);
    events_drop(decoder);
    decoder->step = (struct step){0};
    enter_buffer(decoder);
}

/* Returns true if the trace goes on there without a gap. */
bool sync_next_buffer(struct decoder *decoder)
{
    struct reader *reader = &decoder->state.reader;
    const struct stream_buffer *next = reader->buffer + 1;
    if (next == decoder->stream->buffers + decoder->stream->buffer_count) {
        decoder->state.phase = PHASE_FINISHED;
        return false;
    }
    if (!next->consecutive) {
        sync_restart_at(decoder, next->offset);
        return false;
    }
    reader->buffer = next;
    reader->next = next->data;
    reader->end = next->data + next->size;
    enter_buffer(decoder);
    return true;
}

void sync_lose(struct decoder *decoder, enum trace_error error)
{
    struct decoder_state *state = &decoder->state;
    emit_error(decoder, error);
    drop_goal(decoder);
    events_drop(decoder);
    state->after_overflow = false;
    state->phase = decoder->setup->has_branches ? PHASE_FIND_IP : PHASE_DECODE;
    decoder->block = NULL;
    if (error == TRACE_ERROR_NO_INSTRUCTION) {
        state->ip = state->last_ip = 0;
        state->has_last_ip = false;
    }
}

void sync_overflow(struct decoder *decoder)
{
    struct decoder_state *state = &decoder->state;
    state->in_transaction = false;
    state->since_clock = 0;
    emit_error(decoder, TRACE_ERROR_OVERFLOW);
    state->phase = PHASE_DECODE;
    state->is_tracing = false;
    state->after_overflow = true;
    jump_to(decoder, 0);
    drop_goal(decoder);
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
bool sync_mend_overflow(struct decoder *decoder, const struct packet *packet)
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

/* Inside PSB+, and while the address is unknown, a mode packet is a statement of the present. */
static bool take_status(struct decoder *decoder, const struct packet *packet, bool in_psb)
{
    struct decoder_state *state = &decoder->state;
    if (packet_is_timing(packet)) {
        packets_take_timing(decoder, packet, in_psb);
        return true;
    }
    if (!packets_take_mode(decoder, packet))
        return false;
    if (packet->type == PACKET_MODE_EXEC)
        state->mode.interrupts_enabled = state->shown_interrupts_enabled =
            packet->exec.interrupts_enabled;
    packets_apply_mode(decoder);
    decoder->step.from_guest = state->mode.guest;
    return true;
}

enum psb_result {
    PSB_WHOLE,
    PSB_WITH_STRAY_PACKET,
    PSB_ABANDONED
};

/* Reads up to PSBEND. `ip` becomes the FUP's address, or 0. A stray packet is left unread. */
static enum psb_result read_psb(struct decoder *decoder, uint64_t *ip)
{
    struct decoder_state *state = &decoder->state;
    state->last_ip = *ip = 0;
    state->has_last_ip = true;
    drop_returns(decoder);
    drop_goal(decoder);
    decoder->items.count = 0;

    for (struct packet packet;;) {
        struct reader before = state->reader;
        if (!packets_next(decoder, &packet))
            return PSB_ABANDONED;
        if (packet.type == PACKET_PSBEND)
            return PSB_WHOLE;
        if (packet.type == PACKET_OVF) {
            sync_overflow(decoder);
            return PSB_ABANDONED;
        }
        if (packet.type == PACKET_FUP) {
            state->is_tracing = true;
            if (packets_take_ip(decoder, &packet))
                *ip = state->last_ip;
        } else if (!take_status(decoder, &packet, true)) {
            state->reader = before;
            clock_lose_crystal(&state->clock);
            return PSB_WITH_STRAY_PACKET;
        }
    }
}

static void note_psb(struct decoder *decoder)
{
    struct decoder_state *state = &decoder->state;
    state->psb_offset = state->shown_psb_offset = reader_offset(&state->reader) - PACKET_PSB_SIZE;
}

/* Clears the counts that nothing will read, so that a guess need not match them. */
static void reach_seam(struct decoder *decoder)
{
    const struct decode_setup *setup = decoder->setup;
    struct decoder_state *state = &decoder->state;
    if (!setup->expects_cyc && !state->clock.has_cyc)
        state->clock.cycle_origin = 0;
    if (!setup->is_timed && setup->period.unit != PERIOD_TICKS)
        state->since_clock = state->since_step_time = 0;
    if (setup->period.unit != PERIOD_INSTRUCTIONS)
        state->period.instructions = 0;
    if (setup->period.unit == PERIOD_NONE)
        state->unsampled = 0;
    if (!setup->options.count_cycles)
        state->instructions = 0;
    decoder->block = NULL;
    decoder->at_seam = true;
}

void sync_find_psb(struct decoder *decoder)
{
    struct decoder_state *state = &decoder->state;
    struct reader *reader = &state->reader;
    const uint8_t *psb = packet_find_psb(reader->next, (size_t)(reader->end - reader->next));
    if (!psb) {
        sync_next_buffer(decoder);
        return;
    }
    reader->next = psb + PACKET_PSB_SIZE;
    reader->item_size = 0;
    reader->last_was_cyc = false;
    /* perf's stale offset: the first PSB after a gap shows that of an earlier one. */
    state->psb_offset = reader_offset(reader) - PACKET_PSB_SIZE;
    state->phase = PHASE_DECODE;

    uint64_t ip;
    enum psb_result result = read_psb(decoder, &ip);
    if (ip && !state->after_overflow && state->phase == PHASE_DECODE)
        jump_to(decoder, ip);
    if (result != PSB_WHOLE)
        return;
    emit_step(decoder, STEP_PSB, ip, 0);
    if (ip)
        quick_sample_ip(decoder);
    reach_seam(decoder);
}

static void resume_at_ip(struct decoder *decoder, uint32_t kinds)
{
    decoder->state.phase = PHASE_DECODE;
    emit_step(decoder, kinds, 0, decoder->state.ip);
    quick_sample_ip(decoder);
}

static void resume_at_psb(struct decoder *decoder)
{
    note_psb(decoder);
    uint64_t ip;
    if (read_psb(decoder, &ip) != PSB_WHOLE)
        return;
    if (ip)
        jump_to(decoder, ip);
    if (decoder->state.ip)
        resume_at_ip(decoder, STEP_PSB);
    else
        emit_step(decoder, STEP_PSB, 0, 0);
    reach_seam(decoder);
}

static void resume_at_packet(struct decoder *decoder, const struct packet *packet)
{
    struct decoder_state *state = &decoder->state;
    if (packet->type == PACKET_TIP_PGD)
        packets_stop_tracing(decoder);
    else if (packet->type != PACKET_FUP)
        state->is_tracing = true;
    if (packet->type == PACKET_TIP_PGE && decoder->setup->options.count_cycles)
        cycles_resume(&state->cycles, &state->clock);

    bool is_whole = packet->ip.form == IP_SIGN_EXTEND_48 || packet->ip.form == IP_FULL;
    if ((is_whole || state->has_last_ip) && packets_take_ip(decoder, packet))
        jump_to(decoder, state->last_ip);
    if (!state->ip)
        return;

    if (packet->type == PACKET_TIP_PGD)
        decoder->step.flags |= FLOW_TRACE_END;
    resume_at_ip(decoder, STEP_BRANCH);
}

void sync_find_ip(struct decoder *decoder)
{
    struct packet packet;
    if (!packets_next(decoder, &packet) || take_status(decoder, &packet, false))
        return;

    switch (packet.type) {
    case PACKET_TIP:
    case PACKET_TIP_PGE:
    case PACKET_TIP_PGD:
    case PACKET_FUP:
        resume_at_packet(decoder, &packet);
        break;
    case PACKET_PSB:
        resume_at_psb(decoder);
        break;
    case PACKET_OVF:
    case PACKET_TRACESTOP:
        packets_take(decoder, &packet);
        break;
    default:
        break;
    }
}

/* Under erratum BDM70 the FUP in PSB+ is premature, which the TIP.PGE after it shows. */
static bool is_enabled_ahead(struct reader ahead)
{
    struct packet packet;
    for (int i = 0; i < BDM70_LOOK_AHEAD && reader_read(&ahead, &packet) == READ_PACKET; i++) {
        switch (packet.type) {
        case PACKET_TIP_PGE:
            return true;
        case PACKET_TNT:
        case PACKET_TIP:
        case PACKET_TIP_PGD:
        case PACKET_FUP:
        case PACKET_OVF:
        case PACKET_PSB:
        case PACKET_TRACESTOP:
            return false;
        default:
            break;
        }
    }
    return false;
}

/* Looks into PSB+ for the address at which the PSB was written. */
static bool find_psb_ip(struct reader ahead, uint64_t *ip)
{
    bool found = false;
    for (struct packet packet; reader_read(&ahead, &packet) == READ_PACKET;) {
        if (packet.type == PACKET_PSBEND)
            return found && !is_enabled_ahead(ahead);
        if (packet.type == PACKET_FUP && !found && packet.ip.form != IP_SUPPRESSED) {
            *ip = packet_ip_expand(packet.ip, 0);
            found = true;
        } else if (!packet_is_timing(&packet) && packet.type != PACKET_MODE_EXEC &&
                   packet.type != PACKET_MODE_TSX && packet.type != PACKET_PIP &&
                   packet.type != PACKET_VMCS) {
            break;
        }
    }
    return found;
}

/* The code before a PSB runs on, under the old time and return stack, up to its address. */
void sync_start_psb(struct decoder *decoder)
{
    struct decoder_state *state = &decoder->state;
    note_psb(decoder);
    uint64_t ip;
    if (decoder->setup->has_branches && decoder->setup->options.depth == DECODE_ALL &&
        find_psb_ip(state->reader, &ip) && ip != state->ip) {
        if (state->is_tracing) {
            state->goal = GOAL_PSB;
            state->target = ip;
            return;
        }
        /* Tracing has begun without a word, as under erratum SKD010. */
        state->after_overflow = false;
        resume_at_psb(decoder);
        return;
    }
    sync_finish_psb(decoder);
}

void sync_finish_psb(struct decoder *decoder)
{
    uint64_t ip;
    if (read_psb(decoder, &ip) != PSB_WHOLE)
        return;
    uint32_t kinds = STEP_PSB;
    if (ip && decoder->setup->options.depth != DECODE_ALL) {
        jump_to(decoder, ip);
        kinds |= STEP_INSTRUCTION;
    }
    emit_step(decoder, kinds, ip, 0);
    reach_seam(decoder);
}
