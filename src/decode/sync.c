/* Losing the trace and finding it again: at a gap between buffers, a hole, or an error. */
#include "decode/state.h"
#include "perfdata/zeros.h"

void sync_drop_goal(struct decoder *decoder)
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
        state->horizon = timeless_merge_time(setup, epoch,
                                             (size_t)(decoder->stream - setup->recording->streams));
    }
    output_refresh_context(decoder);
}

void sync_start_segment(struct decoder *decoder, uint64_t offset)
{
    const struct recording *recording = decoder->setup->recording;
    decoder->state.segment =
        (offset + 1) * recording->stream_count + (size_t)(decoder->stream - recording->streams);
}

void sync_restart_at(struct decoder *decoder, uint64_t offset)
{
    struct decoder_state *state = &decoder->state;
    const struct stream_buffer *left = state->reader.buffer;
    reader_seek(&state->reader, decoder->stream, offset);
    for (const struct stream_buffer *passed = left + 1; passed <= state->reader.buffer; passed++) {
        if (!passed->consecutive)
            sync_start_segment(decoder, passed->offset);
    }

    /* perf ignores every TSC after a reference of 0, which would leave a timed trace undecoded. */
    uint64_t reference = state->reader.buffer->reference;
    clock_restart(&state->clock, reference ? reference : decoder->setup->is_timed);

    state->phase = PHASE_FIND_PSB;
    state->after_overflow = false;
    packets_stop_tracing(decoder);
    jump_to(decoder, 0);
    sync_drop_goal(decoder);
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
    reader_enter(reader, next, 0);
    enter_buffer(decoder);
    return true;
}

/* It is a gap like any other, as it would be if it had been found when the file was opened. */
void sync_pass_hole(struct decoder *decoder)
{
    const struct stream_buffer *buffer = decoder->state.reader.buffer;
    const uint8_t *hole = decoder->state.reader.end;
    size_t start = (size_t)(hole - buffer->data);
    size_t size = count_leading_zeros(hole, buffer->size - start);
    if (!hole_log_add(decoder->setup->recording->holes, hole, size) && !decoder->failure)
        decoder->failure = error_no_memory();
    sync_start_segment(decoder, buffer->offset + start + size);
    sync_restart_at(decoder, buffer->offset + start + size);
}

void sync_lose(struct decoder *decoder, enum trace_error error)
{
    struct decoder_state *state = &decoder->state;
    emit_error(decoder, error);
    sync_drop_goal(decoder);
    events_drop(decoder);
    state->after_overflow = false;
    state->phase = decoder->setup->has_branches ? PHASE_FIND_IP : PHASE_DECODE;
    decoder->block = NULL;
    if (error == TRACE_ERROR_NO_INSTRUCTION) {
        state->ip = state->last_ip = 0;
        state->has_last_ip = false;
    }
}

void sync_resume(struct decoder *decoder, uint32_t kinds)
{
    decoder->state.phase = PHASE_DECODE;
    emit_step(decoder, kinds, 0, decoder->state.ip);
    quick_sample_ip(decoder);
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
    sync_resume(decoder, STEP_BRANCH);
}

void sync_find_ip(struct decoder *decoder)
{
    struct packet packet;
    if (!packets_next(decoder, &packet) || psb_take_status(decoder, &packet, false))
        return;

    switch (packet.type) {
    case PACKET_TIP:
    case PACKET_TIP_PGE:
    case PACKET_TIP_PGD:
    case PACKET_FUP:
        resume_at_packet(decoder, &packet);
        break;
    case PACKET_PSB:
        psb_resume(decoder);
        break;
    case PACKET_OVF:
    case PACKET_TRACESTOP:
        packets_take(decoder, &packet);
        break;
    default:
        break;
    }
}
