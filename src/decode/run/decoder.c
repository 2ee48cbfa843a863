/* Runs a decoder, on the fast path wherever it can, and joins guesses at their seams. */
#include "decode/fast/run.h"

#define NO_RATIO UINT32_MAX

/* What a guess has for the time that cycles count from, if it cannot know that. */
#define UNKNOWN_CYCLE_ORIGIN 1

/* Batches count instructions in 32 bits. */
#define MAX_BATCH_INSTRUCTIONS (1U << 30)

enum {
    FEW_MARKS_SIZE = 4 << 10, /* Bounds a batch that is only to reach the next time. */
    SHORTEST_REST = 1 << 18,  /* In ticks, so about 0.1 ms. */
    PACKETS_BEFORE_TSC = 8,
};

static struct decoder *allocate(const struct decode_setup *setup, const struct stream *stream)
{
    struct decoder *decoder = calloc(1, sizeof(*decoder));
    if (decoder) {
        decoder->setup = setup;
        decoder->stream = stream;
    }
    return decoder;
}

struct decoder *decoder_create(const struct decode_setup *setup, size_t stream_index,
                               uint64_t offset)
{
    const struct stream *stream = &setup->recording->streams[stream_index];
    struct decoder *decoder = allocate(setup, stream);
    if (!decoder)
        return NULL;

    struct decoder_state *state = &decoder->state;
    state->reader.errata = (uint16_t)setup->errata;
    state->reader.may_peek = !setup->options.settings.no_fast_paths;
    state->reader.buffer = stream->buffers;
    sync_start_segment(decoder, 0);
    state->has_started = !setup->is_timed;
    state->is_muted = setup->window_count > 0;
    /* As in perf, a trace without CBR packets starts with a report of ratio 0. */
    state->reported_ratio = NO_RATIO;
    schedule_init(&state->schedule, setup, stream);
    sync_restart_at(decoder, offset);
    return decoder;
}

struct decoder *decoder_guess(const struct decoder *behind, const struct decode_setup *setup,
                              uint64_t psb_offset)
{
    struct decoder *decoder = allocate(setup, behind->stream);
    if (!decoder)
        return NULL;
    struct decoder_state *state = &decoder->state;
    memcpy(state, &behind->state, sizeof(*state));
    sync_restart_at(decoder, psb_offset);

    /*
     * Only a TSC packet clears the clock's reference. In a trace without any, the decoder behind
     * keeps its first one, which the guess must therefore have too.
     */
    if (!behind->setup->is_timed && !behind->state.timing.clock.time &&
        state->segment == behind->state.segment)
        state->timing.clock.reference = behind->state.timing.clock.reference;
    return decoder;
}

void decoder_destroy(struct decoder *decoder)
{
    if (!decoder)
        return;
    vec_deinit(&decoder->returns);
    vec_deinit(&decoder->items);
    free(decoder->guessed);
    free(decoder);
}

enum guessing decoder_guessing(const struct decode_setup *setup)
{
    /* Without time a tick is an instruction, and such a period depends on every gap as well. */
    if (setup->period.unit == PERIOD_TICKS && !setup->is_timed)
        return GUESSES_NEVER;
    if (!setup->options.count_cycles &&
        (setup->period.unit != PERIOD_INSTRUCTIONS || setup->every_instruction))
        return GUESSES_FREELY;
    /* Where no code is followed, counting would take as long as decoding. */
    return setup->options.depth == DECODE_ALL ? GUESSES_WITH_TOTALS : GUESSES_NEVER;
}

void decoder_assume(struct decoder *guess, const struct decoder_totals *totals)
{
    assert(guess->state.phase == PHASE_FIND_PSB);
    guess->assumed = (struct psb_totals){.is_known = true, .totals = *totals};
}

static void advance(struct decoder *decoder)
{
    bool may_go_fast = (decoder->is_settled || decoder->lacks_only_time) &&
                       !decoder->setup->options.settings.no_fast_paths;
    decoder->lacks_only_time = false;
    if (unlikely(decoder->state.is_muted && !decoder->state.has_sought_window))
        windows_seek(decoder);
    else if (!may_go_fast || !fast_run(decoder))
        phase_advance(decoder);
}

/* `first_time` is the merge time at which the batch began. */
static bool is_full(const struct decoder *decoder, uint64_t first_time)
{
    size_t size = batch_size(decoder->batch);
    if (!decoder->size_limit && decoder->setup->is_timed && size < FEW_MARKS_SIZE)
        return decoder->state.merge_time > first_time;
    return decoder->state.has_started &&
           (size >= decoder->size_limit || decoder->batch_instructions >= MAX_BATCH_INSTRUCTIONS);
}

/* Whether tracing has ended, and is not seen to begin again soon. */
static bool is_before_rest(const struct decoder *decoder)
{
    const struct decoder_state *state = &decoder->state;
    if (state->is_tracing || state->phase != PHASE_READ || !decoder->setup->is_timed)
        return false;
    struct reader ahead = state->reader;
    struct packet packet;
    for (unsigned i = 0; i < PACKETS_BEFORE_TSC; i++) {
        if (reader_read(&ahead, &packet) != READ_PACKET)
            return true;
        if (packet.type == PACKET_TSC)
            return tsc_near(packet.value, state->merge_time) > state->merge_time + SHORTEST_REST;
        if (packet.type == PACKET_TIP_PGE)
            break;
    }
    return false;
}

/* A batch that spans a rest is held during it, so that is allowed only to a small one. */
static bool stops_to_rest(struct decoder *decoder)
{
    if (!decoder->size_limit || !is_before_rest(decoder))
        return false;
    decoder->size_limit = MIN(decoder->size_limit, decoder->resting_size);
    return 2 * batch_size(decoder->batch) >= decoder->resting_size && stamps_allow_end(decoder);
}

void decoder_allow_rests(struct decoder *decoder, size_t size)
{
    decoder->resting_size = size;
}

bool decoder_is_resting(const struct decoder *decoder)
{
    return decoder->is_resting;
}

struct error *decoder_run(struct decoder *decoder, struct block_cache *cache, uint64_t seam,
                          size_t size_limit, struct batch *batch)
{
    assert(batch->flow.count == 0 && batch->marks.count == 0);
    decoder->cache = cache;
    decoder->batch = batch;
    decoder->size_limit = size_limit;
    decoder->batch_instructions = 0;
    decoder->batch_context = NULL;
    decoder->first_sample = NULL;
    decoder->needs_mark = true;
    stamps_begin(decoder);

    uint64_t first_time = decoder->state.merge_time;
    while (!decoder->failure && !decoder_is_finished(decoder)) {
        decoder->is_resting = unlikely(decoder->resting_size) && stops_to_rest(decoder);
        if (decoder->is_resting)
            break;
        decoder->awaits_stamp = is_full(decoder, first_time);
        if (decoder->awaits_stamp && stamps_allow_end(decoder))
            break;
        decoder->at_seam = false;
        advance(decoder);
        if (decoder->at_seam && decoder->state.psb_offset >= seam)
            break;
    }
    output_end(decoder);

    struct error *failure = decoder->failure;
    decoder->failure = NULL;
    return failure;
}

static struct error *run_silently(struct decoder *decoder, struct block_cache *cache, uint64_t seam)
{
    struct batch unused = {0};
    decoder->is_warming_up = true;
    struct error *error = decoder_run(decoder, cache, seam, SIZE_MAX, &unused);
    decoder->is_warming_up = false;
    decoder->batch = NULL;
    batch_deinit(&unused);
    return error;
}

struct error *decoder_count(struct decoder *guess, struct block_cache *cache, uint64_t end,
                            struct decoder_totals *totals)
{
    TRY(run_silently(guess, cache, end));
    *totals = guess->last_psbs[0].totals;
    return NULL;
}

bool decoder_totals_before_seam(const struct decoder *decoder, uint64_t *psb_offset,
                                struct decoder_totals *totals)
{
    const struct psb_totals *before = &decoder->last_psbs[1];
    if (!decoder->at_seam || !before->is_known)
        return false;
    *psb_offset = before->offset;
    *totals = before->totals;
    return true;
}

struct error *decoder_warm_up(struct decoder *decoder, struct block_cache *cache, uint64_t seam)
{
    TRY(run_silently(decoder, cache, seam));

    /* The next sample's period is put right by decoder_join(). */
    if (!decoder->setup->every_instruction)
        decoder->state.unsampled = 0;
    /* So is the origin of cycles. Without CYC packets it is the last change of frequency. */
    if (has_no_cyc(decoder))
        decoder->state.timing.clock.cycle_origin = UNKNOWN_CYCLE_ORIGIN;
    decoder->guessed = malloc(sizeof(*decoder->guessed));
    TRY_ALLOC(decoder->guessed);
    memcpy(decoder->guessed, &decoder->state, sizeof(decoder->state));
    return NULL;
}

/* Returns the period of the first sample after the seam, which may not have been taken yet. */
static uint64_t *first_period(struct decoder *guess)
{
    return guess->first_sample ? &guess->first_sample->period : &guess->state.unsampled;
}

bool decoder_join(const struct decoder *behind, struct decoder *guess)
{
    if (!guess->guessed || !behind->at_seam)
        return false;

    /* A guess cannot know the instructions since the last sample, so they are added afterwards. */
    bool adjusts_period = !behind->setup->every_instruction;
    if (adjusts_period)
        guess->guessed->unsampled = behind->state.unsampled;
    /* The origin of cycles has made no difference, unless damage has looked like a CYC. */
    uint64_t origin = behind->state.timing.clock.cycle_origin;
    bool adjusts_origin = has_no_cyc(guess);
    if (adjusts_origin)
        guess->guessed->timing.clock.cycle_origin = origin;
    /* If only padding differs, the chunk is decoded again, which costs time and nothing else. */
    if (memcmp((const char *)guess->guessed, (const char *)&behind->state, sizeof(behind->state)) !=
        0)
        return false;
    if (adjusts_period && behind->setup->period.unit != PERIOD_NONE)
        *first_period(guess) += behind->state.unsampled;
    if (adjusts_origin && guess->state.timing.clock.cycle_origin == UNKNOWN_CYCLE_ORIGIN)
        guess->state.timing.clock.cycle_origin = origin;
    return true;
}

uint64_t decoder_last_psb(const struct decoder *decoder)
{
    return decoder->state.psb_offset;
}

bool decoder_is_finished(const struct decoder *decoder)
{
    return decoder->state.phase == PHASE_FINISHED;
}
