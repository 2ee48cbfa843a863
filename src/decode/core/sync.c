/* Resynchronises the decoder after a gap between buffers, a hole, an overflow or an error. */
#include "decode/core/state.h"
#include "perfdata/zeros.h"

#define APL12_LOOK_AHEAD 32
#define OVF_SIZE 2

/* Forgets the packet that the code was being followed for. */
void sync_forget_flow(struct decoder *decoder)
{
    struct decoder_state *state = &decoder->state;
    state->tnt = NO_TNT;
    state->target = 0;
    state->has_target = false;
    state->direct_branches = 0;
    state->loop = (struct loop_guard){0};
    decoder->is_settled = false;
}

/* Finds the thread for a new buffer. Without time, it is that of the buffer's record. */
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
        state->merge_time = timeless_merge_time(
            setup, epoch, (size_t)(decoder->stream - setup->recording->streams));
    }
    output_refresh_context(decoder);
}

/* Gives the trace from `offset` on a number that no other place in any stream has. */
void sync_start_segment(struct decoder *decoder, uint64_t offset)
{
    const struct recording *recording = decoder->setup->recording;
    decoder->state.segment =
        (offset + 1) * recording->stream_count + (size_t)(decoder->stream - recording->streams);
}

/* Goes on at the first PSB from `offset` on, as if the stream began there. */
void sync_restart_at(struct decoder *decoder, uint64_t offset)
{
    struct decoder_state *state = &decoder->state;
    const struct stream_buffer *left = state->reader.buffer;
    stamps_lose_flow(decoder);
    reader_seek(&state->reader, decoder->stream, offset);
    for (const struct stream_buffer *passed = left + 1; passed <= state->reader.buffer; passed++) {
        bool is_error = passed->follows_damage && decoder->setup->options.reports_all_gaps;
        if (!passed->consecutive && !is_error)
            sync_start_segment(decoder, passed->offset);
    }

    /* As in perf, a reference of 0 makes the clock ignore every TSC, so a timed trace gets 1. */
    uint64_t reference = state->reader.buffer->reference;
    clock_restart(&state->timing.clock, reference ? reference : decoder->setup->is_timed);

    phase_enter(state, PHASE_FIND_PSB);
    state->after_overflow = false;
    packets_stop_tracing(decoder);
    jump_to(decoder, 0);
    sync_forget_flow(decoder);
    events_drop(decoder);
    decoder->step = (struct step){0};
    enter_buffer(decoder);
}

/* Does the same after trace that is missing or left out, and that may have held a switch. */
void sync_skip_to(struct decoder *decoder, uint64_t offset)
{
    if (decoder->setup->pairs_every_switch)
        schedule_lose_flow(&decoder->state.schedule);
    sync_restart_at(decoder, offset);
}

/* Moves to the stream's next buffer. Returns true if the trace goes on there without a gap. */
bool sync_next_buffer(struct decoder *decoder)
{
    struct reader *reader = &decoder->state.reader;
    const struct stream_buffer *next = reader->buffer + 1;
    if (next == decoder->stream->buffers + decoder->stream->buffer_count) {
        phase_enter(&decoder->state, PHASE_FINISHED);
        return false;
    }
    if (!next->consecutive) {
        if (next->follows_damage && decoder->setup->options.reports_all_gaps)
            emit_error(decoder, TRACE_ERROR_DAMAGE);
        sync_skip_to(decoder, next->offset);
        return false;
    }
    bool reports_gaps = decoder->setup->options.reports_all_gaps;
    bool is_lost = reports_gaps && next->follows_loss;
    if (is_lost && decoder->state.phase != PHASE_FIND_PSB) {
        sync_lose(decoder, TRACE_ERROR_PAUSE);
        /* The return stack is useless, since it lacks the calls that were lost. */
        decoder->returns.count = decoder->stale_returns = 0;
    } else if (is_lost || (reports_gaps && next->follows_pause && !decoder->state.is_tracing)) {
        emit_error(decoder, TRACE_ERROR_PAUSE);
    }
    reader_enter(reader, next, 0);
    enter_buffer(decoder);
    return !is_lost;
}

/* Skips a hole of zeros. It is a gap, just as if it had been found when the file was opened. */
void sync_pass_hole(struct decoder *decoder)
{
    const struct stream_buffer *buffer = decoder->state.reader.buffer;
    const uint8_t *hole = decoder->state.reader.end;
    size_t start = (size_t)(hole - buffer->data);
    size_t size = count_leading_zeros(hole, buffer->size - start);
    if (!hole_log_add(decoder->setup->recording->holes, hole, size) && !decoder->failure)
        decoder->failure = error_no_memory();
    /* An analysis keeps its segment, since a shard that starts later never sees the hole. */
    if (decoder->setup->options.reports_all_gaps)
        emit_error(decoder, TRACE_ERROR_HOLE);
    else
        sync_start_segment(decoder, buffer->offset + start + size);
    sync_skip_to(decoder, buffer->offset + start + size);
}

/* Reports an error that leaves the address unknown. */
void sync_lose(struct decoder *decoder, enum trace_error error)
{
    struct decoder_state *state = &decoder->state;
    emit_error(decoder, error);
    sync_forget_flow(decoder);
    events_drop(decoder);
    state->after_overflow = false;
    phase_enter(state, decoder->setup->has_branches ? PHASE_FIND_IP : PHASE_READ);
    decoder->block = NULL;
    if (error == TRACE_ERROR_NO_INSTRUCTION) {
        state->ip = state->last_ip = 0;
        state->has_last_ip = false;
    }
}

/* Goes on at the current address, with a step of these kinds that begins the trace. */
void sync_resume(struct decoder *decoder, uint32_t kinds)
{
    phase_enter(&decoder->state, PHASE_READ);
    emit_step(decoder, kinds, 0, decoder->state.ip);
    addresses_sample_ip(decoder);
}

/* Goes on after an error at the address of an IP packet, if that can be known. */
void sync_resume_at(struct decoder *decoder, const struct packet *packet)
{
    struct decoder_state *state = &decoder->state;
    if (packet->type == PACKET_TIP_PGD)
        packets_stop_tracing(decoder);
    else if (packet->type != PACKET_FUP)
        state->is_tracing = true;
    if (packet->type == PACKET_TIP_PGE && decoder->setup->options.count_cycles)
        timing_resume_cycles(&state->timing);

    bool is_whole = packet->ip.form == IP_SIGN_EXTEND_48 || packet->ip.form == IP_FULL;
    if ((is_whole || state->has_last_ip) && packets_take_ip(decoder, packet))
        jump_to(decoder, state->last_ip);
    if (!state->ip)
        return;

    if (packet->type == PACKET_TIP_PGD)
        decoder->step.flags |= FLOW_TRACE_END;
    sync_resume(decoder, STEP_BRANCH);
}

/* Whether the OVF that was just read is one that a repair has put in the place of a hole. */
static bool stands_for_damage(const struct decoder *decoder)
{
    const struct reader *reader = &decoder->state.reader;
    return decoder->setup->options.reports_all_gaps &&
           decoder->setup->recording->file->inherits_damage &&
           reader->next - reader->buffer->data == OVF_SIZE;
}

void sync_take_overflow(struct decoder *decoder)
{
    struct decoder_state *state = &decoder->state;
    state->in_transaction = false;
    state->timing.since_clock = 0;
    emit_error(decoder, stands_for_damage(decoder) ? TRACE_ERROR_DAMAGE : TRACE_ERROR_OVERFLOW);
    phase_enter(state, PHASE_READ);
    state->is_tracing = false;
    state->after_overflow = true;
    jump_to(decoder, 0);
    sync_forget_flow(decoder);
    events_drop(decoder);
}

/* Takes what the errata let follow an OVF in place of a FUP or TIP.PGE. Returns true if it did. */
bool sync_take_overflow_erratum(struct decoder *decoder, const struct packet *packet)
{
    /* Tracing was off if it is enabled, or a PSB+ has no FUP, before any sign of a branch. */
    const uint32_t off = PACKET_BIT(TIP_PGE) | PACKET_BIT(PSBEND);
    const uint32_t on = PACKET_BIT(TNT) | PACKETS_TIP | PACKET_BIT(FUP) | PACKET_BIT(OVF);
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
            !reader_sees(state->reader, off, on, APL12_LOOK_AHEAD))
            return false;
        packets_take_ip(decoder, packet);
        return true;
    default:
        return false;
    }
}
