/* Follows the code one block at a time, as far as its branch, and samples its instructions. */
#include "decode/core/state.h"

#define MAX_ABORT_PROBE_BLOCKS 4096

static uint64_t period_clock(const struct decoder *decoder)
{
    return decoder->state.timing.clock.time + decoder->state.timing.since_clock;
}

static void take_sample(struct decoder *decoder)
{
    period_take_sample(&decoder->setup->period, &decoder->state.period, period_clock(decoder));
    decoder->step.kinds |= STEP_INSTRUCTION;
}

static void note_instruction(struct decoder *decoder, const uint8_t *code, uint8_t size,
                             enum insn_kind kind)
{
    decoder->state.last_code = code;
    decoder->state.last_size = size;
    decoder->state.last_kind = (uint8_t)kind;
    decoder->step_ran_in_transaction |= decoder->state.in_transaction;
}

/* Passes instructions that do not branch. */
static struct flow_run pass_instructions(struct decoder *decoder, unsigned count)
{
    const struct block *block = decoder->block;
    assert(count > 0 && decoder->done + count <= block->count);
    const struct block_source *source = block_source(decoder->setup->blocks, block);
    struct flow_run run = {block, decoder->state.ip, .first = decoder->done, .count = count};

    unsigned size = block->size - decoder->done_size - block->last_size;
    uint8_t last_size = source->sizes[run.first + count - 1];
    if (run.first + count + 1 != block->count) {
        size = 0;
        for (unsigned i = 0; i < count; i++)
            size += source->sizes[run.first + i];
    }
    run.next = run.end = decoder->state.ip += size;
    decoder->done += count;
    decoder->done_size += size;
    note_instruction(decoder, source->code + decoder->done_size - last_size, last_size, INSN_OTHER);
    count_instructions(decoder, count);
    if (decoder->done == block->count)
        locate_leave(decoder, block, EDGE_NEXT, run.end);
    return run;
}

/* Counts the instructions before the block's branch, or before `target` if that is nearer. */
static unsigned straight_length(const struct decoder *decoder)
{
    const struct decoder_state *state = &decoder->state;
    const struct block *block = decoder->block;
    unsigned length = block->count - decoder->done - (block->kind != INSN_OTHER);
    uint64_t distance = state->target - state->ip;
    if (!phase_is_in(state, PHASES_TO_TARGET) || distance >= block->size - decoder->done_size)
        return length;

    const uint8_t *sizes = block_source(decoder->setup->blocks, block)->sizes + decoder->done;
    for (unsigned count = 0, size = 0; count < length; size += sizes[count++]) {
        if (size == distance)
            return count;
    }
    return length;
}

/*
 * Whether every instruction is a sample, so that the flow stands for them and no steps are needed.
 */
static bool flow_implies_samples(const struct decoder *decoder)
{
    const struct decoder_state *state = &decoder->state;
    return decoder->setup->every_instruction && decoder->setup->wants_flow && !state->mode.guest &&
           (state->unsampled == 0 || state->is_muted);
}

static bool is_at_target(const struct decoder_state *state)
{
    return phase_is_in(state, PHASES_TO_TARGET) && state->ip == state->target;
}

/* Passes the instructions before the branch. Returns true if the branch is to be taken next. */
static bool follow_straight(struct decoder *decoder, uint64_t *to_sample)
{
    unsigned length = straight_length(decoder);
    if (length == 0)
        return true;
    if (decoder->setup->every_instruction && !decoder->is_settled)
        dating_instruction(decoder);
    if (!decoder->block)
        return false;

    bool is_implied = flow_implies_samples(decoder);
    bool ends_in_sample = !is_implied && *to_sample <= length;
    unsigned unsampled = ends_in_sample ? (unsigned)*to_sample - 1 : length;
    const struct block *block = decoder->block;
    if (unsampled) {
        struct flow_run run = pass_instructions(decoder, unsampled);
        output_flow(decoder, &run);
    }
    if (ends_in_sample) {
        uint64_t ip = pass_instructions(decoder, 1).ip;
        take_sample(decoder);
        emit_step(decoder, 0, ip, 0);
        return false;
    }
    if (!is_implied)
        *to_sample -= length;
    return decoder->block == block && decoder->done == block->count - 1U &&
           block->kind != INSN_OTHER && !is_at_target(&decoder->state);
}

/* Whether the VM entry at this FUP did run and ended tracing, as under erratum SKD022. */
static bool is_final_vm_entry(struct decoder *decoder)
{
    if (!has_erratum(decoder, ERRATUM_SKD022) || decoder->state.pending.kinds ||
        !reader_sees_next(decoder->state.reader, PACKET_TIP_PGD, &(struct packet){0}))
        return false;
    const struct mapping *mapping = locate_mapping(decoder, decoder->state.ip);
    struct insn insn;
    return mapping &&
           insn_decode(mapping_code(mapping, decoder->state.ip), decoder->state.mode.exec, &insn) &&
           insn.kind == INSN_VM_ENTRY;
}

/* Whether the next packet is a FUP at the current address, which then does not run. */
static bool is_interrupted_here(const struct decoder *decoder)
{
    struct packet packet;
    return reader_sees_next(decoder->state.reader, PACKET_FUP, &packet) &&
           packet.ip.form != IP_SUPPRESSED &&
           packet_ip_expand(packet.ip, decoder->state.last_ip) == decoder->state.ip;
}

/* As in perf, the instruction at which the interrupt flag changes shares the change's step. */
static bool samples_with_event(struct decoder *decoder)
{
    struct decoder_state *state = &decoder->state;
    return decoder->step.kinds & STEP_IFLAG &&
           period_next_sample(&decoder->setup->period, &state->period, period_clock(decoder)) ==
               1 &&
           !is_interrupted_here(decoder) && (decoder->block || locate_enter(decoder)) &&
           (decoder->done + 1 < decoder->block->count || !insn_is_branch(decoder->block->kind));
}

/* Whether the last instruction was a sample, even one that was muted. */
static bool has_just_sampled(const struct decoder *decoder)
{
    return decoder->setup->every_instruction || decoder->state.period.instructions == 0;
}

/* Ends a phase that has reached its target, and does what the FUP was for. */
void follow_arrive(struct decoder *decoder)
{
    struct decoder_state *state = &decoder->state;
    enum phase phase = state->phase;
    phase_enter(state, PHASE_READ);
    state->direct_branches = 0;
    if (phase == PHASE_TO_ASYNC && is_final_vm_entry(decoder))
        return;
    /* As in perf, a PSB shows the bytes of a branch or a sample that led straight to it. */
    if (phase != PHASE_TO_PSB || (!insn_is_branch(state->last_kind) && !has_just_sampled(decoder)))
        note_instruction(decoder, NULL, 0, INSN_OTHER);

    if (phase == PHASE_TO_PSB) {
        psb_finish(decoder);
    } else if (phase == PHASE_TO_ASYNC) {
        if (!events_bind(decoder))
            decoder->step.kinds = STEP_BRANCH;
        packets_finish_async(decoder);
    } else if (events_bind(decoder)) {
        uint64_t ip = state->ip;
        if (samples_with_event(decoder)) {
            pass_instructions(decoder, 1);
            note_instruction(decoder, NULL, 0, INSN_OTHER);
            take_sample(decoder);
        }
        emit_step(decoder, 0, ip, 0);
    }
}

/* Under erratum BDM64, skips to the address of an abort if the code does not lead there. */
void follow_check_abort(struct decoder *decoder)
{
    struct decoder_state *state = &decoder->state;
    if (!has_erratum(decoder, ERRATUM_BDM64) || !state->pending.aborts_transaction)
        return;

    uint64_t ip = state->ip;
    for (int i = 0; i < MAX_ABORT_PROBE_BLOCKS; i++) {
        const struct block *block = locate_block(decoder, ip);
        if (ip == state->target || (block && state->target - ip < block->size))
            return;
        if (!block || block->kind == INSN_CONDITIONAL || insn_is_indirect(block->kind))
            break;
        ip += block_distance(block, EDGE_TAKEN);
    }
    jump_to(decoder, state->target);
}

static void follow_last_instruction(struct decoder *decoder, bool is_sample)
{
    const struct decoder_state *state = &decoder->state;
    const struct block *block = decoder->block;
    enum insn_kind kind = block->kind;
    struct flow_run run = {
        block,      state->ip,    state->ip + block->last_size, .first = decoder->done,
        .count = 1, .taken = true};
    note_instruction(decoder, block_last_code(decoder->setup->blocks, block), block->last_size,
                     kind);
    count_instructions(decoder, 1);
    if (is_sample)
        take_sample(decoder);
    branch_take(decoder, &run);
}

/* Follows the current block to its end, or as far as the next sample or the target. */
void follow_block(struct decoder *decoder)
{
    struct decoder_state *state = &decoder->state;
    uint64_t to_sample =
        period_next_sample(&decoder->setup->period, &state->period, period_clock(decoder));

    if (is_at_target(state))
        follow_arrive(decoder);
    else if (!decoder->block && !locate_enter(decoder))
        locate_fail(decoder);
    else if (follow_straight(decoder, &to_sample))
        follow_last_instruction(decoder, to_sample == 1);
}
