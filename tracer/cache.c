#include "cache.h"

#include <sys/mman.h>

#include "channel.h"
#include "ranges.h"
#include "regions.h"
#include "trigger.h"

enum {
    BUCKET_BITS = 16,
    PAGE_BUCKET_COUNT = 1 << 14,
    EDGES_IN_GROUP = 1 << 12,
    TABLE_SIZE = LOOKUP_TABLE_ENTRIES * sizeof(uint8_t *),
    /* More than one translation takes from the arena. */
    ARENA_ROOM = EDGES_IN_GROUP * sizeof(struct edge) + 24576,
    PLAN_COUNT = 256,
    /* About 100 MB. A recording that waits for snapshots may go on for days. */
    MOST_DISCARDED_EDGES = 1 << 18,
};

/* Says that a block has an instruction in a page. */
struct page_entry {
    struct page_entry *next;
    uint64_t page;
    struct block *block;
};

static struct cache {
    struct block *_Atomic buckets[1 << BUCKET_BITS];
    struct page_entry *pages[PAGE_BUCKET_COUNT];
    struct edge *edge_groups[TRACER_MAX_EDGES / EDGES_IN_GROUP];
    uint32_t edge_count;
    uint32_t discarded_edges;
    bool has_generated;
    uint8_t *table_mapping;
    const uint8_t **table;               /* of landing pads */
    struct block_plan plans[PLAN_COUNT]; /* by a hash of the address. One may replace another */
    struct draft draft;
} * cache;

bool cache_init(void)
{
    if (!arena_reserve(sizeof(*cache)))
        return false;
    cache = arena_take(sizeof(*cache));
    cache->edge_count = TRACER_FIRST_EDGE;
    cache->table_mapping = memory_map(0, 2 * (size_t)TABLE_SIZE, PROT_READ | PROT_WRITE);
    if (!cache->table_mapping)
        return false;
    cache->table = pointer_to(ROUND_UP((uint64_t)cache->table_mapping, TABLE_SIZE));
    for (size_t i = 0; i < LOOKUP_TABLE_ENTRIES; i++)
        cache->table[i] = stub_lookup;
    /* A ban on executable memory should show before anything depends on it. */
    return regions_choose(0);
}

void cache_release(void)
{
    if (cache && cache->table_mapping)
        memory_unmap(cache->table_mapping, 2 * (size_t)TABLE_SIZE);
    cache = NULL;
    regions_release();
    arena_release();
}

static size_t hash(uint64_t address)
{
    return address * 0x9e3779b97f4a7c15 >> (64 - BUCKET_BITS);
}

static struct block *_Atomic *bucket_of(uint64_t address)
{
    return &cache->buckets[hash(address)];
}

struct block *cache_find(uint64_t address, bool is_alone)
{
    struct block *block = *bucket_of(address);
    while (block && (block->described.address != address || block->is_alone != is_alone))
        block = block->next_in_bucket;
    return block;
}

struct edge *cache_edge(uint32_t id)
{
    return &cache->edge_groups[id / EDGES_IN_GROUP][id % EDGES_IN_GROUP];
}

uint64_t block_address_of(const struct block *block, uint32_t instruction)
{
    uint64_t ip = block->described.address;
    for (uint32_t i = 0; i < instruction; i++)
        ip = tracer_next(&block->instructions[i], ip);
    return ip;
}

static const uint8_t *generated_bytes(const struct block *block)
{
    return (const uint8_t *)(block->instructions + block->described.count);
}

bool block_has_changed(const struct block *block)
{
    return memcmp(pointer_to(block->described.address), generated_bytes(block),
                  block->described.generated_size) != 0;
}

const struct block *cache_block_at(uint64_t code)
{
    const struct region *region = regions_find(code);
    size_t low = 0, high = region ? region->block_count : 0;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if ((uint64_t)region->blocks[middle]->entry <= code)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? region->blocks[low - 1] : NULL;
}

static void remove_pad(const struct block *block)
{
    const uint8_t **link = &cache->table[(uint16_t)block->described.address];
    while (*link != block->pad_code)
        link = emit_pad_link(*link);
    *link = *emit_pad_link(block->pad_code);
}

void cache_discard(struct block *block)
{
    if (block->is_discarded)
        return;
    block->is_discarded = true;
    cache->discarded_edges += block->edge_count;
    struct block *_Atomic *link = bucket_of(block->described.address);
    while (*link != block)
        link = &(*link)->next_in_bucket;
    *link = block->next_in_bucket;

    for (struct edge *edge = block->incoming; edge; edge = edge->next_incoming) {
        emit_redirect(edge->jump, edge->stub);
        edge->is_linked = false;
    }
    if (block->pad_code)
        remove_pad(block);
}

void cache_replan(struct block *block, const struct block_plan *plan)
{
    cache_discard(block);
    cache->plans[hash(plan->address) % PLAN_COUNT] = *plan;
}

/* Discards the blocks of one bucket of pages that `is_stale` picks, and drops their entries. */
static void sweep(uint64_t page, bool (*is_stale)(const struct page_entry *, const void *),
                  const void *context)
{
    for (struct page_entry **link = &cache->pages[page % PAGE_BUCKET_COUNT]; *link;) {
        struct page_entry *entry = *link;
        if (!entry->block->is_discarded && is_stale(entry, context))
            cache_discard(entry->block);
        if (entry->block->is_discarded)
            *link = entry->next;
        else
            link = &entry->next;
    }
}

static bool is_in_range(const struct page_entry *entry, const void *context)
{
    const struct tracer_range *range = context;
    uint64_t address = entry->page * TRACER_PAGE_SIZE;
    return address + TRACER_PAGE_SIZE > range->start && address < range->end;
}

void cache_discard_range(uint64_t start, uint64_t end)
{
    uint64_t first = start / TRACER_PAGE_SIZE;
    uint64_t count = MIN((end - 1) / TRACER_PAGE_SIZE + 1 - first, PAGE_BUCKET_COUNT);
    for (uint64_t i = 0; i < count; i++)
        sweep(first + i, is_in_range, &(struct tracer_range){.start = start, .end = end});
}

static bool is_generated(const struct page_entry *entry, const void *context)
{
    (void)context;
    return entry->block->described.generated_size;
}

void cache_discard_generated(void)
{
    for (uint64_t page = 0; cache->has_generated && page < PAGE_BUCKET_COUNT; page++)
        sweep(page, is_generated, NULL);
    cache->has_generated = false;
}

/*
 * The recording keeps only the newest bytes of an address. If older ones came back, their block
 * would pass its guard and run unannounced.
 */
static bool contradicts(const struct page_entry *entry, const void *context)
{
    const struct draft *draft = context;
    const struct tracer_block *old = &entry->block->described;
    uint64_t start = MAX(old->address, draft->plan.address);
    uint64_t end =
        MIN(old->address + old->generated_size, draft->plan.address + draft->generated_size);
    return start < end &&
           memcmp(generated_bytes(entry->block) + (start - old->address),
                  draft->generated + (start - draft->plan.address), end - start) != 0;
}

static void add_to_page(struct block *block, uint64_t page)
{
    struct page_entry **bucket = &cache->pages[page % PAGE_BUCKET_COUNT];
    if (*bucket && (*bucket)->block == block && (*bucket)->page == page)
        return;
    if (block->described.generated_size)
        sweep(page, contradicts, &cache->draft);
    struct page_entry *entry = arena_take(sizeof(*entry));
    *entry = (struct page_entry){*bucket, page, block};
    *bucket = entry;
}

static void add_to_pages(struct block *block)
{
    uint64_t ip = block->described.address;
    for (uint32_t i = 0; i < block->described.count; i++) {
        add_to_page(block, ip / TRACER_PAGE_SIZE);
        add_to_page(block, (ip + block->instructions[i].size - 1) / TRACER_PAGE_SIZE);
        ip = tracer_next(&block->instructions[i], ip);
    }
}

/* A block's edges lie side by side, so the last few numbers of a group may go unused. */
static struct edge *add_edges(struct block *block, uint32_t count)
{
    uint32_t first = cache->edge_count;
    if (first % EDGES_IN_GROUP + count > EDGES_IN_GROUP)
        first = ROUND_UP(first, EDGES_IN_GROUP);
    if (!cache->edge_groups[first / EDGES_IN_GROUP])
        cache->edge_groups[first / EDGES_IN_GROUP] =
            arena_take(EDGES_IN_GROUP * sizeof(struct edge));
    for (uint32_t id = first; id < first + count; id++)
        *cache_edge(id) = (struct edge){.id = id, .block = block};
    cache->edge_count = first + count;
    return cache_edge(first);
}

/* The recorder hears of a block before any thread can reach it. */
static struct block *add_block(struct thread *thread, struct region *region)
{
    struct draft *draft = &cache->draft;
    size_t list_size = draft->count * sizeof(*draft->instructions);
    struct block *block = arena_take(sizeof(*block) + list_size + draft->generated_size);
    block->edge_count = (uint8_t)emit_count_edges(draft);
    struct edge *edges = add_edges(block, block->edge_count);
    block->remakes = draft->plan.remakes;
    block->chance = draft->plan.chance;
    draft->checks_alignment = thread->context.flags & FLAG_ALIGNMENT;
    block->region = region;
    block->linked_entry = region->out.hot;
    if (trigger_times_call_at(draft->plan.address))
        emit_call_timer(&region->out, edges->id);
    block->entry = region->out.hot;
    block->popped = draft->encodings[draft->count - 1].popped;
    block->is_alone = draft->is_alone;
    block->described = (struct tracer_block){
        .address = draft->plan.address,
        .code = (uint64_t)emit_block(&region->out, draft, edges, cache->table),
        .first_edge = edges->id,
        .count = (uint16_t)draft->count,
        .generated_size = (uint16_t)draft->generated_size,
    };
    memcpy(block->instructions, draft->instructions, list_size);
    memcpy(block->instructions + draft->count, draft->generated, draft->generated_size);
    region->blocks[region->block_count++] = block;
    cache->has_generated |= draft->generated_size != 0;
    add_to_pages(block);

    channel_send(thread, &(struct tracer_message){.type = TRACER_BLOCK, .block = block->described},
                 block->instructions, list_size + draft->generated_size);
    block->next_in_bucket = *bucket_of(draft->plan.address);
    *bucket_of(draft->plan.address) = block;
    return block;
}

/* Nothing is freed while a thread might be in it, so the way to free the cache is to leave it. */
static bool is_full(void)
{
    bool is_mostly_waste = cache->discarded_edges > MOST_DISCARDED_EDGES &&
                           cache->discarded_edges > cache->edge_count / 4 * 3;
    return cache->edge_count >= TRACER_MAX_EDGES - EDGES_IN_GROUP ||
           (process.settings.overwrites && is_mostly_waste);
}

/* Decodes a block into the draft, and finds room for it. */
static enum cache_status prepare(uint64_t address, bool is_alone, struct region **region)
{
    struct tracer_range code = ranges_code_at(address);
    if (!code.flags)
        return CACHE_NO_CODE;
    const struct block_plan *plan = &cache->plans[hash(address) % PLAN_COUNT];
    struct draft *draft = &cache->draft;
    draft->is_alone = is_alone;
    if (plan->address == address && code.flags & TRACER_RANGE_STABLE)
        draft->plan = *plan;
    else
        draft->plan = (struct block_plan){.address = address};
    enum draft_result result = draft_fill(draft, code);
    if (result != DRAFT_DONE)
        return result == DRAFT_USES_GS ? CACHE_USES_GS : CACHE_MUST_STEP;
    if (is_full())
        return CACHE_FULL;
    *region = regions_choose(address);
    return *region && arena_reserve(ARENA_ROOM) ? CACHE_READY : CACHE_NO_MEMORY;
}

/*
 * Ends the code in `from` that leads to a block, and makes the block if it is new. A new one in the
 * same region comes right after that code, which saves a jump.
 */
static void finish_lead_in(struct thread *thread, struct region *from, struct region *region,
                           struct block **block)
{
    bool falls_through = !*block && from == region;
    if (!*block)
        *block = add_block(thread, region);
    if (!falls_through)
        emit_jump(&from->out, (*block)->linked_entry);
}

static void link_edge(struct thread *thread, struct edge *edge, struct region *region,
                      struct block **block)
{
    struct region *from = edge->block->region;
    uint8_t *code = edge->kind == EDGE_DIRECT ? emit_edge(&from->out, edge) : from->out.hot;
    if (edge->kind == EDGE_LOGGED && *block && from == region)
        code = (*block)->linked_entry;
    else
        finish_lead_in(thread, from, region, block);

    edge->is_linked = true;
    edge->next_incoming = (*block)->incoming;
    (*block)->incoming = edge;
    emit_redirect(edge->jump, code);
}

static void add_pad(struct thread *thread, struct region *region, struct block **block)
{
    const uint8_t **chain = &cache->table[(uint16_t)thread->context.ip];
    uint8_t *code = emit_pad(&region->out, thread->context.ip);
    finish_lead_in(thread, region, region, block);
    (*block)->pad_code = code;
    *emit_pad_link(code) = *chain;
    atomic_thread_fence(memory_order_release);
    *chain = code;
}

enum cache_status cache_get(struct thread *thread, struct arrival arrival, struct block **block)
{
    uint64_t address = thread->context.ip;
    *block = cache_find(address, arrival.is_alone);
    struct region *region = *block ? (*block)->region : NULL;
    enum cache_status status = *block ? CACHE_READY : prepare(address, arrival.is_alone, &region);
    if (status != CACHE_READY)
        return status;

    struct edge *edge = arrival.edge;
    bool may_link = trigger_allows_link(address, edge);
    if (may_link && edge && !edge->is_linked && region_has_room(edge->block->region))
        link_edge(thread, edge, region, block);
    else if (may_link && arrival.is_indirect && !(*block && (*block)->pad_code) &&
             region_has_room(region))
        add_pad(thread, region, block);
    else if (!*block)
        *block = add_block(thread, region);
    return CACHE_READY;
}
