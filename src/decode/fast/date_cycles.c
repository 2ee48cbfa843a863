/*
 * Turns the readings of a round into times. Here a reading applies from the end of the next
 * packet's lead, and shows if there is a step before the next reading applies. That is sooner than
 * time/timing.h says only by branches that are not taken, which no output has a time for.
 */
#include "decode/fast/round.h"

/* Consecutive readings of a round. */
struct reading_range {
    const struct round *round;
    uint64_t first_cycles; /* the clock's count when the round began */
    const struct reading *first;
    const struct reading *end;
};

/* Follows the decoder's clock through some readings, without changing it. */
struct reading_clock {
    struct cycle_scale scale;
    uint64_t first_cycles; /* as in the range */
    uint64_t time;
};

static ALWAYS_INLINE struct reading_clock clock_of(const struct decoder *decoder,
                                                   const struct reading_range *range)
{
    const struct clock *clock = &decoder->state.timing.clock;
    return (struct reading_clock){clock_scale(clock, &decoder->setup->rates), range->first_cycles,
                                  clock->time};
}

static ALWAYS_INLINE uint64_t time_at(struct reading_clock *clock, const struct reading *reading)
{
    /* A round keeps its count below 2^63, and a signed number converts faster. */
    int64_t cycles = (int64_t)(clock->first_cycles + reading->cycles);
    if (likely(reading->cycles))
        clock->time = cycle_scale_time(clock->scale, (double)cycles, clock->time);
    return clock->time;
}

static ALWAYS_INLINE int32_t steps_after_lead(const struct reading *reading)
{
    return progress_steps(reading->progress) - (reading->lead.instructions != 0);
}

static ALWAYS_INLINE bool shows(const struct round *round, const struct reading *reading)
{
    return steps_after_lead(reading) !=
           (reading + 1 < round->end ? steps_after_lead(reading + 1) : round->steps);
}

/* Where every instruction is a step, a reading shows at the first branch that uses a packet. */
static ALWAYS_INLINE int64_t budget_at_stamp(const struct reading *reading)
{
    return progress_budget(reading->progress) - reading->lead.to_first_use;
}

/* Only the readings that have a new time get a stamp. */
static void add_stamps(const struct fast_state *fast, const struct reading_range *range)
{
    struct decoder *decoder = fast->decoder;
    struct batch *batch = decoder->batch;
    struct reading_clock clock = clock_of(decoder, range);
    const uint32_t instructions = fast_instructions_at(fast, 0);
    struct stamp like = stamps_make(decoder, 0, 0);
    like.lacks_mark = true;
    uint64_t latest = decoder->state.merge_time;
    struct stamp *out = batch->stamps.items + batch->stamps.count;
    for (const struct reading *reading = range->first, *end = range->end; reading < end;
         reading++) {
        uint64_t time = time_at(&clock, reading);
        *out = like;
        out->time = time;
        out->instructions = instructions - (uint32_t)budget_at_stamp(reading);
        out += time > latest;
        latest = MAX(latest, time);
    }
    decoder->is_far_from_stamp &= out == batch->stamps.items + batch->stamps.count;
    batch->stamps.count = (size_t)(out - batch->stamps.items);
    dating_show_by_stamp(decoder, clock.time);
}

/* Writes a mark that is `like` another, but for its place and its time. */
static ALWAYS_INLINE void put_mark(struct mark *mark, const struct mark *like, uint32_t position,
                                   int64_t budget, uint64_t ip, uint64_t time)
{
    *mark = *like;
    mark->position = like->position + position;
    mark->instructions = like->instructions - (uint32_t)budget;
    mark->ip = ip;
    mark->time = time;
    mark->merge_time = MAX(like->merge_time, time);
}

/* Whether the time that had applied before the round shows at the start of the range. */
static bool shows_earlier_time(const struct reading_range *range)
{
    return range->first == range->round->readings && range->first->lead.instructions;
}

static void add_marks(const struct fast_state *fast, const struct reading_range *range,
                      bool has_flow)
{
    const struct round *round = range->round;
    struct decoder *decoder = fast->decoder;
    struct batch *batch = decoder->batch;
    const struct decoder_state *state = &decoder->state;
    if (!vec_reserve(&batch->marks, (size_t)(range->end - range->first) + 1)) {
        decoder->failure = error_no_memory();
        return;
    }
    struct reading_clock clock = clock_of(decoder, range);
    const struct mark like = {
        .position = has_flow ? 0 : (uint32_t)batch->flow.count,
        .instructions = fast_instructions_at(fast, 0),
        .merge_time = state->merge_time,
        .context = decoder->batch_context,
        .ratio = (uint8_t)state->noticed_ratio,
    };
    uint64_t shown = state->timing.shown;
    struct mark *mark = batch->marks.items + batch->marks.count;
    if (shows_earlier_time(range)) {
        shown = MAX(shown, state->timing.applied);
        put_mark(mark++, &like, round->first_position, progress_budget(range->first->progress),
                 round->first_ip, shown);
    }
    for (const struct reading *reading = range->first, *end = range->end; reading < end;
         reading++) {
        uint64_t time = time_at(&clock, reading);
        bool is_shown = shows(round, reading);
        put_mark(mark, &like, reading->position,
                 progress_budget(reading->progress) - reading->lead.instructions, reading->ip,
                 MAX(shown, time));
        shown = is_shown ? mark->time : shown;
        mark += is_shown;
    }
    batch->marks.count = (size_t)(mark - batch->marks.items);
    dating_show_unmarked(decoder, shown);
}

/* Moves the clock on to a reading, and makes it count instructions from there. */
static ALWAYS_INLINE void advance_clock(const struct fast_state *fast, uint64_t first_cycles,
                                        const struct reading *reading)
{
    struct timing *timing = &fast->decoder->state.timing;
    uint64_t cycles = first_cycles + reading->cycles - timing->clock.cycles;
    if (!cycles)
        return;
    clock_take_cyc(&timing->clock, &fast->decoder->setup->rates, cycles);
    fast_count_cycles(fast->decoder, PACKET_CYC, cycles);
    timing->since_clock = (uint64_t)(progress_budget(reading->progress) - fast->first_budget);
}

/* Leaves the last time that has shown for the decoder to show. */
static void note_last_shown(const struct fast_state *fast, const struct reading_range *range)
{
    struct decoder *decoder = fast->decoder;
    const struct reading *end = range->end;
    while (end > range->first && !shows(range->round, end - 1))
        end--;
    if (end > range->first) {
        advance_clock(fast, range->first_cycles, end - 1);
        decoder->unshown_time = decoder->state.timing.clock.time;
    } else if (shows_earlier_time(range)) {
        decoder->unshown_time = decoder->state.timing.applied;
    }
}

/* Applies the readings of a range that come before `end`. */
static ALWAYS_INLINE void apply(const struct fast_state *fast, const struct reading_range *range,
                                const struct reading *end)
{
    if (end <= range->first)
        return;
    advance_clock(fast, range->first_cycles, end - 1);
    timing_apply(&fast->decoder->state.timing);
}

/* Writes the samples and the marks before them. Leaves `range` at the readings after those. */
static void add_samples(const struct fast_state *fast, struct reading_range *range,
                        enum fast_output output)
{
    const struct round *round = range->round;
    const uint8_t *next = fast->decoder->state.reader.next;
    for (unsigned i = 0; i < round->sample_count; i++) {
        range->end = round->samples[i].applied_end;
        if (has_time_marks(output))
            add_marks(fast, range, has_flow(output));
        apply(fast, range, range->end);
        fast_emit_sample(fast, &round->samples[i], output);
        range->first = range->end;
    }
    fast->decoder->state.reader.next = next;
    range->end = round->end;
}

void round_date(const struct fast_state *fast, const struct round *round, enum fast_output output)
{
    if (round->end == round->readings)
        return;
    struct reading_range range = {round, fast->decoder->state.timing.clock.cycles, round->readings,
                                  round->end};
    const struct reading *last = round->end - 1;
    const struct reading *applied_end = round->end - round->last_is_unused;
    if (output == WRITES_STAMPS) {
        bool has_stamp = last->lead.to_first_use && fast->budget <= budget_at_stamp(last);
        applied_end = last + has_stamp;
        range.end = applied_end;
        if (range.end > range.first)
            add_stamps(fast, &range);
    } else {
        if (round->sample_count)
            add_samples(fast, &range, output);
        if (has_time_marks(output))
            add_marks(fast, &range, has_flow(output));
        note_last_shown(fast, &range);
    }
    apply(fast, &range, applied_end);
    advance_clock(fast, range.first_cycles, last);
}
