/*
 * What one worker remembers of the code, so that it takes no lock and repeats no work: the block at
 * an address, and the paths that packets lead along. No output may depend on what is remembered.
 */
#ifndef PTSCOPE_DECODE_CACHE_H
#define PTSCOPE_DECODE_CACHE_H

#include "image/block.h"
#include "machine/machine.h"

enum {
    BLOCK_CACHE_BITS = 13,
    REGION_CACHE_SIZE = 64,
    PATH_CACHE_SIZE = 4096,
    DISPLACED_PATHS = 1024,
    PATH_ENTRIES = 8,
    PATH_MOST_WORDS = 2 * PATH_ENTRIES, /* how far a path may write past the flow's end */
};

/* Under `only_addresses`, a path's entries are offsets from its start, with this added. */
#define PATH_OFFSET_BIAS (1U << 31)

/* What a path does besides moving the address. The commonest paths do none of these. */
enum path_effect {
    PATH_CALLS = 1 << 0,       /* one of its blocks ends in a direct call */
    PATH_RETURNS = 1 << 1,     /* it ends in a compressed return */
    PATH_TAKES_TIP = 1 << 2,   /* it ends in the branch that a TIP is for... */
    PATH_TIP_CALLS = 1 << 3,   /* ...which may be a call... */
    PATH_TIP_RETURNS = 1 << 4, /* ...or a return */
    PATH_LEAVES_BITS = 1 << 5, /* it ends before its TNT is used up */
    PATH_CROSSES = 1 << 6,     /* it goes on in another region, so it holds only in one place */
};

/* Each of these counts the instructions from the start of a packet's path. */
struct packet_lead {
    uint16_t instructions; /* those of the direct branches that come before the packet is used */
    uint16_t to_first_use; /* up to the branch after them, which is the first to use it */
};

/*
 * A path is the blocks that one packet leads through from one block, as far as that is the same
 * every time. Unless it crosses to another region, it holds wherever its first block is mapped. It
 * never ends in a direct branch.
 */
struct path_summary {
    _Alignas(64) const struct block *first; /* NULL in an empty slot */
    const struct block *next;               /* the block after it, unless it ends indirectly */
    int32_t distance; /* from its start to `next`, or else to the start of its last block */
    int32_t cost;     /* what it takes off the progress of fast/round.h */
    struct packet_lead lead;
    uint8_t lead_words; /* what its lead adds to the flow */
    uint8_t words;      /* what its `entries` add to the flow */
    uint8_t effects;    /* as enum path_effect */
    uint8_t rest;       /* the bits that it leaves, as a short TNT */
    uint32_t entries[PATH_ENTRIES];
};

/* This is the rest of what is known of a path, which is needed less often. */
struct path_details {
    _Alignas(64) const struct block *last;
    const struct block *call; /* the block of PATH_CALLS */
    int64_t to_return;        /* from the path's start to where that call returns */
    int64_t lead_distance;    /* from the path's start to the block after its lead */
    uint64_t code_key;        /* these two say where a path with PATH_CROSSES starts */
    uint64_t ip;
    size_t position; /* that of the slot that is tried first for it */
};

struct path_cache {
    struct path_summary summaries[PATH_CACHE_SIZE + DISPLACED_PATHS];
    struct path_details details[PATH_CACHE_SIZE + DISPLACED_PATHS];
    const struct path_summary *taken; /* the last that the running loop has taken, or NULL */
    /* These keep paths from costing more than they save. See fast/path_loop.c. */
    int64_t debt;
    uintptr_t paused_until;
};

/* It starts as zeros, and serves one setup. */
struct block_cache {
    struct path_cache paths;
    struct cached_block {
        _Alignas(32) uint64_t ip;
        uint64_t code_key; /* 0 in an empty slot */
        const struct block *block;
    } blocks[1 << BLOCK_CACHE_BITS];
    struct cached_region {
        const struct mapping *mapping;
        enum exec_mode mode;
        struct code_region *region;
    } regions[REGION_CACHE_SIZE];
};

/*
 * Returns one number for all that decides which block lies at an address, but that address. It also
 * says whether `ip` is the kernel's, so a lookup by it finds nothing on the other side.
 */
static inline uint64_t code_key_of(const struct space *space, uint64_t ip, unsigned mode)
{
    return (uintptr_t)space << 4 | mode << 2 | (is_kernel_address(ip) ? 2U : 0U) | 1;
}

static inline struct cached_block *block_cache_slot(struct block_cache *cache, uint64_t ip)
{
    return &cache->blocks[ip * 0x9e3779b97f4a7c15 >> (64 - BLOCK_CACHE_BITS)];
}

static inline bool cached_block_is(const struct cached_block *slot, uint64_t code_key, uint64_t ip)
{
    return likely(slot->ip == ip) && likely(slot->code_key == code_key);
}

static inline const struct block *block_cache_find(struct block_cache *cache, uint64_t code_key,
                                                   uint64_t ip)
{
    const struct cached_block *slot = block_cache_slot(cache, ip);
    return cached_block_is(slot, code_key, ip) ? slot->block : NULL;
}

static inline const struct block *
block_cache_get(struct block_cache *cache, const struct space *space, uint64_t ip, unsigned mode)
{
    return block_cache_find(cache, code_key_of(space, ip, mode), ip);
}

static inline void block_cache_put(struct block_cache *cache, const struct space *space,
                                   uint64_t ip, const struct block *block)
{
    *block_cache_slot(cache, ip) =
        (struct cached_block){ip, code_key_of(space, ip, block->mode), block};
}

#endif
