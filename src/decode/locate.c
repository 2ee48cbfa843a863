/* Finding the block at the current address. */
#include "decode/state.h"

/*
 * A guest's addresses are not the host's. But a recording that has no kernel, as of a raw trace,
 * has only one image, which is meant for whatever ran.
 */
const struct mapping *locate_mapping(const struct decoder *decoder, uint64_t ip)
{
    if (decoder->state.mode.guest && decoder->context.kernel)
        return NULL;
    return space_find(space_of(decoder, ip), ip);
}

const struct block *locate_block(struct decoder *decoder, uint64_t ip)
{
    struct decoder_state *state = &decoder->state;
    const struct block *block = NULL;
    if (state->mode.has_exec && !state->mode.guest)
        block = block_cache_get(decoder->cache, space_of(decoder, ip), ip, state->mode.exec);
    const struct mapping *mapping = block ? NULL : locate_mapping(decoder, ip);
    if (!mapping)
        return block;

    if (!state->mode.has_exec) {
        state->mode.exec = dso_is_32_bit(mapping->dso) ? EXEC_MODE_32 : EXEC_MODE_64;
        state->mode.has_exec = true;
        if (!state->next_mode.has_exec)
            state->next_mode = state->mode;
    }
    struct error *error = block_cache_load(decoder->cache, decoder->setup->blocks, mapping, ip,
                                           state->mode.exec, &block);
    if (error)
        decoder->failure = error;
    return block;
}

/* Finds the block at the current address, and leaves shortcuts to it for the sprint. */
bool locate_enter(struct decoder *decoder)
{
    const struct decode_setup *setup = decoder->setup;
    uint64_t ip = decoder->state.ip;
    const struct block *block = locate_block(decoder, ip);
    const struct block *source = decoder->source;
    decoder->block = block;
    decoder->done = decoder->done_size = 0;
    decoder->source = NULL;

    /* The sprint must not pass the branches that the schedule waits for. */
    if (block && ip != setup->switch_address && ip != setup->switch_report_address) {
        block_cache_put(decoder->cache, space_of(decoder, ip), ip, block);
        if (source && !source->skips_ptwrite_signature)
            block_link(setup->blocks, source, decoder->source_edge, block);
    }
    return block;
}

void locate_fail(struct decoder *decoder)
{
    const struct mapping *mapping = locate_mapping(decoder, decoder->state.ip);
    if (mapping && !mapping->patch.data && !dso_has_code(mapping->dso))
        decoder->step.missing = mapping->dso;
    sync_lose(decoder, TRACE_ERROR_NO_INSTRUCTION);
}

/* Moves to `ip`, which lies along an edge of `from`; or anywhere, if that is NULL. */
void locate_leave(struct decoder *decoder, const struct block *from, enum block_edge edge,
                  uint64_t ip)
{
    decoder->state.ip = ip;
    decoder->block = from ? block_follow(from, edge) : NULL;
    decoder->done = decoder->done_size = 0;
    decoder->source = decoder->block ? NULL : from;
    decoder->source_edge = edge;
}
