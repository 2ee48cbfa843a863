#include "image/block.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/arena.h"
#include "base/map.h"

enum {
    MAX_INSTRUCTIONS = UINT8_MAX,
    CACHE_LINE = 64,
};

/* What an emulated PTWRITE jumps over: UD2 and a name. See perf-intel-pt(1). */
static const char ptwrite_signature[16] = "\x0f\x0bperf,ptwrite  ";

struct code_region {
    struct region_key key;
    struct code_region *same_hash;
    pthread_mutex_t lock;
    struct map blocks; /* by position */
};

/* A region's lock is taken before this one. */
struct block_index {
    pthread_mutex_t lock;
    struct map regions; /* by the hash of their key */
    struct arena arena;
    uint32_t block_count;
};

struct error *block_store_create(struct block_store **store)
{
    struct block_store *created = calloc(1, sizeof(*created));
    struct block_index *index = calloc(1, sizeof(*index));
    if (!created || !index) {
        free(created);
        free(index);
        return error_no_memory();
    }
    pthread_mutex_init(&index->lock, NULL);
    created->index = index;
    *store = created;
    return NULL;
}

void block_store_destroy(struct block_store *store)
{
    if (!store)
        return;
    struct block_index *index = store->index;
    for (size_t i = 0; i < index->regions.capacity; i++) {
        for (struct code_region *region = index->regions.slots[i].value; region;
             region = region->same_hash) {
            map_deinit(&region->blocks);
            pthread_mutex_destroy(&region->lock);
        }
    }
    for (size_t i = 0; i < ARRAY_SIZE(store->pages) && store->pages[i]; i++)
        free(store->pages[i]);
    map_deinit(&index->regions);
    arena_deinit(&index->arena);
    pthread_mutex_destroy(&index->lock);
    free(index);
    free(store);
}

static struct code_region *find_or_add_region(struct block_index *index,
                                              const struct region_key *key)
{
    uint64_t hash = hash_bytes(key, sizeof(*key));
    struct code_region *first = map_get(&index->regions, hash);
    for (struct code_region *region = first; region; region = region->same_hash) {
        if (memcmp(&region->key, key, sizeof(*key)) == 0)
            return region;
    }

    struct code_region *region = arena_alloc(&index->arena, sizeof(*region));
    if (!region || !map_put(&index->regions, hash, region))
        return NULL;
    region->key = *key;
    region->same_hash = first;
    pthread_mutex_init(&region->lock, NULL);
    return region;
}

struct code_region *block_store_region(struct block_store *store, const struct region_key *key)
{
    pthread_mutex_lock(&store->index->lock);
    struct code_region *region = find_or_add_region(store->index, key);
    pthread_mutex_unlock(&store->index->lock);
    return region;
}

const struct block *region_find_block(struct code_region *region, uint64_t position)
{
    pthread_mutex_lock(&region->lock);
    const struct block *block = map_get(&region->blocks, position);
    pthread_mutex_unlock(&region->lock);
    return block;
}

/* Stops at a branch, before what is no instruction, or once `room` bytes are used up. */
static void disassemble(struct code_bytes code, uint64_t room, struct block *block, uint8_t *sizes)
{
    struct insn insn = {.kind = INSN_OTHER};
    while (insn.kind == INSN_OTHER && block->count < MAX_INSTRUCTIONS && block->size < room &&
           insn_decode(code, block->mode, &insn)) {
        sizes[block->count++] = insn.size;
        block->size += insn.size;
        block->last_size = insn.size;
        block->kind = (uint8_t)insn.kind;
        block->displacement = insn.displacement;
        code = (struct code_bytes){code.data + insn.size, code.size - insn.size};
    }

    block->skips_ptwrite_signature =
        block->kind != INSN_CONDITIONAL && block->displacement == sizeof(ptwrite_signature) &&
        code.size >= sizeof(ptwrite_signature) &&
        memcmp(code.data, ptwrite_signature, sizeof(ptwrite_signature)) == 0;
}

/* Gives the block an id and its lasting place. NULL if memory or ids ran out. */
static struct block *place_block(struct block_store *store, const struct block *draft,
                                 struct block_source source)
{
    struct block_index *index = store->index;
    uint32_t id = index->block_count;
    if (id >> BLOCK_ID_BITS)
        return NULL;
    struct block_page **page = &store->pages[id >> BLOCK_PAGE_BITS];
    if (!*page)
        *page = aligned_alloc(CACHE_LINE, sizeof(**page));
    source.sizes = arena_copy(&index->arena, source.sizes, draft->count);
    if (!*page || !source.sizes)
        return NULL;

    struct block *block = &(*page)->blocks[id % BLOCKS_PER_PAGE];
    memcpy(block, draft, sizeof(*block));
    block->id = index->block_count++;
    (*page)->sources[id % BLOCKS_PER_PAGE] = source;
    return block;
}

struct error *region_add_block(struct block_store *store, struct code_region *region,
                               uint64_t position, struct code_bytes code,
                               const struct block **block)
{
    uint8_t sizes[MAX_INSTRUCTIONS];
    struct block draft = {.mode = (uint8_t)region->key.mode};
    disassemble(code, region->key.size - position, &draft, sizes);
    *block = NULL;
    if (draft.count == 0)
        return NULL;

    pthread_mutex_lock(&region->lock);
    struct block *placed = map_get(&region->blocks, position);
    if (!placed) {
        pthread_mutex_lock(&store->index->lock);
        placed =
            place_block(store, &draft, (struct block_source){region, position, code.data, sizes});
        pthread_mutex_unlock(&store->index->lock);
        if (placed && !map_put(&region->blocks, position, placed))
            placed = NULL;
    }
    pthread_mutex_unlock(&region->lock);

    *block = placed;
    return placed ? NULL : error_no_memory();
}

void block_link(const struct block_store *store, const struct block *from, enum block_edge edge,
                const struct block *to)
{
    const struct block_source *origin = block_source(store, from);
    const struct block_source *target = block_source(store, to);
    if (origin->region == target->region &&
        origin->position + block_distance(from, edge) == target->position)
        atomic_store_explicit(&((struct block *)from)->links[edge], to, memory_order_release);
}
