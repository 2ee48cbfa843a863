/*
 * The fast path takes the first packet after a timing packet like any other. This file then goes
 * over the same blocks, and finds where the new time applies and where it shows.
 */
#include "decode/fast/moves.h"

/*
 * Shows the time at the block that `packet` has come to, with a mark in the flow if it is new. The
 * batch's count includes `ahead` instructions that come after that mark.
 */
static void show_time(struct decoder *decoder, const struct undated_packet *packet, uint32_t ahead)
{
    struct batch *batch = decoder->batch;
    decoder->state.ip = packet->ip;
    if (!packet->entries) {
        dating_show(decoder, decoder->state.timing.applied);
        return;
    }

    batch->flow.count = (size_t)(packet->entries - batch->flow.items);
    size_t marks = batch->marks.count;
    bool follows_flow = vec_last(&batch->marks)->position != batch->flow.count;
    dating_show(decoder, decoder->state.timing.applied);
    if (decoder->needs_mark)
        output_mark(decoder, packet->ip, decoder->state.timing.shown, NULL);
    output_count_ahead(decoder, ahead);
    if (follows_flow && batch->marks.count > marks)
        batch->marks.items[marks].continues = true;
}

static void pass_block(struct decoder *decoder, struct undated_packet *packet)
{
    const struct block *block = packet->block;
    enum block_edge edge = block->kind == INSN_CONDITIONAL ? EDGE_NEXT : EDGE_TAKEN;
    packet->tnt <<= edge == EDGE_NEXT;
    packet->ip += block_distance(block, edge);
    packet->block = block_follow(block, edge)
                        ?: block_cache_get(decoder->cache, space_of(decoder, packet->ip),
                                           packet->ip, block->mode);
    assert(packet->block);
    packet->instructions -= block->count;
    if (packet->entries && decoder->setup->options.only_addresses)
        packet->entries += (size_t)edge * BRANCH_ENDS_WORDS;
    else if (packet->entries && !decoder->setup->options.only_calls)
        packet->entries++;
    else if (packet->entries && block_calls_or_returns(block))
        packet->entries += ENTRY_INDIRECT_WORDS;
    decoder->batch_instructions += block->count;
}

/* Cuts the block's entry in two, since the instructions before its branch keep the old time. */
static uint32_t *split_before_branch(struct undated_packet *packet, uint32_t *end)
{
    const struct block *block = packet->block;
    uint32_t *entry = packet->entries;
    bool taken = *entry & ENTRY_TAKEN;
    unsigned count = block->count - 1U;
    unsigned size = block_branch_offset(block);
    memmove(entry + 2 * ENTRY_PART_WORDS, entry + 1, (size_t)(end - entry - 1) * sizeof(*entry));
    packet->entries = entry_put_part(entry, block, 0, count, size, false);
    entry_put_part(packet->entries, block, count, 1, block->last_size, taken);
    packet->ip += size;
    return end + 2 * ENTRY_PART_WORDS - 1;
}

uint32_t *fast_date_packet(struct decoder *decoder, struct undated_packet *packet, uint32_t *end)
{
    struct timing *timing = &decoder->state.timing;
    bool every_instruction = decoder->setup->every_instruction;
    for (enum packet_use use = packet->use; packet->instructions; pass_block(decoder, packet)) {
        const struct block *block = packet->block;
        bool is_step = every_instruction || block->kind != INSN_CONDITIONAL || packet->tnt >> 63;
        use = block_is_direct(block) ? use : PACKET_PARTLY_USED;
        if (clock_applies(is_step, use)) {
            timing_apply(timing);
            if (every_instruction && packet->entries && block->count > 1)
                end = split_before_branch(packet, end);
            decoder->batch_instructions += block->count;
            show_time(decoder, packet, every_instruction ? 1 : block->count);
            decoder->is_settled = true;
            return end;
        }
        if (is_step && timing->applied > timing->shown)
            show_time(decoder, packet, 0);
    }
    if (clock_applies(false, packet_use_of(&decoder->state)))
        timing_apply(timing);
    return end;
}
