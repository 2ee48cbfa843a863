/* Turns the counts of cycles that cyc_loop.c has written into times. */
#include "decode/fast/fast.h"

/* Moves a copy of the clock on to a count of cycles, and returns its time. */
static ALWAYS_INLINE uint64_t time_at(struct clock *clock, const struct clock_rates *rates,
                                      uint64_t cycles)
{
    if (cycles != clock->cycles)
        clock_take_cyc(clock, rates, cycles - clock->cycles);
    return clock->time;
}

/* Only the stamps that have a new time are kept. */
void fast_date_stamps(struct decoder *decoder, const struct stamp *end)
{
    struct batch *batch = decoder->batch;
    struct clock clock = decoder->state.timing.clock;
    const struct clock_rates rates = decoder->setup->rates;
    struct stamp like = stamps_make(decoder, 0, decoder->state.merge_time);
    like.lacks_mark = true;
    struct stamp *out = batch->stamps.items + batch->stamps.count;
    if (out == end)
        return;
    for (const struct stamp *waiting = out; waiting < end; waiting++) {
        bool is_new = time_at(&clock, &rates, waiting->time) > like.time;
        like.time = MAX(like.time, clock.time);
        like.instructions = waiting->instructions;
        *out = like;
        out += is_new;
    }
    decoder->is_far_from_stamp &= out == batch->stamps.items + batch->stamps.count;
    batch->stamps.count = (size_t)(out - batch->stamps.items);
    dating_show_by_stamp(decoder, clock.time);
}

void fast_date_marks(struct decoder *decoder, const struct mark *end)
{
    struct batch *batch = decoder->batch;
    struct decoder_state *state = &decoder->state;
    struct clock clock = state->timing.clock;
    const struct clock_rates rates = decoder->setup->rates;
    const struct trace_context *context = decoder->batch_context;
    uint8_t ratio = (uint8_t)state->noticed_ratio;
    uint64_t merge_time = state->merge_time;
    uint64_t applied = state->timing.applied;
    uint64_t shown = state->timing.shown;
    for (struct mark *mark = batch->marks.items + batch->marks.count; mark < end; mark++) {
        uint64_t time = mark->time == AS_BEFORE ? applied : time_at(&clock, &rates, mark->time);
        mark->time = shown = MAX(shown, time);
        mark->merge_time = MAX(merge_time, shown);
        mark->context = context;
        mark->step = NULL;
        mark->awaited_epoch = 0;
        mark->ratio = ratio;
        mark->continues = false;
    }
    batch->marks.count = (size_t)(end - batch->marks.items);
    dating_show_unmarked(decoder, shown);
}
