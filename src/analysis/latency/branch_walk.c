#include <assert.h>

#include "analysis/latency/watcher.h"

/* A branch that was seen, either in a block of the flow or in a step. */
struct branch {
    enum part_kind kind;
    uint64_t from;
    uint64_t to;
};

void branch_walk_deinit(struct branch_walk *walk)
{
    vec_deinit(&walk->entries);
    vec_deinit(&walk->owed);
    map_deinit(&walk->jumps);
}

void branch_walk_begin(struct branch_walk *walk, const struct batch_view *view)
{
    walk->view = view;
    walk->next_mark = walk->position = 0;
    walk->flow = (struct flow_cursor){0};
    size_t extra = 2 * block_store_count(view->setup->blocks) - walk->entries.count;
    walk->failed |= !vec_reserve(&walk->entries, extra);
    if (extra && !walk->failed) {
        memset(walk->entries.items + walk->entries.count, 0, extra * sizeof(*walk->entries.items));
        walk->entries.count += extra;
    }
}

/* Returns the branch's part, or the root for one of no interest, such as a jump out of a
 * function. */
static const struct part *find_part(struct branch_walk *walk, struct branch branch)
{
    const struct part *none = walk->parts->root;
    const struct mark *mark = &walk->view->batch->marks.items[walk->next_mark - 1];
    const struct space *space = mark_space(mark, branch.from);
    const struct mapping *mapping = space_find(space, branch.from);
    if (!mapping)
        return none;

    struct part like = {.function = function_table_find_in(walk->functions, space, branch.from),
                        .from = mapping_offset(mapping, branch.from),
                        .to = mapping_offset(mapping, branch.to),
                        .kind = branch.kind};
    bool leaves = branch.kind == PART_JUMP &&
                  function_table_find_in(walk->functions, space, branch.to) != like.function;
    if (like.function && (leaves || like.function->role == ROLE_STUB))
        return none;

    const struct part *part = like.function ? part_table_add(walk->parts, &like) : NULL;
    walk->failed |= !part;
    return part ? part : none;
}

static const struct part *find_part_of_run(struct branch_walk *walk, const struct flow_run *run)
{
    enum part_kind kind = run->block->kind != INSN_CONDITIONAL ? PART_JUMP
                          : run->taken                         ? PART_TAKEN
                                                               : PART_NOT_TAKEN;
    return find_part(walk, (struct branch){kind, run->end - run->block->last_size, run->next});
}

static ALWAYS_INLINE struct walked_entry *walked_entry(struct walked_entry *entries, uint32_t entry)
{
    static_assert(ENTRY_TAG_BITS == 2 && ENTRY_TAKEN == 1, "this is twice the id, plus the edge");
    return &entries[(entry + 1UL) / 2];
}

/* Returns the entry of the whole block that a run is the end of. */
static const struct walked_entry *learn_entry(struct branch_walk *walk, const struct flow_run *run)
{
    const struct block *block = run->block;
    struct walked_entry *known =
        walked_entry(walk->entries.items, block->id << ENTRY_TAG_BITS | run->taken);
    bool has_target = run->taken && insn_is_indirect(block->kind);
    int64_t distance = has_target ? block->size : (int64_t)block_distance(block, run->taken);
    if (!known->count) {
        *known = (struct walked_entry){
            .part = block->kind == INSN_CONDITIONAL ? find_part_of_run(walk, run)->index : 0,
            .distance = (int32_t)distance,
            .count = distance == (int32_t)distance ? block->count : 0,
            .has_target = has_target,
            .is_jump = has_target && block->kind == INSN_INDIRECT_JUMP,
        };
    }
    return known;
}

/* Returns the key of an indirect jump, or 0 if it goes too far to stay in a function. */
static ALWAYS_INLINE uint64_t key_of_jump(uint32_t block, uint64_t end, uint64_t target)
{
    int64_t distance = (int64_t)(target - end);
    return distance == (int32_t)distance ? (block + 1ULL) << 32 | (uint32_t)distance : 0;
}

static uint32_t part_of_jump(struct branch_walk *walk, const struct flow_run *run)
{
    uint64_t key = key_of_jump(run->block->id, run->end, run->next);
    if (!key)
        return 0;
    const struct part *part = map_get(&walk->jumps, key);
    if (!part) {
        part = find_part_of_run(walk, run);
        walk->failed |= !map_put(&walk->jumps, key, (void *)part);
    }
    *part_cache_slot(&walk->recent_jumps, key) = (struct cached_part){key, part};
    return part->index;
}

static ALWAYS_INLINE void charge(struct call_costs *costs, uint32_t part)
{
    if (likely(part))
        call_costs_tally(costs, part)->count++;
}

static void charge_run(struct branch_walk *walk, const struct flow_run *run,
                       struct call_costs *costs)
{
    if (run->first + run->count < run->block->count)
        return;
    charge(costs, learn_entry(walk, run)->part);
    if (run->block->kind == INSN_INDIRECT_JUMP && run->taken)
        charge(costs, part_of_jump(walk, run));
}

/* Charges a whole block's indirect jump. Returns false if its part is not at hand. */
static ALWAYS_INLINE bool charge_recent_jump(struct branch_walk *walk, uint32_t entry, uint64_t end,
                                             uint64_t target, struct call_costs *costs)
{
    uint64_t key = key_of_jump(entry >> ENTRY_TAG_BITS, end, target);
    const struct cached_part *jump = part_cache_slot(&walk->recent_jumps, key);
    if (key && jump->key == key)
        charge(costs, jump->part->index);
    return !key || jump->key == key;
}

/* Charges an entry that has no runs. If the call has come to it before, it starts to count them. */
static ALWAYS_INLINE void charge_entry(struct branch_walk *walk, uint32_t entry,
                                       struct walked_entry *known, struct call_costs *costs)
{
    if (known->part && !call_costs_has(costs, known->part)) {
        call_costs_add(costs, known->part)->count = 1;
        return;
    }
    known->runs = 1;
    walk->failed |= known->part && !vec_push(&walk->owed, entry);
}

void branch_walk_settle(struct branch_walk *walk, struct call_costs *costs)
{
    vec_for_each (entry, &walk->owed) {
        struct walked_entry *known = walked_entry(walk->entries.items, *entry);
        call_costs_tally(costs, known->part)->count += known->runs;
        known->runs = 0;
    }
    walk->owed.count = 0;
}

/* Does what charge_run() would, for as long as the entries are whole blocks that it has seen. */
static NEVER_INLINE void charge_known(struct branch_walk *walk, uint32_t position,
                                      struct call_costs *costs)
{
    struct walked_entry *entries = walk->entries.items;
    const uint32_t *next = walk->flow.next, *end = walk->flow.end;
    uint64_t ip = walk->flow.ip;
    uint32_t left = position - walk->position;
    for (; likely(next < end) && likely(!(*next & ENTRY_PART)); next++) {
        struct walked_entry *known = walked_entry(entries, *next);
        uint32_t count = known->count;
        if (unlikely(count - 1 >= left))
            break;
        if (likely(!known->has_target)) {
            ip += (uint64_t)known->distance;
            if (likely(known->runs))
                known->runs++;
            else
                charge_entry(walk, *next, known, costs);
        } else {
            uint64_t target;
            memcpy(&target, next + 1, sizeof(target));
            if (known->is_jump &&
                !charge_recent_jump(walk, *next, ip + (uint64_t)known->distance, target, costs))
                break;
            ip = target;
            next += ENTRY_ADDRESS_WORDS;
        }
        left -= count;
    }
    walk->flow.next = next;
    walk->flow.ip = ip;
    walk->position = position - left;
}

static void charge_step(struct branch_walk *walk, const struct step *step, struct call_costs *costs)
{
    struct insn insn;
    if (!insn_decode((struct code_bytes){step->code, step->code_size}, EXEC_MODE_64, &insn))
        return;
    walk->system_calls += insn.kind == INSN_SYSCALL || insn.kind == INSN_INTERRUPT;
    bool is_taken = step->kinds & STEP_BRANCH;
    uint64_t next = step->from + insn.size;
    struct branch branch = {PART_JUMP, step->from, step->to};
    if (insn.kind == INSN_CONDITIONAL) {
        branch.kind = is_taken ? PART_TAKEN : PART_NOT_TAKEN;
        branch.to = next + (is_taken ? (uint64_t)insn.displacement : 0);
    }
    if (insn.kind == INSN_CONDITIONAL || (insn.kind == INSN_INDIRECT_JUMP && is_taken))
        charge(costs, find_part(walk, branch)->index);
}

/* Follows a span's flow up to a position. Returns whether the span has ended before it. */
static bool follow_flow(struct branch_walk *walk, uint32_t position, struct call_costs *costs)
{
    for (;;) {
        if (costs)
            charge_known(walk, position, costs);
        if (likely(walk->position == position))
            return false;
        struct flow_cursor ahead = walk->flow;
        struct flow_run run;
        if (!flow_next(&ahead, &run) || walk->position + run.count > position)
            return walk->flow.next == walk->flow.end;
        walk->flow = ahead;
        walk->position += run.count;
        if (costs)
            charge_run(walk, &run, costs);
    }
}

void branch_walk_advance(struct branch_walk *walk, uint32_t position, struct call_costs *costs)
{
    const struct batch_view *view = walk->view;
    while (walk->position < position && !walk->failed && follow_flow(walk, position, costs) &&
           walk->next_mark + 1 < view->batch->marks.count) {
        const struct mark *mark = &view->batch->marks.items[walk->next_mark++];
        if (!mark_is_selected(view, mark))
            continue;
        walk->flow = flow_of_span(view->setup->blocks, view->batch, mark);
        if (mark->step && mark->step->kinds & STEP_INSTRUCTION) {
            walk->position++;
            if (costs)
                charge_step(walk, mark->step, costs);
        }
    }
}

void branch_walk_skip(struct branch_walk *walk, const struct stack_op *op)
{
    /* A return tells the walk all that it needs, which a call does not: it lacks its target. */
    const struct batch_view *view = walk->view;
    const struct stack_op *known = op;
    while (known > view->ops->ops.items && known->position > walk->position &&
           (known->kind != OP_RETURN || !known->entry))
        known--;
    if (known->kind == OP_RETURN && known->entry && known->position > walk->position &&
        known->position <= op->position) {
        const struct mark *mark =
            mark_holding(view->batch, &view->batch->marks.items[known->mark], known->entry);
        walk->flow = flow_of_span(view->setup->blocks, view->batch, mark);
        walk->flow.next = known->entry;
        walk->flow.ip = known->address;
        walk->next_mark = (size_t)(mark - view->batch->marks.items) + 1;
        walk->position = known->position;
    }
    branch_walk_advance(walk, op->position, NULL);
}
