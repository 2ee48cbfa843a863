#include "decode/block_cache.h"

#include "base/map.h"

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

struct error *block_cache_load(struct block_cache *cache, struct block_store *store,
                               const struct mapping *mapping, uint64_t ip, enum exec_mode mode,
                               const struct block **block)
{
    struct code_region *region = region_of(cache, store, mapping, mode);
    if (!region)
        return error_no_memory();
    uint64_t position = ip - mapping->start;
    *block = region_find_block(region, position);
    if (*block)
        return NULL;
    return region_add_block(store, region, position, mapping_code(mapping, ip), block);
}
