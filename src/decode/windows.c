/* Decoding only some ranges of time. Outside them the decoder is muted, and skips what it can. */
#include "decode/state.h"

void windows_follow_time(struct decoder *decoder)
{
    const struct decode_setup *setup = decoder->setup;
    struct decoder_state *state = &decoder->state;
    while (state->window < setup->window_count && state->time > setup->windows[state->window].end) {
        state->window++;
        state->is_muted = true;
        state->has_sought_window = false;
    }
    if (state->window == setup->window_count)
        return;

    /* Once open, a window stays open, even if an estimate takes the time back. */
    if (state->is_muted && state->time >= setup->windows[state->window].start)
        state->is_muted = false;

    if (state->is_muted && state->has_started && schedule_look_away(&state->schedule))
        output_refresh_context(decoder);
}

/* Whether the next step's time, even if estimated, could be in the next window. */
bool windows_may_open(const struct decoder *decoder)
{
    const struct decode_setup *setup = decoder->setup;
    const struct decoder_state *state = &decoder->state;
    return state->window < setup->window_count &&
           clock_estimate(&state->clock, &setup->rates, state->clock.time,
                          state->since_step_time) >= setup->windows[state->window].start;
}

/* The time in the PSB+ at `offset`, or NEVER. */
static uint64_t psb_time(const struct decoder *decoder, uint64_t offset)
{
    struct reader reader = {.errata = decoder->setup->errata};
    reader_seek(&reader, decoder->stream, offset);
    for (struct packet packet;
         reader_read(&reader, &packet) == READ_PACKET && packet.type != PACKET_PSBEND;) {
        if (packet.type == PACKET_TSC)
            return tsc_near(packet.value, reader.buffer->reference);
    }
    return NEVER;
}

/* Skips to the last PSB before the next window, or to the end if there is none. */
void windows_seek(struct decoder *decoder)
{
    struct decoder_state *state = &decoder->state;
    state->has_sought_window = true;
    if (state->window == decoder->setup->window_count) {
        state->phase = PHASE_FINISHED;
        return;
    }

    uint64_t start = decoder->setup->windows[state->window].start;
    uint64_t best = NO_OFFSET;
    for (uint64_t low = reader_offset(&state->reader), high = decoder->stream->size; low < high;) {
        uint64_t middle = low + (high - low) / 2;
        uint64_t psb = stream_find_psb(decoder->stream, middle);
        if (psb < high && psb_time(decoder, psb) < start) {
            best = psb;
            low = psb + PACKET_PSB_SIZE;
        } else {
            high = middle;
        }
    }
    if (best == NO_OFFSET)
        return;
    sync_restart_at(decoder, best);
    /* perf's nameless segment: it knows no segment for a buffer that it skips into midway. */
    if (state->reader.buffer != decoder->stream->buffers && state->reader.buffer->consecutive) {
        state->segment = NULL;
        output_refresh_context(decoder);
    }
}
