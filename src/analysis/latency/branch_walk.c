#include "analysis/latency/branch_walk.h"

#include <assert.h>

/* What a walk knows of an entry of the flow. One for a part of a block stays ENTRY_UNSEEN. */
enum entry_state {
    ENTRY_UNSEEN,
    ENTRY_HAS_TARGET, /* It ends in an indirect branch that is of no interest. */
    ENTRY_JUMPS,      /* It ends in an indirect jump. */
    ENTRY_SETTLED,    /* It has no target, and is owed nothing. Each run adds 1 to this. */
};

enum {
    MOST_WORDS = 1024, /* Room is made for so many entries at a time. */
};

/* A branch that was seen, either in a block of the flow or in a step. */
struct branch {
    enum part_kind kind;
    uint64_t from;
    uint64_t to;
};

void branch_walk_deinit(struct branch_walk *walk)
{
    vec_deinit(&walk->states);
    vec_deinit(&walk->entry_parts);
    vec_deinit(&walk->owed_entries);
    vec_deinit(&walk->owed_jumps);
    map_deinit(&walk->jumps);
}

void branch_walk_begin(struct branch_walk *walk, const struct batch_view *view)
{
    walk->view = view;
    walk->next_mark = 0;
    walk->next = walk->located.end = NULL;
    walk->op = NULL;
    size_t blocks = block_store_count(view->setup->blocks);
    walk->failed |= !vec_extend(&walk->states, blocks << ENTRY_TAG_BITS) ||
                    !vec_extend(&walk->entry_parts, 2 * blocks);
}

static const struct mark *present_mark(const struct branch_walk *walk)
{
    return &walk->view->batch->marks.items[walk->next_mark - 1];
}

/* Returns the root for a branch of no interest, such as a jump out of its function. */
static const struct part *find_part(struct branch_walk *walk, struct branch branch)
{
    const struct part *none = walk->parts->root;
    const struct space *space = mark_space(present_mark(walk), branch.from);
    const struct mapping *mapping = space_find(space, branch.from);
    const struct mapping *target =
        branch.kind == PART_JUMP ? space_find(space, branch.to) : mapping;
    if (!mapping || !target)
        return none;

    struct part like = {.function = function_table_find_in(walk->functions, space, branch.from),
                        .from = mapping_offset(mapping, branch.from),
                        .to = mapping_offset(target, branch.to),
                        .kind = branch.kind};
    bool leaves = branch.kind == PART_JUMP &&
                  function_table_find_in(walk->functions, space, branch.to) != like.function;
    if (like.function && (leaves || like.function->role == ROLE_STUB))
        return none;

    const struct part *part = like.function ? part_table_add(walk->parts, &like) : NULL;
    walk->failed |= !part;
    return part ? part : none;
}

/* Returns the part of the branch that ends the walk's next entry. */
static const struct part *find_part_of_next(struct branch_walk *walk)
{
    assert(walk->located.next <= walk->next);
    while (walk->located.next < walk->next)
        flow_take(&walk->located);
    struct flow_cursor ahead = walk->located;
    struct flow_run run = flow_take(&ahead);
    enum part_kind kind = run.block->kind != INSN_CONDITIONAL ? PART_JUMP
                          : run.taken                         ? PART_TAKEN
                                                              : PART_NOT_TAKEN;
    return find_part(walk, (struct branch){kind, run.end - run.block->last_size, run.next});
}

static ALWAYS_INLINE uint32_t *part_of_entry(struct branch_walk *walk, uint32_t entry)
{
    static_assert(ENTRY_TAG_BITS == 2 && ENTRY_TAKEN == 1, "this is twice the id, plus the edge");
    return &walk->entry_parts.items[(entry + 1UL) / 2];
}

static ALWAYS_INLINE void charge(struct call_costs *costs, uint32_t part, uint32_t runs)
{
    if (likely(part))
        call_costs_tally(costs, part)->count += runs;
}

/*
 * Lists an entry whose runs are about to be counted. There must be room, as from make_room(). One
 * of no interest need never be settled.
 */
static ALWAYS_INLINE void owe_entry(struct branch_walk *walk, uint32_t entry,
                                    struct call_costs *costs)
{
    uint32_t part = *part_of_entry(walk, entry);
    if (part) {
        walk->owed_entries.items[walk->owed_entries.count++] =
            (struct owed_entry){entry, call_costs_place(costs, part)};
    }
}

/* Makes room for so many entries to be owed, and for the items of their parts. */
static bool make_room(struct branch_walk *walk, size_t count, struct call_costs *costs)
{
    walk->failed |= !vec_reserve(&walk->owed_entries, count) ||
                    !call_costs_reserve(costs, count, walk->greatest_part);
    return !walk->failed;
}

/* Names the blocks of two entries, whatever their tags, and is not 0. They must be in one span. */
static ALWAYS_INLINE uint64_t key_of_jump(uint32_t entry, uint32_t successor)
{
    return (uint64_t)(entry | ENTRY_AFTER_GAP) << 32 | successor >> ENTRY_TAG_BITS;
}

static ALWAYS_INLINE struct walked_jump *recent_jump(struct branch_walk *walk, uint64_t key)
{
    return &walk->recent_jumps[key * 0x9e3779b97f4a7c15 >> (64 - RECENT_JUMP_BITS)];
}

static ALWAYS_INLINE void count_jump(struct branch_walk *walk, struct walked_jump *jump,
                                     struct call_costs *costs)
{
    if (likely(jump->runs++))
        return;
    charge(costs, jump->part, 0);
    walk->failed |= !vec_push(&walk->owed_jumps, jump);
}

static void settle_jump(struct walked_jump *jump, struct call_costs *costs)
{
    if (jump->runs)
        charge(costs, jump->part, jump->runs);
    jump->runs = 0;
}

void branch_walk_settle(struct branch_walk *walk, struct call_costs *costs)
{
    vec_for_each (owed, &walk->owed_entries) {
        uint32_t *state = &walk->states.items[owed->entry];
        costs->items.items[owed->item].tally.count += *state - ENTRY_SETTLED;
        *state = ENTRY_SETTLED;
    }
    vec_for_each (jump, &walk->owed_jumps)
        settle_jump(*jump, costs);
    walk->owed_entries.count = walk->owed_jumps.count = 0;
}

/* Charges the jump that ends the walk's next entry. `after` is the entry after that. */
static void charge_jump(struct branch_walk *walk, const uint32_t *after, struct call_costs *costs)
{
    if (after == walk->located.end) {
        charge(costs, find_part_of_next(walk)->index, 1);
        return;
    }
    uint64_t key = key_of_jump(*walk->next, *after);
    struct walked_jump *jump = recent_jump(walk, key);
    if (jump->key != key) {
        const struct part *part = map_get(&walk->jumps, key);
        if (!part) {
            part = find_part_of_next(walk);
            walk->failed |= !map_put(&walk->jumps, key, (void *)part);
        }
        settle_jump(jump, costs);
        *jump = (struct walked_jump){key, part->index, 0};
    }
    count_jump(walk, jump, costs);
}

/* Charges the walk's next entry, whose run has the last instruction of its block. */
static void charge_run(struct branch_walk *walk, const struct flow_run *run, const uint32_t *after,
                       struct call_costs *costs)
{
    enum insn_kind kind = run->block->kind;
    uint32_t entry = run->block->id << ENTRY_TAG_BITS | run->taken;
    uint32_t *state = &walk->states.items[entry];
    if (run->taken && insn_is_indirect(kind)) {
        *state = kind == INSN_INDIRECT_JUMP ? ENTRY_JUMPS : ENTRY_HAS_TARGET;
        if (kind == INSN_INDIRECT_JUMP)
            charge_jump(walk, after, costs);
        return;
    }
    if (*state == ENTRY_UNSEEN && kind == INSN_CONDITIONAL) {
        uint32_t part = *part_of_entry(walk, entry) = find_part_of_next(walk)->index;
        walk->greatest_part = MAX(walk->greatest_part, part);
    }
    *state = MAX(*state, (uint32_t)ENTRY_SETTLED);
    if ((*state)++ == ENTRY_SETTLED && make_room(walk, 1, costs))
        owe_entry(walk, entry, costs);
}

/* Reads the walk's next entry, but for its addresses, and returns the entry after it. */
static const uint32_t *peek(const struct branch_walk *walk, struct flow_run *run)
{
    struct flow_cursor ahead = {walk->located.blocks, walk->next, walk->located.end, 0};
    *run = flow_take(&ahead);
    return ahead.next;
}

/* Takes an entry that peek() has read. This defines what is right for the loop below. */
static void take_run(struct branch_walk *walk, const struct flow_run *run, const uint32_t *after,
                     struct call_costs *costs)
{
    if (costs && run->first + run->count == run->block->count)
        charge_run(walk, run, after, costs);
    walk->next = after;
}

/* Counts the next entry if it is owed runs already. */
static ALWAYS_INLINE bool count_again(uint32_t *states, const uint32_t **next)
{
    uint32_t *state = &states[**next];
    if (unlikely(*state <= ENTRY_SETTLED))
        return false;
    ++*state;
    ++*next;
    return true;
}

/* Takes the entries before `stop`, for as long as they are whole blocks that have been seen. */
static NEVER_INLINE void take_known(struct branch_walk *walk, const uint32_t *stop,
                                    struct call_costs *costs)
{
    uint32_t *states = walk->states.items;
    const uint32_t *next = walk->next, *after_target = NULL;
    for (;;) {
        while (likely(stop - next > 4) && count_again(states, &next) &&
               count_again(states, &next) && count_again(states, &next) &&
               count_again(states, &next))
            continue;
        if (unlikely(next >= stop))
            break;
        uint32_t entry = *next, state = states[entry];
        if (unlikely(state > ENTRY_SETTLED)) {
            states[entry] = state + 1;
            next++;
        } else if (state == ENTRY_HAS_TARGET) {
            after_target = next += ENTRY_INDIRECT_WORDS;
        } else if (state == ENTRY_SETTLED) {
            states[entry] = state + 1;
            owe_entry(walk, entry, costs);
            next++;
        } else {
            if (state == ENTRY_UNSEEN || next + ENTRY_INDIRECT_WORDS == walk->located.end)
                break;
            uint64_t key = key_of_jump(entry, next[ENTRY_INDIRECT_WORDS]);
            struct walked_jump *jump = recent_jump(walk, key);
            if (unlikely(jump->key != key))
                break;
            count_jump(walk, jump, costs);
            after_target = next += ENTRY_INDIRECT_WORDS;
        }
    }
    walk->next = next;
    if (after_target) {
        walk->located.next = after_target - ENTRY_ADDRESS_WORDS;
        walk->located.ip = flow_take_address(&walk->located);
    }
}

/* Goes on to an entry of the present span, or to the span's end. */
static void take_up_to(struct branch_walk *walk, const uint32_t *stop, struct call_costs *costs)
{
    bool is_fast = !walk->view->setup->options.settings.no_fast_paths;
    while (costs && walk->next < stop) {
        size_t words = MIN((size_t)(stop - walk->next), (size_t)MOST_WORDS);
        const uint32_t *last = walk->next + words;
        if (is_fast && make_room(walk, words, costs))
            take_known(walk, last, costs);
        if (walk->next < last) {
            struct flow_run run;
            const uint32_t *after = peek(walk, &run);
            take_run(walk, &run, after, costs);
        }
    }
    walk->next = stop;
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
        charge(costs, find_part(walk, branch)->index, 1);
}

/* Takes the rest of a span. It then takes the step of the next, and stops before its flow. */
static void enter_span(struct branch_walk *walk, struct call_costs *costs)
{
    const struct batch_view *view = walk->view;
    if (walk->next != walk->located.end)
        take_up_to(walk, walk->located.end, costs);
    const struct mark *mark = &view->batch->marks.items[walk->next_mark++];
    if (!mark_is_selected(view, mark))
        return;
    walk->located = flow_of_span(view->setup->blocks, view->batch, mark);
    walk->next = walk->located.next;
    walk->instructions = mark->instructions;
    if (costs && mark->step && mark->step->kinds & STEP_INSTRUCTION)
        charge_step(walk, mark->step, costs);
}

/* Notes the address of the last return before an op, which saves following the flow up to there. */
static void locate_last_return(struct branch_walk *walk, const struct stack_op *op)
{
    const struct stack_op *first = walk->view->ops->ops.items;
    while (op > first && op->kind != OP_RETURN && op->entry > walk->located.next)
        op--;
    if (op->kind == OP_RETURN && op->entry > walk->located.next && op->entry <= walk->next) {
        walk->located.next = op->entry;
        walk->located.ip = op->address;
    }
}

/* Takes the entries of an op's span that end by it. */
static void take_up_to_op(struct branch_walk *walk, const struct stack_op *op,
                          struct call_costs *costs)
{
    /* If the flow went through a stub, this and the op's entry lie after that. */
    uint32_t end = op_instructions(walk->view->ops, op);
    if (walk->instructions >= end)
        return;
    bool has_entry = op->entry && op->entry < walk->located.end;
    if (likely(has_entry) || end >= mark_end(present_mark(walk))) {
        take_up_to(walk, has_entry ? op->entry : walk->located.end, costs);
        walk->instructions = end;
        if (!costs && has_entry)
            locate_last_return(walk, op);
    }
    while (walk->instructions < end && walk->next < walk->located.end) {
        struct flow_run run;
        const uint32_t *after = peek(walk, &run);
        if (walk->instructions + run.count > end)
            return;
        walk->instructions += run.count;
        take_run(walk, &run, after, costs);
    }
}

/* Whether an op comes before its mark's step, and so before all of that span. */
static bool precedes_span(const struct batch_view *view, const struct stack_op *op)
{
    return op->kind == OP_STEP || op->kind == OP_GAP ||
           op_instructions(view->ops, op) < view->batch->marks.items[op->mark].instructions;
}

void branch_walk_advance(struct branch_walk *walk, const struct stack_op *op,
                         struct call_costs *costs)
{
    walk->op = op;
    if (walk->failed)
        return;
    while (walk->next_mark < op->mark)
        enter_span(walk, costs);
    if (walk->next_mark == op->mark && !precedes_span(walk->view, op))
        enter_span(walk, costs);
    if (walk->next == walk->located.end)
        return;
    if (walk->next_mark == op->mark)
        take_up_to(walk, walk->located.end, costs);
    else if (walk->next_mark == op->mark + 1UL)
        take_up_to_op(walk, op, costs);
}
