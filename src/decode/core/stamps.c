/*
 * Writes the batch's stamps, for an analysis that shares time among instructions.
 *
 * Each new time makes a stamp. So does every place across which time must not be shared: where the
 * trace begins, ends or fails, and each PSB, since a batch may end there.
 */
#include "decode/core/state.h"
#include "perfdata/software.h"

static bool writes_stamps(const struct decoder *decoder)
{
    return decoder->setup->options.wants_stamps && decoder->batch && !decoder->is_warming_up;
}

/* Returns a stamp that has the decoder's present state. */
struct stamp stamps_make(const struct decoder *decoder, uint32_t instructions, uint64_t time)
{
    const struct decoder_state *state = &decoder->state;
    bool has_flow = state->is_tracing && !state->is_muted &&
                    !phase_is_in(state, PHASE_BIT(FIND_PSB) | PHASE_BIT(FIND_IP));
    return (struct stamp){time, instructions, (uint8_t)state->noticed_ratio, has_flow, false};
}

static void push(struct decoder *decoder, uint32_t instructions, uint64_t time)
{
    struct stamp stamp = stamps_make(decoder, instructions, time);
    if (!vec_push(&decoder->batch->stamps, stamp) && !decoder->failure)
        decoder->failure = error_no_memory();
}

/* Opens the batch with the time at which the one before it ended. */
void stamps_begin(struct decoder *decoder)
{
    if (writes_stamps(decoder))
        push(decoder, 0, decoder->state.merge_time);
    decoder->batch->starts_far_from_stamp = decoder->is_far_from_stamp;
}

/* Takes the payload of an MNT packet of the software source. */
void stamps_take_delay(struct decoder *decoder, uint64_t payload)
{
    struct delay_report *delays = &decoder->state.delays;
    uint64_t value = software_mark_value(payload);
    enum software_mark_type type = software_mark_type(payload);
    if (type == SOFTWARE_MARK_PAUSE) {
        delays->pause += MIN(value, UINT64_MAX - delays->pause);
    } else if (type == SOFTWARE_MARK_PAGE_FAULT || type == SOFTWARE_MARK_SLOW_INSTRUCTION) {
        delays->slow_since = delays->slow_since ?: decoder->state.timing.clock.time;
        delays->slow_address = value;
        delays->faults += type == SOFTWARE_MARK_PAGE_FAULT && delays->faults < UINT32_MAX;
    }
}

/* Whether something has been reported that belongs to the next stamp. */
bool stamps_have_delays(const struct decoder *decoder)
{
    const struct delay_report *delays = &decoder->state.delays;
    return delays->pause || delays->slow_since || delays->faults;
}

/* Says that the instructions so far had run by `time`. Muted ones have no share in it. */
void stamps_add(struct decoder *decoder, uint64_t time, bool was_muted)
{
    struct batch *batch = decoder->batch;
    struct delay_report delays = decoder->state.delays;
    bool has_delays = stamps_have_delays(decoder);
    if (unlikely(has_delays))
        memset(&decoder->state.delays, 0, sizeof(delays));
    if (!writes_stamps(decoder) || !batch->stamps.count || (was_muted && decoder->state.is_muted))
        return;

    struct stamp last = *vec_last(&batch->stamps);
    time = MAX(time, last.time);
    if (unlikely(was_muted)) {
        push(decoder, last.instructions, time);
    } else if (unlikely(has_delays)) {
        delays.stamp = (uint32_t)batch->stamps.count;
        if (!vec_push(&batch->delays, delays) && !decoder->failure)
            decoder->failure = error_no_memory();
    }
    push(decoder, decoder->batch_instructions, time);
    decoder->is_far_from_stamp = false;
}

/* Ends the sharing of time where the flow is lost. */
void stamps_lose_flow(struct decoder *decoder)
{
    stamps_add(decoder, decoder->state.merge_time, decoder->state.is_muted);
    if (writes_stamps(decoder) && decoder->batch->stamps.count)
        vec_last(&decoder->batch->stamps)->has_flow = false;
}

/* Takes a step that has been dated. */
void stamps_follow_step(struct decoder *decoder)
{
    const struct step *step = &decoder->step;
    if (step->kinds & STEP_PSB || step->flags & (FLOW_TRACE_BEGIN | FLOW_TRACE_END))
        stamps_add(decoder, decoder->state.merge_time, decoder->state.is_muted);
    if (writes_stamps(decoder) && decoder->batch->stamps.count)
        vec_last(&decoder->batch->stamps)->ratio = (uint8_t)decoder->state.noticed_ratio;
}

static uint32_t since_stamp(const struct decoder *decoder)
{
    const struct batch *batch = decoder->batch;
    return batch->stamps.count
               ? decoder->batch_instructions - vec_last(&batch->stamps)->instructions
               : 0;
}

/* Whether the batch can end here without splitting instructions that share their time. */
bool stamps_allow_end(const struct decoder *decoder)
{
    return since_stamp(decoder) == 0 || since_stamp(decoder) > MAX_SHARING_INSTRUCTIONS ||
           decoder->is_far_from_stamp || decoder->state.is_muted;
}

/* Closes the batch with a stamp, so that every instruction lies between two. */
void stamps_end(struct decoder *decoder)
{
    if (since_stamp(decoder) == 0)
        return;
    decoder->is_far_from_stamp |=
        since_stamp(decoder) > MAX_SHARING_INSTRUCTIONS && !decoder->state.is_muted;
    push(decoder, decoder->batch_instructions, vec_last(&decoder->batch->stamps)->time);
}
