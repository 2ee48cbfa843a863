/* The time of each step, and the records and switches that it passes. */
#include "decode/state.h"

uint64_t timing_estimate(const struct decoder *decoder)
{
    const struct decoder_state *state = &decoder->state;
    return clock_estimate(&state->clock, &decoder->setup->rates, state->step_time,
                          state->since_step_time);
}

/* Moves the stream's time, and with it the sideband and the place among other streams. */
static void set_time(struct decoder *decoder, uint64_t time)
{
    const struct decode_setup *setup = decoder->setup;
    struct decoder_state *state = &decoder->state;
    if (!setup->is_timed)
        return;
    decoder->needs_mark |= time != state->time;
    state->time = time;
    if (unlikely(setup->window_count)) {
        windows_follow_time(decoder);
        /* Past the last window, the stream gives up its place among the others at once. */
        if (state->window == setup->window_count && state->has_started)
            return;
    }
    state->has_started |= time != 0;

    if (time > state->horizon) {
        state->horizon = time;
        if (time >= setup->record_merge_times[state->schedule.epoch]) {
            schedule_advance(&state->schedule, setup, decoder->stream, time);
            output_refresh_context(decoder);
        }
        if (setup->marks_every_time && !decoder->is_warming_up)
            output_mark(decoder, state->ip, time, NULL);
    }
}

/* For a step that no estimate dates. */
void timing_show(struct decoder *decoder, uint64_t step_time)
{
    set_time(decoder, MAX(decoder->state.time, step_time));
}

/* For a step that is only an instruction. */
void timing_settle(struct decoder *decoder)
{
    struct decoder_state *state = &decoder->state;
    if (state->goal <= GOAL_MORE_TNT)
        timing_take_clock(state);
    timing_show(decoder, state->step_time);
}

/* No packet times the way back from the kernel, so perf estimates it. */
void timing_settle_step(struct decoder *decoder, uint32_t kinds, uint64_t from, uint64_t to,
                        uint32_t flags)
{
    struct decoder_state *state = &decoder->state;
    if (state->goal <= GOAL_MORE_TNT)
        timing_take_clock(state);
    if (kinds & STEP_PSB && state->clock.last_tsc)
        state->step_time = state->clock.last_tsc;

    bool enters_user = to && !is_kernel_address(to) && (!from || is_kernel_address(from));
    bool is_estimated =
        state->has_started &&
        (enters_user || schedule_is_unsure_switch(&state->schedule, decoder->setup, to, flags));
    set_time(decoder, is_estimated ? timing_estimate(decoder) : MAX(state->time, state->step_time));
}

void timing_follow_switch(struct decoder *decoder, uint64_t to, uint32_t flags)
{
    struct decoder_state *state = &decoder->state;
    if (state->schedule.state == SWITCH_UNPAIRED || state->is_muted)
        return;
    int32_t tid = state->schedule.tid;
    uint64_t time =
        schedule_take_branch(&state->schedule, decoder->setup, decoder->stream, to, flags);
    if (time || tid != state->schedule.tid)
        output_refresh_context(decoder);
    if (!time)
        return;
    size_t marks = decoder->batch->marks.count;
    uint32_t epoch = state->schedule.epoch;
    set_time(decoder, time);
    if (decoder->batch->marks.count > marks)
        vec_last(&decoder->batch->marks)->awaited_epoch = epoch;
}
