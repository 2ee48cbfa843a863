/*
 * Gives each step its time, by the rules of time/timing.h. It also applies the kernel's records up
 * to that time, which may change the thread and its code.
 */
#include "decode/core/state.h"

/* Sets the time that shows. If it is the latest so far, it also becomes the merge time. */
static void set_time(struct decoder *decoder, uint64_t time)
{
    const struct decode_setup *setup = decoder->setup;
    struct decoder_state *state = &decoder->state;
    if (!setup->is_timed)
        return;
    decoder->needs_mark |= time != state->timing.shown;
    state->timing.shown = time;
    bool was_muted = state->is_muted;
    if (unlikely(setup->window_count))
        windows_follow_time(decoder);
    if (setup->options.wants_stamps && (time > state->merge_time || was_muted != state->is_muted))
        stamps_add(decoder, time, was_muted);
    /* The merge time stops after the last window, so that the merge ends this stream at once. */
    if (unlikely(setup->window_count) && state->window == setup->window_count && state->has_started)
        return;
    state->has_started |= time != 0;

    if (time > state->merge_time) {
        state->merge_time = time;
        if (time >= setup->record_merge_times[state->schedule.epoch]) {
            schedule_advance(&state->schedule, setup, decoder->stream, time);
            output_refresh_context(decoder);
        }
        if (setup->marks_every_time && !decoder->is_warming_up)
            output_mark(decoder, state->ip, time, NULL);
    }
}

/* Shows a time, unless an earlier estimate has already gone past it. */
void dating_show(struct decoder *decoder, uint64_t time)
{
    set_time(decoder, MAX(decoder->state.timing.shown, time));
}

/* Does the same, but leaves any mark to the caller. No record may be due by that time. */
void dating_show_unmarked(struct decoder *decoder, uint64_t time)
{
    struct decoder_state *state = &decoder->state;
    assert(time < decoder->setup->record_merge_times[state->schedule.epoch] ||
           time <= state->merge_time);
    state->timing.shown = MAX(state->timing.shown, time);
    state->merge_time = MAX(state->merge_time, time);
}

/* Does the same with a stamp in place of the mark, under `times_in_stamps`. */
void dating_show_by_stamp(struct decoder *decoder, uint64_t time)
{
    bool is_latest = time > decoder->state.merge_time;
    decoder->needs_mark |= time > decoder->state.timing.shown;
    dating_show_unmarked(decoder, time);
    if (is_latest && vec_last(&decoder->batch->stamps)->time < time) {
        stamps_add(decoder, time, false);
        vec_last(&decoder->batch->stamps)->lacks_mark = true;
    }
}

/* Dates a sampled instruction that does not branch. */
void dating_instruction(struct decoder *decoder)
{
    if (clock_applies(true, packet_use_of(&decoder->state)))
        timing_apply(&decoder->state.timing);
    dating_show(decoder, decoder->state.timing.applied);
}

/* Dates any step. No packet times the way back from the kernel, so perf estimates that. */
void dating_step(struct decoder *decoder, uint32_t kinds, uint64_t from, uint64_t to,
                 uint32_t flags)
{
    const struct decode_setup *setup = decoder->setup;
    struct decoder_state *state = &decoder->state;
    struct timing *timing = &state->timing;
    if (clock_applies(true, packet_use_of(state)))
        timing_apply(timing);
    /* A PSB applies the time of its TSC, even if an MTC has taken the clock further. */
    if (kinds & STEP_PSB && timing->clock.last_tsc)
        timing->applied = timing->clock.last_tsc;

    bool enters_user = to && !is_kernel_address(to) && (!from || is_kernel_address(from));
    if (state->has_started &&
        (enters_user || schedule_is_unsure_switch(&state->schedule, setup, to, flags)))
        set_time(decoder, timing_estimate(timing, &setup->rates));
    else
        dating_show(decoder, timing->applied);
}

/* Changes the thread, and perhaps the time, if the branch that was just written is a switch. */
void dating_follow_switch(struct decoder *decoder, uint64_t to, uint32_t flags)
{
    struct decoder_state *state = &decoder->state;
    if (state->schedule.state == SWITCH_UNPAIRED || skips_switches(decoder))
        return;
    int32_t tid = state->schedule.tid;
    struct traced_branch branch = {
        .to = to, .flags = flags, .timing = &state->timing, .reader = &state->reader};
    uint64_t time =
        schedule_take_branch(&state->schedule, decoder->setup, decoder->stream, &branch);
    if (time || tid != state->schedule.tid)
        output_refresh_context(decoder);
    if (!time)
        return;
    /* The branch came before its switch record, so what follows must be merged after that. */
    size_t marks = decoder->batch->marks.count;
    uint32_t epoch = state->schedule.epoch;
    set_time(decoder, time);
    if (decoder->batch->marks.count > marks)
        vec_last(&decoder->batch->marks)->awaited_epoch = epoch;
}
