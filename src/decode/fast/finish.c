/*
 * Finishes a packet at which a loop has stopped, one block at a time. Mostly a periodic sample has
 * stopped it. To take that here saves leaving the round, whose rate would then have to be read
 * ahead.
 */
#include "decode/fast/round.h"

/* Takes one block of the packet that the decoder's phase is for, and moves that phase on. */
static bool take_block(struct fast_state *fast, enum fast_output output)
{
    struct decoder_state *state = &fast->decoder->state;
    bool is_direct = block_is_direct(fast->block);
    if (state->phase != PHASE_TO_TIP) {
        fast->tnt = state->tnt;
        if (!fast_take_by_tnt(fast, output))
            return false;
        state->tnt = fast->tnt;
    } else if (!(is_direct ? fast_take_direct(fast, output)
                           : fast_take_indirect(fast, state->last_ip, output))) {
        return false;
    }
    if (!is_direct)
        phase_enter(state, state->tnt == NO_TNT ? PHASE_READ : PHASE_IN_TNT);
    return true;
}

/* Writes the entries of a block again, without the instruction that has become a sample. */
static void leave_out_sample(struct fast_state *fast, uint32_t *out, unsigned index,
                             unsigned offset, bool is_taken, struct fast_sample *sample,
                             enum fast_output output)
{
    const struct block *block = fast->last;
    unsigned after = block->count - index - 1;
    if (has_every_block(output) && index)
        out = entry_put_part(out, block, 0, index, offset, false);
    sample->position = (uint32_t)(out - fast->decoder->batch->flow.items);
    struct flow_run rest = {block,    sample->next_ip, sample->from - offset + block->size,
                            fast->ip, index + 1,       after,
                            is_taken};
    if (has_every_block(output) && after)
        out = entry_put_run(out, &rest);
    if (has_every_block(output) || !after)
        fast->out = out;
}

/* Takes the block in which the next sample is due, and describes that sample. */
static bool take_sampled_block(struct fast_state *fast, struct fast_sample *sample, bool is_taken,
                               enum fast_output output)
{
    const struct decode_setup *setup = fast->decoder->setup;
    const struct block *block = fast->block;
    const struct block_source *source = block_source(setup->blocks, block);
    const unsigned index = (unsigned)(fast->budget - fast->floor - 1);
    const int64_t due = fast->floor;
    const uint64_t ip = fast->ip;
    uint32_t *out = fast->out;
    fast->floor -= (int64_t)MIN((uint64_t)due, setup->period.length);
    if (!take_block(fast, output)) {
        fast->floor = due;
        return false;
    }

    unsigned offset = 0;
    for (unsigned i = 0; i < index; i++)
        offset += source->sizes[i];
    bool is_branch = index + 1 == block->count;
    *sample = (struct fast_sample){
        .code = source->code + offset,
        .size = source->sizes[index],
        .kind = is_branch ? block->kind : INSN_OTHER,
        .is_taken = is_branch && is_taken,
        .budget = due,
        .from = ip + offset,
        .next_ip = is_branch ? fast->ip : ip + offset + source->sizes[index],
        .next = fast->next,
    };
    if (has_flow(output))
        leave_out_sample(fast, out, index, offset, is_taken, sample, output);
    return true;
}

void fast_emit_sample(const struct fast_state *fast, const struct fast_sample *sample,
                      enum fast_output output)
{
    struct decoder *decoder = fast->decoder;
    struct decoder_state *state = &decoder->state;
    /* The counts lack the loop's instructions until it ends, and wrap to allow for that. */
    uint64_t executed = (uint64_t)(fast->first_budget - sample->budget);
    state->unsampled += executed;
    state->reader.next = sample->next;
    state->ip = sample->next_ip;
    state->last_code = sample->code;
    state->last_size = sample->size;
    state->last_kind = sample->kind;
    decoder->batch_instructions = fast_instructions_at(fast, sample->budget);
    if (has_flow(output))
        decoder->batch->flow.count = sample->position;
    emit_step(decoder, STEP_INSTRUCTION | (sample->is_taken ? STEP_BRANCH : 0U), sample->from,
              sample->is_taken ? sample->next_ip : 0);
    state->unsampled = state->period.instructions = -executed;
}

/* Notes a step that comes before its packet is used, and so has the time of the reading before. */
static void note_early_step(struct round *round, int64_t budget, uint32_t position, uint64_t ip)
{
    if (!round->last_is_unused) {
        round->steps--;
        return;
    }
    struct reading *reading = round->end - 1;
    round->steps -= !reading->lead.instructions;
    reading->lead.instructions = (uint16_t)(progress_budget(reading->progress) - budget);
    reading->position = position;
    reading->ip = ip;
}

/* Takes a block in a round, and counts its steps. */
static bool take_block_in_round(struct fast_state *fast, struct round *round, bool has_sample,
                                bool is_taken, enum fast_output output)
{
    const struct decoder_state *state = &fast->decoder->state;
    bool was_unused = packet_use_of(state) == PACKET_UNUSED;
    struct fast_sample *sample = &round->samples[round->sample_count];
    /* The time before the round's first reading is no longer at hand when the round is dated. */
    if (has_sample && (round->sample_count == MOST_ROUND_SAMPLES ||
                       (was_unused && round->end - round->last_is_unused == round->readings)))
        return false;
    if (!(has_sample ? take_sampled_block(fast, sample, is_taken, output)
                     : take_block(fast, output)))
        return false;

    bool is_unused = packet_use_of(state) == PACKET_UNUSED;
    if (has_sample) {
        if (is_unused || (was_unused && sample->kind == INSN_OTHER)) {
            note_early_step(round, sample->budget, sample->position, sample->next_ip);
        } else {
            round->steps--;
            round->last_is_unused = false;
        }
        sample->applied_end = round->end - round->last_is_unused;
        round->sample_count++;
    }
    if (is_unused) {
        uint32_t position = reading_position(round->flow, fast->out, output);
        note_early_step(round, fast->budget, position, fast->ip);
    } else {
        round->steps -= is_taken;
        round->last_is_unused = false;
    }
    return true;
}

static bool take_settled_block(struct fast_state *fast, bool has_sample, bool is_taken,
                               enum fast_output output)
{
    struct fast_sample sample;
    if (!has_sample)
        return take_block(fast, output);
    if (!take_sampled_block(fast, &sample, is_taken, output))
        return false;
    fast_emit_sample(fast, &sample, output);
    fast->decoder->is_settled = true;
    return true;
}

bool fast_finish_packet(struct fast_state *fast, struct round *round, enum fast_output output)
{
    const struct decoder_state *state = &fast->decoder->state;
    /* A stamp's place is known only once the lead is complete. */
    if (round && output == WRITES_STAMPS && state->phase != PHASE_IN_TNT)
        return false;
    while (state->phase != PHASE_READ) {
        bool has_sample = fast->floor && !fast_block_fits(fast);
        bool is_taken = fast->block->kind != INSN_CONDITIONAL || state->tnt >> 63;
        if (!(round ? take_block_in_round(fast, round, has_sample, is_taken, output)
                    : take_settled_block(fast, has_sample, is_taken, output)))
            return false;
    }
    return true;
}
