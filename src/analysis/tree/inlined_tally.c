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

/* The two sums lie apart, since a compiler would add them as one vector, which is slower. */
struct block_counter {
    uint64_t key;       /* The node and the block. It is 0 in a free slot. */
    uint64_t fine_time; /* This is for each of its instructions, summed over the runs. */
    uint32_t runs;
    uint8_t first;
    uint8_t count;
    bool is_indirect;
    uint64_t millicycles; /* Like the time. */
};

struct inlined_tally {
    struct block_counter counters[1 << COUNTER_BITS];
    const struct block_scopes *scopes[1 << COUNTER_BITS];
    uint64_t unsettled; /* No counter has had more runs than this. */
    const struct interval *interval;
    uint64_t fine_time; /* The cost of an instruction in that interval. */
    uint64_t millicycles;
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
        tally->walk.failed |= node == NO_NODE;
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
    uint64_t key = piece_key(node, piece);
    size_t slot = HALF + piece_hash(key, piece) % HALF;
    struct block_counter *counter = &inlined->counters[slot];
    if (counter->key != key || counter->first != piece->first || counter->count != piece->count)
        take_slot(tally, slot, key, piece);
    add_run(counter, inlined->fine_time, inlined->millicycles);
}

static void enter_interval(struct call_tally *tally, const struct interval *interval)
{
    struct inlined_tally *inlined = tally->inlined;
    double pace = interval_pace(interval);
    inlined->interval = interval;
    inlined->fine_time = (uint64_t)(int64_t)(pace * FINE_TIME_UNIT);
    inlined->millicycles =
        (uint64_t)(int64_t)(pace * interval_megahertz(&tally->list->clock, interval));
}

/*
 * Counts whole blocks that have their counters, up to `left` instructions of one span and of the
 * present interval, and returns how many are left. It also counts blocks without inlined code,
 * which is quicker than a branch that cannot be predicted.
 */
static ALWAYS_INLINE uint32_t count_whole_blocks(struct inlined_tally *inlined, uint32_t node,
                                                 const uint32_t **entries, uint32_t left)
{
    const uint64_t fine_time = inlined->fine_time, millicycles = inlined->millicycles;
    const uint32_t *next = *entries;
    while (left) {
        uint32_t entry = *next;
        struct block_counter *counter = &inlined->counters[whole_block_hash(node, entry) % HALF];
        if (unlikely(counter->key != whole_block_key(node, entry) || counter->count > left))
            break;
        left -= counter->count;
        add_run(counter, fine_time, millicycles);
        next = entry_after_whole(next, counter->is_indirect);
    }
    *entries = next;
    return left;
}

/* Gives the walk's next entry a counter. Returns false if it has one, or is no whole block. */
static bool add_whole_counter(struct call_tally *tally, uint32_t node)
{
    uint32_t entry = *tally->walk.next;
    size_t slot = whole_block_hash(node, entry) % HALF;
    if (entry & ENTRY_PART || tally->inlined->counters[slot].key == whole_block_key(node, entry))
        return false;
    struct walked_block block = inlined_walk_block(&tally->walk, entry >> ENTRY_TAG_BITS);
    take_slot(tally, slot, whole_block_key(node, entry),
              &(struct inlined_piece){block.scopes, .count = block.count});
    tally->inlined->counters[slot].is_indirect = block.is_indirect;
    return true;
}

/* Takes whole blocks from the walk. Returns false if inlined_walk_take() must go next. */
static bool walk_whole_blocks(struct call_tally *tally, uint32_t node, uint32_t end)
{
    struct inlined_walk *walk = &tally->walk;
    uint32_t limit = inlined_walk_limit(walk, end);
    if (limit == walk->instructions)
        return false;
    if (walk->interval != tally->inlined->interval)
        enter_interval(tally, walk->interval);
    uint32_t left =
        count_whole_blocks(tally->inlined, node, &walk->next, limit - walk->instructions);
    walk->instructions = limit - left;
    return !left || add_whole_counter(tally, node);
}

static NEVER_INLINE void walk_to(struct call_tally *tally, uint32_t node, uint32_t end)
{
    struct inlined_walk *walk = &tally->walk;
    while (walk->instructions < end) {
        if (walk_whole_blocks(tally, node, end))
            continue;
        struct inlined_piece piece = inlined_walk_take(walk, end);
        if (piece.interval != tally->inlined->interval)
            enter_interval(tally, piece.interval);
        if (piece.scopes)
            count_piece(tally, node, &piece);
    }
}

void call_tally_count_inlined(struct call_tally *tally, uint32_t node, const struct stack_op *op)
{
    if (tally->passed)
        op_skip_inlined(tally->list, tally->passed, &tally->walk);
    walk_to(tally, node, op_instructions(tally->list, op));
}

void call_tally_count_inlined_between(struct call_tally *tally, uint32_t node,
                                      const struct stack_op *op, const struct op_time *time)
{
    const struct interval *interval = &tally->list->clock.intervals.items[time->interval];
    const uint32_t *next = op[-1].entry;
    if (unlikely(!next || op[-1].mark != op->mark || time[-1].interval != time->interval ||
                 interval != tally->inlined->interval)) {
        tally->passed = op - 1;
        call_tally_count_inlined(tally, node, op);
        return;
    }
    uint32_t left =
        count_whole_blocks(tally->inlined, node, &next, time->instructions - time[-1].instructions);
    if (likely(!left))
        return;
    inlined_walk_jump(&tally->walk, time->instructions - left, next,
                      &tally->walk.view->batch->marks.items[op->mark], interval);
    walk_to(tally, node, time->instructions);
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
    return !tally->walk.failed;
}

struct error *call_tally_begin_batch(struct call_tally *tally, struct function_table *functions,
                                     const struct batch_view *view)
{
    tally->list = view->ops;
    tally->has_inlined = function_table_follows_inlined(functions) && view->ops->has_inlined;
    if (!tally->has_inlined)
        return NULL;
    if (!tally->inlined)
        tally->inlined = huge_calloc(1, sizeof(*tally->inlined));
    TRY_ALLOC(tally->inlined);
    struct inlined_tally *inlined = tally->inlined;
    if (inlined->unsettled + view->ops->instructions > UINT32_MAX)
        TRY_ALLOC(call_tally_settle_inlined(tally));
    inlined->unsettled += view->ops->instructions;
    inlined->interval = NULL;
    tally->passed = NULL;
    tally->walk.functions = functions;
    inlined_walk_begin(&tally->walk, view, &view->ops->clock);
    TRY_ALLOC(!tally->walk.failed);
    return NULL;
}
