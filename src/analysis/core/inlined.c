#include "analysis/core/inlined.h"

#include <assert.h>

void inlined_walk_deinit(struct inlined_walk *walk)
{
    vec_deinit(&walk->blocks);
    map_deinit(&walk->steps);
    arena_deinit(&walk->arena);
}

void inlined_walk_begin(struct inlined_walk *walk, const struct batch_view *view,
                        const struct batch_clock *clock)
{
    walk->failed |= !vec_extend(&walk->blocks, block_store_count(view->setup->blocks));
    walk->view = view;
    walk->interval = clock->intervals.items;
    walk->next_mark = view->batch->marks.items;
    walk->next = walk->end = NULL;
    walk->instructions = 0;
    walk->rest.count = 0;
}

static const struct block_scopes *keep_runs(struct inlined_walk *walk, const struct scope_run *runs,
                                            size_t count)
{
    struct block_scopes *scopes =
        count ? arena_alloc(&walk->arena, sizeof(*scopes) + count * sizeof(*runs)) : NULL;
    walk->failed |= count && !scopes;
    if (scopes) {
        scopes->count = count;
        memcpy(scopes->runs, runs, count * sizeof(*runs));
    }
    return scopes;
}

static struct walked_block learn_block(struct inlined_walk *walk, uint32_t id)
{
    const struct block_store *store = walk->view->setup->blocks;
    const struct block *block = block_by_id(store, id);
    const uint8_t *sizes = block_source(store, block)->sizes;
    uint64_t offset, until = 0;
    struct dso *dso = block_origin(store, block, &offset);

    struct scope_run runs[UINT8_MAX];
    size_t count = 0;
    const struct function *scope = NULL;
    for (uint8_t i = 0; i < block->count; offset += sizes[i++]) {
        if (offset >= until)
            walk->failed |=
                !function_table_find_scope(walk->functions, dso, offset, &scope, &until);
        struct scope_run *last = count ? &runs[count - 1] : NULL;
        if (last && last->scope == scope && last->first + last->count == i)
            last->count++;
        else if (scope)
            runs[count++] = (struct scope_run){scope, i, 1};
    }
    return (struct walked_block){keep_runs(walk, runs, count), block->count,
                                 insn_is_indirect(block->kind)};
}

struct walked_block inlined_walk_block(struct inlined_walk *walk, uint32_t id)
{
    if (unlikely(!walk->blocks.items[id].count))
        walk->blocks.items[id] = learn_block(walk, id);
    return walk->blocks.items[id];
}

static void read_entry(struct inlined_walk *walk)
{
    uint32_t entry = *walk->next++;
    uint32_t id = entry >> ENTRY_TAG_BITS;
    struct walked_block block = inlined_walk_block(walk, id);
    struct entry_part part = {0, block.count, 0, entry & ENTRY_TAKEN};
    if (entry & ENTRY_PART)
        part = entry_part_at(walk->next++ - 1);
    if (block.is_indirect && part.taken)
        walk->next += ENTRY_ADDRESS_WORDS;
    walk->rest = (struct inlined_piece){
        .scopes = block.scopes, .block = id, .first = part.first, .count = part.count};
}

/* A step's instruction is named by its scope, which no block's id can be mistaken for. */
static void read_step(struct inlined_walk *walk, const struct mark *mark)
{
    uint64_t address = mark->step->from;
    const struct mapping *mapping = space_find(mark_space(mark, address), address);
    const struct function *scope = NULL;
    if (mapping) {
        walk->failed |= !scope_cache_find(&walk->step_scopes, walk->functions, mapping->dso,
                                          mapping_offset(mapping, address), &scope);
    }
    walk->rest = (struct inlined_piece){.count = 1};
    if (!scope)
        return;
    struct block_scopes *scopes = map_get_or_add(&walk->steps, scope->index, &walk->arena,
                                                 sizeof(*scopes) + sizeof(*scopes->runs));
    walk->failed |= !scopes;
    if (scopes) {
        scopes->count = 1;
        scopes->runs[0] = (struct scope_run){scope, 0, 1};
    }
    walk->rest.scopes = scopes;
    walk->rest.block = 1U << BLOCK_ID_BITS | scope->index;
}

static void read_span(struct inlined_walk *walk)
{
    const struct batch *batch = walk->view->batch;
    const struct mark *mark = walk->next_mark++;
    assert(mark < vec_last(&batch->marks));
    struct flow_cursor flow = flow_of_span(walk->view->setup->blocks, batch, mark);
    walk->next = flow.next;
    walk->end = flow.end;
    if (mark->step && mark->step->kinds & STEP_INSTRUCTION)
        read_step(walk, mark);
}

struct inlined_piece inlined_walk_take(struct inlined_walk *walk, uint32_t end)
{
    assert(walk->instructions < end);
    while (!walk->rest.count) {
        if (walk->next == walk->end)
            read_span(walk);
        else
            read_entry(walk);
    }
    while (walk->interval[1].first <= walk->instructions)
        walk->interval++;

    struct inlined_piece piece = walk->rest;
    piece.count =
        (uint8_t)MIN((uint32_t)piece.count, MIN(end, walk->interval[1].first) - walk->instructions);
    piece.interval = walk->interval;
    piece.instructions = walk->instructions;
    walk->rest.first += piece.count;
    walk->rest.count -= piece.count;
    walk->instructions += piece.count;
    return piece;
}

/* Does what inlined_walk_take() would, for as long as the entries are whole and known blocks. */
static void skip_whole_blocks(struct inlined_walk *walk, uint32_t end)
{
    const struct walked_block *blocks = walk->blocks.items;
    const uint32_t *next = walk->next, *span_end = walk->rest.count ? next : walk->end;
    uint32_t left = end - walk->instructions;
    while (next < span_end) {
        uint32_t entry = *next;
        const struct walked_block *block = &blocks[entry >> ENTRY_TAG_BITS];
        if (unlikely(entry & ENTRY_PART || block->count - 1U >= left))
            break;
        left -= block->count;
        next = entry_after_whole(next, block->is_indirect);
    }
    walk->next = next;
    walk->instructions = end - left;
}

/* Returns how many of the batch's instructions come before a mark's span, which its step begins. */
static uint32_t span_start(const struct mark *mark)
{
    bool has_step = mark->instructions && mark->step && mark->step->kinds & STEP_INSTRUCTION;
    return mark->instructions - has_step;
}

void inlined_walk_skip(struct inlined_walk *walk, uint32_t end)
{
    const struct mark *last = vec_last(&walk->view->batch->marks);
    for (; walk->next_mark < last && span_start(walk->next_mark) <= end;) {
        walk->instructions = span_start(walk->next_mark);
        walk->next = walk->end;
        walk->rest.count = 0;
        if (walk->next_mark + 1 == last || span_start(walk->next_mark + 1) > end)
            break;
        walk->next_mark++;
    }
    while (walk->instructions < end) {
        skip_whole_blocks(walk, end);
        if (walk->instructions < end)
            inlined_walk_take(walk, end);
    }
}

void inlined_walk_jump(struct inlined_walk *walk, uint32_t end, const uint32_t *entry,
                       const struct mark *mark, const struct interval *interval)
{
    const uint32_t *flow = walk->view->batch->flow.items;
    mark = mark_holding(walk->view->batch, mark, entry);
    walk->interval = interval;
    walk->next_mark = mark + 1;
    walk->next = entry;
    walk->end = flow + mark[1].position;
    walk->instructions = end;
    walk->rest.count = 0;
}
