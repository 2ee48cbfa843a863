/* Maps an address to its block. Each worker has a cache of its own, so a hit takes no lock. */
#ifndef PTSCOPE_DECODE_BLOCK_CACHE_H
#define PTSCOPE_DECODE_BLOCK_CACHE_H

#include "image/block.h"
#include "machine/space.h"

enum {
    BLOCK_CACHE_BITS = 13,
    REGION_CACHE_SIZE = 64,
};

/* Both tables are direct-mapped. All zeros is an empty cache. */
struct block_cache {
    struct cached_block {
        uint64_t ip;
        const struct space *space;
        const struct block *block;
        uint64_t mode;
    } blocks[1 << BLOCK_CACHE_BITS];
    struct cached_region {
        const struct mapping *mapping;
        enum exec_mode mode;
        struct code_region *region;
    } regions[REGION_CACHE_SIZE];
};

static inline struct cached_block *block_cache_slot(struct block_cache *cache, uint64_t ip)
{
    return &cache->blocks[ip * 0x9e3779b97f4a7c15 >> (64 - BLOCK_CACHE_BITS)];
}

static inline const struct block *
block_cache_get(struct block_cache *cache, const struct space *space, uint64_t ip, unsigned mode)
{
    const struct cached_block *slot = block_cache_slot(cache, ip);
    return likely(slot->ip == ip && slot->space == space && slot->mode == mode) ? slot->block
                                                                                : NULL;
}

static inline void block_cache_put(struct block_cache *cache, const struct space *space,
                                   uint64_t ip, const struct block *block)
{
    *block_cache_slot(cache, ip) = (struct cached_block){ip, space, block, block->mode};
}

#endif
