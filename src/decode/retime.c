/*
 * Dates the blocks that the sprint has taken for the first packet after a timing packet. As in the
 * walk, the new time applies from the packet's first branch, and shows at the next step.
 */
#include "decode/runner.h"

/* The time of the step that the packet has come to. */
static void show_time(struct decoder *decoder, const struct timed_packet *packet)
{
    struct batch *batch = decoder->batch;
    decoder->state.ip = packet->ip;
    if (!packet->entries) {
        timing_show(decoder, decoder->state.step_time);
        return;
    }

    batch->flow.count = (size_t)(packet->entries - batch->flow.items);
    size_t marks = batch->marks.count;
    bool follows_flow = vec_last(&batch->marks)->position != batch->flow.count;
    timing_show(decoder, decoder->state.step_time);
    if (decoder->needs_mark)
        output_mark(decoder, packet->ip, decoder->state.time, NULL);
    if (follows_flow && batch->marks.count > marks)
        batch->marks.items[marks].continues = true;
}

static ALWAYS_INLINE void pass_block(struct decoder *decoder, struct timed_packet *packet,
                                     enum block_edge edge)
{
    const struct block *block = packet->block;
    packet->block = block_follow(block, edge);
    packet->ip += block_distance(block, edge);
    packet->instructions -= block->count;
    if (packet->entries && !decoder->setup->options.only_calls)
        packet->entries++;
    else if (packet->entries && block_calls_or_returns(block))
        packet->entries += 1 + ENTRY_ADDRESS_WORDS;
    decoder->batch_instructions += block->count;
}

/* Makes two parts of the block's entry, and passes the one before the branch. */
static uint32_t *split_before_branch(struct timed_packet *packet, uint32_t *end)
{
    const struct block *block = packet->block;
    uint32_t *entry = packet->entries;
    bool taken = *entry & ENTRY_TAKEN;
    unsigned count = block->count - 1U;
    unsigned size = block->size - block->last_size;
    memmove(entry + 2 * ENTRY_PART_WORDS, entry + 1, (size_t)(end - entry - 1) * sizeof(*entry));
    packet->entries = entry_put_part(entry, block, 0, count, size, false);
    entry_put_part(packet->entries, block, count, 1, block->last_size, taken);
    packet->ip += size;
    return end + 2 * ENTRY_PART_WORDS - 1;
}

uint32_t *retime_packet(struct decoder *decoder, struct timed_packet *packet, uint32_t *end)
{
    struct decoder_state *state = &decoder->state;
    bool every_instruction = decoder->setup->every_instruction;
    for (; packet->instructions && packet->block->kind != INSN_CONDITIONAL &&
           !insn_is_indirect(packet->block->kind);
         pass_block(decoder, packet, EDGE_TAKEN)) {
        if (state->step_time > state->time)
            show_time(decoder, packet);
    }
    for (; packet->instructions && !every_instruction && packet->block->kind == INSN_CONDITIONAL &&
           !(packet->tnt >> 63);
         pass_block(decoder, packet, EDGE_NEXT))
        packet->tnt <<= 1;

    if (packet->instructions || state->goal == GOAL_NONE)
        timing_take_clock(state);
    if (!packet->instructions)
        return end;
    if (every_instruction && packet->entries && packet->block->count > 1)
        end = split_before_branch(packet, end);
    show_time(decoder, packet);
    decoder->is_settled = true;
    return end;
}
