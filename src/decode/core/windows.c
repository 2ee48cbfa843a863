/*
 * Implements --time. Each of its ranges is a window. Outside the windows the decoder is muted: it
 * writes only errors, and skips as much of the trace as it can.
 */
#include "decode/core/state.h"

/* Opens and closes the windows that the time of the last step has passed. */
void windows_follow_time(struct decoder *decoder)
{
    const struct decode_setup *setup = decoder->setup;
    struct decoder_state *state = &decoder->state;
    while (state->window < setup->window_count &&
           state->timing.shown > setup->windows[state->window].end) {
        state->window++;
        state->is_muted = true;
        state->has_sought_window = false;
    }
    if (state->window == setup->window_count)
        return;

    /* Once open, a window stays open, even if an estimate takes the time back. */
    if (state->is_muted && state->timing.shown >= setup->windows[state->window].start)
        state->is_muted = false;

    if (skips_switches(decoder) && state->has_started && schedule_skip_step(&state->schedule))
        output_refresh_context(decoder);
}

/* Whether the next step's time, even if estimated, could be in the next window. */
bool windows_may_open(const struct decoder *decoder)
{
    const struct decode_setup *setup = decoder->setup;
    const struct decoder_state *state = &decoder->state;
    return state->window < setup->window_count &&
           clock_estimate(&state->timing.clock, &setup->rates, state->timing.clock.time,
                          state->timing.since_applied) >= setup->windows[state->window].start;
}

/* Skips to the last PSB before the next window, or to the end if there is none. */
void windows_seek(struct decoder *decoder)
{
    struct decoder_state *state = &decoder->state;
    state->has_sought_window = true;
    if (state->window == decoder->setup->window_count) {
        phase_enter(state, PHASE_FINISHED);
        return;
    }

    uint64_t start = decoder->setup->windows[state->window].start;
    uint64_t best = stream_find_psb_before(decoder->stream, decoder->setup->errata,
                                           reader_offset(&state->reader), start);
    if (best == NO_OFFSET)
        return;
    sync_skip_to(decoder, best);
    /* As in perf, a later buffer that is entered midway belongs to no segment. */
    if (state->reader.buffer != decoder->stream->buffers && state->reader.buffer->consecutive) {
        state->segment = 0;
        output_refresh_context(decoder);
    }
}
