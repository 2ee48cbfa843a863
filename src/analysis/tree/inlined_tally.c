/*
 * Moves the cost of inlined code from the node of its function to that of its scope.
 *
 * A block may be in many scopes, and runs often. So its runs on each node are first only counted,
 * in a cache, and are shared out when another block takes the slot.
 */
#include "analysis/tree/call_tally.h"

enum {
    COUNTER_BITS = 16,
    HALF = 1 << (COUNTER_BITS - 1),
};

struct block_counter {
    uint64_t key; /* The node and the block. It is 0 in a free slot. */
    uint8_t first;
    uint8_t count;
    uint32_t runs;
    /* These are for each of its instructions, summed over the runs. */
    uint64_t fine_time;
    uint64_t millicycles;
};

struct inlined_tally {
    struct inlined_walk walk;
    uint64_t unsettled; /* No counter has had more runs than this. */
    const struct interval *interval;
    uint64_t fine_time; /* The cost of an instruction in that interval. */
    uint64_t millicycles;
    struct block_counter counters[1 << COUNTER_BITS];
    const struct block_scopes *scopes[1 << COUNTER_BITS];
};

static void share_out(struct call_tally *tally, size_t slot)
{
    struct inlined_tally *inlined = tally->inlined;
    struct block_counter counter = inlined->counters[slot];
    const struct block_scopes *scopes = inlined->scopes[slot];
    inlined->counters[slot].key = 0;
    uint32_t host = (uint32_t)(counter.key >> 32) - 1;
    for (size_t i = 0; counter.key && scopes && i < scopes->count; i++) {
        struct scope_run run = scope_run_within(scopes->runs[i], counter.first, counter.count);
        if (!run.count || run.scope->host != tally->store.nodes.items[host].function)
            continue;
        uint32_t node = node_store_child(&tally->store, host, run.scope);
        inlined->walk.failed |= node == NO_NODE;
        if (node == NO_NODE)
            return;
        struct cost cost = {.instructions = (uint64_t)counter.runs * run.count,
                            .millicycles = counter.millicycles * run.count};
        struct stored_node *nodes = tally->store.nodes.items;
        nodes[node].self = cost_plus(nodes[node].self, cost);
        nodes[host].self = cost_minus(nodes[host].self, cost);
        nodes[node].self.fine_time += counter.fine_time * run.count;
    }
}

static NEVER_INLINE void take_slot(struct call_tally *tally, size_t slot, uint64_t key,
                                   const struct inlined_piece *piece)
{
    share_out(tally, slot);
    tally->inlined->counters[slot] =
        (struct block_counter){.key = key, .first = piece->first, .count = piece->count};
    tally->inlined->scopes[slot] = piece->scopes;
}

static ALWAYS_INLINE void add_run(struct block_counter *counter, uint64_t fine_time,
                                  uint64_t millicycles)
{
    counter->runs++;
    counter->fine_time += fine_time;
    counter->millicycles += millicycles;
}

/* The second half of the slots is for these, so that a whole block need only compare its key. */
static void count_piece(struct call_tally *tally, uint32_t node, const struct inlined_piece *piece)
{
    struct inlined_tally *inlined = tally->inlined;
    uint64_t key = (node + 1ULL) << 32 | piece->block;
    size_t slot =
        HALF + hash_u64(key ^ (uint64_t)(piece->first * 256U + piece->count) << 48) % HALF;
    struct block_counter *counter = &inlined->counters[slot];
    if (counter->key != key || counter->first != piece->first || counter->count != piece->count)
        take_slot(tally, slot, key, piece);
    add_run(counter, inlined->fine_time, inlined->millicycles);
}

/*
 * Does what inlined_walk_take() would, for as long as the entries are whole and known blocks. It
 * also counts those without inlined code, which is quicker than a branch that cannot be predicted.
 */
static ALWAYS_INLINE void count_whole_blocks(struct call_tally *tally, uint32_t node, uint32_t end)
{
    struct inlined_tally *inlined = tally->inlined;
    struct inlined_walk *walk = &inlined->walk;
    uint32_t limit = inlined_walk_limit(walk, end), left = limit - walk->instructions;
    if (walk->rest.count || limit < walk->instructions || walk->interval != inlined->interval)
        return;
    const struct walked_block *blocks = walk->blocks.items;
    const uint32_t *next = walk->next, *span_end = walk->end;
    const uint64_t fine_time = inlined->fine_time, millicycles = inlined->millicycles;
    const uint64_t node_key = (node + 1ULL) << 32;
    /* The blocks of a function have close ids, and so get close slots. */
    const uint32_t first_slot = node * 0x9e3779b9U >> (32 - COUNTER_BITS);
    while (next < span_end) {
        uint32_t entry = *next, id = entry >> ENTRY_TAG_BITS;
        const struct walked_block *block = &blocks[id];
        if (unlikely(entry & ENTRY_PART || block->count - 1U >= left))
            break;
        left -= block->count;
        size_t slot = (first_slot + id) % HALF;
        if (unlikely(inlined->counters[slot].key != (node_key | id)))
            take_slot(tally, slot, node_key | id,
                      &(struct inlined_piece){block->scopes, .count = block->count});
        add_run(&inlined->counters[slot], fine_time, millicycles);
        next++;
        if (unlikely(block->is_indirect)) {
            /* As a conditional move, this would make each entry wait for the block before it. */
            __asm__("");
            next += (entry & ENTRY_TAKEN) * ENTRY_ADDRESS_WORDS;
        }
    }
    walk->next = next;
    walk->instructions = limit - left;
}

bool call_tally_ask_described(struct call_tally *tally, const struct function *function)
{
    struct dso *dso = function->module->dso;
    uint64_t until = 0;
    /* With debug information, a unit or a function would end within reach. */
    bool is_undescribed =
        !dso || function->entry == NO_ENTRY ||
        (!dso_find_inlined(dso, function->entry, &until) && until - function->entry > UINT32_MAX);
    while (tally->described.count <= function->index) {
        if (!vec_push(&tally->described, NOT_ASKED))
            return !is_undescribed;
    }
    tally->described.items[function->index] = is_undescribed ? UNDESCRIBED : MAY_BE_DESCRIBED;
    return !is_undescribed;
}

void call_tally_count_inlined(struct call_tally *tally, uint32_t node, const struct stack_op *op)
{
    struct inlined_tally *inlined = tally->inlined;
    struct inlined_walk *walk = &inlined->walk;
    uint32_t end = op_instructions(tally->list, op);
    if (tally->passed)
        op_skip_inlined(tally->list, tally->passed, walk);
    while (walk->instructions < end) {
        count_whole_blocks(tally, node, end);
        if (walk->instructions == end)
            return;
        struct inlined_piece piece = inlined_walk_take(walk, end);
        if (piece.interval != inlined->interval) {
            inlined->interval = piece.interval;
            double pace = interval_pace(piece.interval);
            inlined->fine_time = (uint64_t)(int64_t)(pace * FINE_TIME_UNIT);
            inlined->millicycles =
                (uint64_t)(int64_t)(pace * interval_megahertz(&tally->list->clock, piece.interval));
        }
        if (piece.scopes)
            count_piece(tally, node, &piece);
    }
}

bool call_tally_settle_inlined(struct call_tally *tally)
{
    if (!tally->inlined)
        return true;
    for (size_t slot = 0; slot < ARRAY_SIZE(tally->inlined->counters); slot++) {
        if (tally->inlined->counters[slot].key)
            share_out(tally, slot);
    }
    tally->inlined->unsettled = 0;
    return !tally->inlined->walk.failed;
}

struct error *call_tally_begin_batch(struct call_tally *tally, struct function_table *functions,
                                     const struct batch_view *view)
{
    tally->list = view->ops;
    tally->has_inlined = function_table_follows_inlined(functions) && view->ops->has_inlined;
    if (!tally->has_inlined)
        return NULL;
    if (!tally->inlined)
        tally->inlined = calloc(1, sizeof(*tally->inlined));
    TRY_ALLOC(tally->inlined);
    struct inlined_tally *inlined = tally->inlined;
    if (inlined->unsettled + view->ops->instructions > UINT32_MAX)
        TRY_ALLOC(call_tally_settle_inlined(tally));
    inlined->unsettled += view->ops->instructions;
    inlined->interval = NULL;
    tally->passed = NULL;
    inlined->walk.functions = functions;
    inlined_walk_begin(&inlined->walk, view, &view->ops->clock);
    TRY_ALLOC(!inlined->walk.failed);
    return NULL;
}

void inlined_tally_destroy(struct inlined_tally *inlined)
{
    if (!inlined)
        return;
    inlined_walk_deinit(&inlined->walk);
    free(inlined);
}
