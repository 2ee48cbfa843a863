#include "image/block.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/arena.h"
#include "base/map.h"
#include "image/insn.h"

enum {
    MAX_INSTRUCTIONS = UINT8_MAX,
    BUCKET_BYTES = 64, /* of code */
    MAX_BUCKETS = 1 << 17,
};

/* An emulated PTWRITE jumps over these bytes, which are UD2 and a name. See perf-intel-pt(1). */
static const char ptwrite_signature[16] = "\x0f\x0bperf,ptwrite  ";

/* Nearby blocks share a bucket, so code that runs in a row is found in few cache lines. */
struct code_region {
    struct region_key key;
    struct code_region *same_hash;
    size_t bucket_mask;
    _Atomic(const struct block_source *) buckets[];
};

struct block_index {
    pthread_mutex_t lock; /* of the regions, the arena and new pages */
    struct map regions;   /* by the hash of their key */
    struct arena arena;
    _Atomic uint32_t page_count;
    struct insn_memo memo;
    _Atomic uint64_t block_count;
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
        for (struct code_region *region = index->regions.slots[i].value, *next; region;
             region = next) {
            next = region->same_hash;
            free(region);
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

    size_t buckets = 1;
    while (buckets < MAX_BUCKETS && buckets < key->size / BUCKET_BYTES)
        buckets *= 2;
    struct code_region *region = calloc(1, sizeof(*region) + buckets * sizeof(region->buckets[0]));
    if (!region || !map_put(&index->regions, hash, region)) {
        free(region);
        return NULL;
    }
    region->key = *key;
    region->same_hash = first;
    region->bucket_mask = buckets - 1;
    return region;
}

size_t block_store_count(const struct block_store *store)
{
    uint64_t count = atomic_load_explicit(&store->index->block_count, memory_order_relaxed);
    return MIN(count, 1ULL << BLOCK_ID_BITS);
}

struct code_region *block_store_region(struct block_store *store, const struct region_key *key)
{
    pthread_mutex_lock(&store->index->lock);
    struct code_region *region = find_or_add_region(store->index, key);
    pthread_mutex_unlock(&store->index->lock);
    return region;
}

static _Atomic(const struct block_source *) *bucket_of(struct code_region *region,
                                                       uint64_t position)
{
    return &region->buckets[position / BUCKET_BYTES & region->bucket_mask];
}

static const struct block *find_in_bucket(const struct block_source *source, uint64_t position)
{
    while (source && source->position != position)
        source = source->same_bucket;
    return source ? source->block : NULL;
}

const struct block *region_find_block(struct code_region *region, uint64_t position)
{
    return find_in_bucket(atomic_load_explicit(bucket_of(region, position), memory_order_acquire),
                          position);
}

/* Stops at a branch, before what is no instruction, or once `room` bytes are used up. */
static void disassemble(struct insn_memo *memo, struct code_bytes code, uint64_t room,
                        struct block *block, uint8_t *sizes)
{
    struct insn insn = {.kind = INSN_OTHER};
    while (insn.kind == INSN_OTHER && block->count < MAX_INSTRUCTIONS && block->size < room &&
           insn_memo_decode(memo, code, block->mode, &insn)) {
        sizes[block->count++] = insn.size;
        block->size += insn.size;
        block->last_size = insn.size;
        block->has_repeat |= insn_repeats(code.data, insn.size);
        block->kind = (uint8_t)insn.kind;
        block->displacement = insn.displacement;
        code = (struct code_bytes){code.data + insn.size, code.size - insn.size};
    }

    block->skips_ptwrite_signature =
        block->kind != INSN_CONDITIONAL && block->displacement == sizeof(ptwrite_signature) &&
        code.size >= sizeof(ptwrite_signature) &&
        memcmp(code.data, ptwrite_signature, sizeof(ptwrite_signature)) == 0;
}

/* Returns false if memory ran out. */
static bool add_pages_up_to(struct block_store *store, uint32_t page)
{
    struct block_index *index = store->index;
    pthread_mutex_lock(&index->lock);
    uint32_t count = index->page_count;
    while (count <= page && (store->pages[count] = huge_alloc(sizeof(struct block_page))))
        index->page_count = ++count;
    pthread_mutex_unlock(&index->lock);
    return count > page;
}

static const uint8_t *keep_sizes(struct block_index *index, struct block_source *source,
                                 const uint8_t *sizes, size_t count)
{
    if (count <= sizeof(source->few_sizes))
        return memcpy(source->few_sizes, sizes, sizeof(source->few_sizes));
    pthread_mutex_lock(&index->lock);
    const uint8_t *copy = arena_copy(&index->arena, sizes, count);
    pthread_mutex_unlock(&index->lock);
    return copy;
}

/* Gives the block an id and its permanent place. Returns NULL if memory or ids ran out. */
static struct block_source *place_block(struct block_store *store, const struct block *draft,
                                        const uint8_t *sizes)
{
    struct block_index *index = store->index;
    uint64_t id = atomic_fetch_add_explicit(&index->block_count, 1, memory_order_relaxed);
    uint32_t page = (uint32_t)(id >> BLOCK_PAGE_BITS);
    if (id >> BLOCK_ID_BITS || (page >= index->page_count && !add_pages_up_to(store, page)))
        return NULL;

    struct block *block = &store->pages[page]->blocks[id % BLOCKS_PER_PAGE];
    struct block_source *source = &store->pages[page]->sources[id % BLOCKS_PER_PAGE];
    memcpy(block, draft, sizeof(*block));
    block->id = (uint32_t)id;
    source->block = block;
    source->sizes = keep_sizes(index, source, sizes, draft->count);
    return source->sizes ? source : NULL;
}

/* Adds the block to its region and returns it, or the one that another thread added first. */
static const struct block *publish(struct code_region *region, struct block_source *source)
{
    _Atomic(const struct block_source *) *bucket = bucket_of(region, source->position);
    source->same_bucket = *bucket;
    do {
        const struct block *rival = find_in_bucket(source->same_bucket, source->position);
        if (rival)
            return rival;
    } while (!atomic_compare_exchange_weak(bucket, &source->same_bucket, source));
    return source->block;
}

struct error *region_add_block(struct block_store *store, struct code_region *region,
                               uint64_t position, struct code_bytes code,
                               const struct block **block)
{
    uint8_t sizes[MAX_INSTRUCTIONS];
    struct block draft = {.mode = (uint8_t)region->key.mode};
    disassemble(&store->index->memo, code, region->key.size - position, &draft, sizes);
    *block = NULL;
    if (draft.count == 0)
        return NULL;
    for (enum block_edge edge = EDGE_NEXT; edge <= EDGE_TAKEN; edge++) {
        if (position + block_distance(&draft, edge) >= region->key.size)
            draft.outer_edges |= (uint8_t)(1U << edge);
    }

    struct block_source *source = place_block(store, &draft, sizes);
    TRY_ALLOC(source);
    source->region = region;
    source->position = position;
    source->code = code.data;
    *block = publish(region, source);
    return NULL;
}

struct dso *block_origin(const struct block_store *store, const struct block *block,
                         uint64_t *offset)
{
    const struct block_source *source = block_source(store, block);
    *offset = source->region->key.offset + source->position;
    return source->region->key.dso;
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
