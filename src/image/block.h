/*
 * Blocks: runs of instructions that end at the first branch.
 *
 * A block is disassembled once and never changes, but for its links, which are set once. It
 * belongs to a region, a range of one version of a binary's code in one execution mode, and holds
 * no address: every process that maps the range shares it, wherever it is mapped. Threads race to
 * create blocks, so ids and the presence of links must never affect a result.
 */
#ifndef PTSCOPE_IMAGE_BLOCK_H
#define PTSCOPE_IMAGE_BLOCK_H

#include <stdatomic.h>

#include "base/error.h"
#include "image/insn.h"

enum block_edge {
    EDGE_NEXT,  /* the instruction after the block, which is also where its call returns */
    EDGE_TAKEN, /* the target of its direct branch */
};

/* This is what the decoder's inner loop reads. Two blocks fit a cache line. */
struct block {
    _Atomic(const struct block *) links[2]; /* by edge; NULL until first followed */
    uint32_t id;
    int32_t displacement;
    uint16_t size;
    uint8_t count;
    uint8_t kind;      /* of the last instruction */
    uint8_t last_size; /* likewise */
    uint8_t mode;
    uint8_t outer_edges; /* a bit for each edge that leaves the region, and so gets no link */
    bool has_repeat : 1; /* one of its instructions is a string instruction with REP */
    bool skips_ptwrite_signature : 1; /* the jump that starts an emulated PTWRITE */
};

/* This is the rest of what is known of a block, which is needed less often. */
struct block_source {
    const struct code_region *region;
    uint64_t position; /* in the region */
    const uint8_t *code;
    const uint8_t *sizes; /* of each instruction */

    /* These members are private to the store. */
    const struct block *block;
    const struct block_source *same_bucket;
    uint8_t few_sizes[16];
};

enum {
    BLOCK_ID_BITS = 30,
    BLOCK_PAGE_BITS = 16,
    BLOCKS_PER_PAGE = 1 << BLOCK_PAGE_BITS,
};

struct block_page {
    struct block blocks[BLOCKS_PER_PAGE];
    struct block_source sources[BLOCKS_PER_PAGE];
};

struct block_store {
    struct block_page *pages[1 << (BLOCK_ID_BITS - BLOCK_PAGE_BITS)];
    struct block_index *index;
};

struct region_key {
    struct dso *dso;
    const uint8_t *patch;
    uint64_t offset;
    uint64_t size;
    uint64_t mode;
};

MUST_USE struct error *block_store_create(struct block_store **store);
void block_store_destroy(struct block_store *store);

/* Returns a number above any id that the calling thread has seen. It never shrinks. */
size_t block_store_count(const struct block_store *store);

/* Returns NULL if memory ran out. */
struct code_region *block_store_region(struct block_store *store, const struct region_key *key);

/* Returns NULL if the block has not been created yet. */
const struct block *region_find_block(struct code_region *region, uint64_t position);

/* Makes the block at `position`, where `code` starts. `block` is NULL if that is no instruction. */
MUST_USE struct error *region_add_block(struct block_store *store, struct code_region *region,
                                        uint64_t position, struct code_bytes code,
                                        const struct block **block);

/* Returns the binary that a block is from, and its offset there. */
struct dso *block_origin(const struct block_store *store, const struct block *block,
                         uint64_t *offset);

/* Links the blocks if `to` is what lies along that edge, in the same region. */
void block_link(const struct block_store *store, const struct block *from, enum block_edge edge,
                const struct block *to);

static inline const struct block *block_follow(const struct block *block, enum block_edge edge)
{
    return atomic_load_explicit(&block->links[edge], memory_order_acquire);
}

static inline const struct block *block_by_id(const struct block_store *store, uint32_t id)
{
    return &store->pages[id >> BLOCK_PAGE_BITS]->blocks[id % BLOCKS_PER_PAGE];
}

static inline const struct block_source *block_source(const struct block_store *store,
                                                      const struct block *block)
{
    return &store->pages[block->id >> BLOCK_PAGE_BITS]->sources[block->id % BLOCKS_PER_PAGE];
}

/* Returns where a block's last instruction starts. */
static inline unsigned block_branch_offset(const struct block *block)
{
    return block->size - block->last_size;
}

/* Returns the bytes of a block's last instruction. */
static inline const uint8_t *block_last_code(const struct block_store *store,
                                             const struct block *block)
{
    return block_source(store, block)->code + block_branch_offset(block);
}

/* Returns the distance from the block's start to what lies along an edge. */
static inline uint64_t block_distance(const struct block *block, enum block_edge edge)
{
    return block->size + ((uint64_t)block->displacement & -(uint64_t)edge);
}

#endif
