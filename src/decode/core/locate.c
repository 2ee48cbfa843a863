/* Finds the block at the current address, and disassembles it if it is new. */
#include "base/map.h"
#include "decode/core/state.h"

static struct code_region *region_of(struct block_cache *cache, struct block_store *store,
                                     const struct mapping *mapping, enum exec_mode mode)
{
    struct cached_region *slot = &cache->regions[hash_u64(mapping->start) % REGION_CACHE_SIZE];
    if (slot->mapping != mapping || slot->mode != mode || !slot->region) {
        struct region_key key = {
            .dso = mapping->dso,
            .patch = mapping->patch.data,
            .offset = mapping->offset,
            .size = mapping->end - mapping->start,
            .mode = mode,
        };
        *slot = (struct cached_region){mapping, mode, block_store_region(store, &key)};
    }
    return slot->region;
}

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

static bool lacks_binary(const struct mapping *mapping)
{
    return !mapping->patch.data && !dso_holds_code(mapping->dso);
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
    struct block_store *store = decoder->setup->blocks;
    struct code_region *region = region_of(decoder->cache, store, mapping, state->mode.exec);
    uint64_t position = ip - mapping->start;
    struct error *error = region ? NULL : error_no_memory();
    if (region && !(block = region_find_block(region, position)) && !lacks_binary(mapping))
        error = region_add_block(store, region, position, mapping_code(mapping, ip), &block);
    if (error)
        decoder->failure = error;
    return block;
}

/* Finds the block at the current address, and caches and links it. Returns false on failure. */
bool locate_enter(struct decoder *decoder)
{
    const struct decode_setup *setup = decoder->setup;
    uint64_t ip = decoder->state.ip;
    const struct block *block = locate_block(decoder, ip);
    const struct block *source = decoder->source;
    decoder->block = block;
    decoder->done = decoder->done_size = 0;
    decoder->source = NULL;

    /* Without a link or a cache entry, the fast path leaves these branches to the core. */
    if (block && ip != setup->switch_address && ip != setup->switch_report_address) {
        block_cache_put(decoder->cache, space_of(decoder, ip), ip, block);
        if (source && !source->skips_ptwrite_signature)
            block_link(setup->blocks, source, decoder->source_edge, block);
    }
    return block;
}

/* A guess may go where the trace does not, so the note is left to whoever takes the batch. */
static void list_missing(struct decoder *decoder, struct dso *dso)
{
    vec_for_each (listed, &decoder->batch->missing) {
        if (*listed == dso)
            return;
    }
    if (!vec_push(&decoder->batch->missing, dso))
        decoder->failure = error_no_memory();
}

/* Reports that there is no code at the current address. */
void locate_fail(struct decoder *decoder)
{
    const struct mapping *mapping = locate_mapping(decoder, decoder->state.ip);
    if (mapping && lacks_binary(mapping)) {
        decoder->step.missing = mapping->dso;
        list_missing(decoder, mapping->dso);
    }
    sync_lose(decoder, TRACE_ERROR_NO_INSTRUCTION);
}

/* Moves to `ip`, which lies along an edge of `from` unless that is NULL. */
void locate_leave(struct decoder *decoder, const struct block *from, enum block_edge edge,
                  uint64_t ip)
{
    decoder->state.ip = ip;
    decoder->block = from ? block_follow(from, edge) : NULL;
    decoder->done = decoder->done_size = 0;
    decoder->source = decoder->block ? NULL : from;
    decoder->source_edge = edge;
}
