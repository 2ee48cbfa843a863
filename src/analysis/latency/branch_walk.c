#include "analysis/latency/branch_walk.h"

#include <assert.h>

/* What a walk knows of an entry of the flow. One for a part of a block stays ENTRY_UNSEEN. */
enum entry_state {
    ENTRY_UNSEEN,
    ENTRY_HAS_TARGET, /* It ends in an indirect branch that is of no interest. */
    ENTRY_JUMPS,      /* It ends in an indirect jump. */
    ENTRY_COUNTS,     /* It has no target. Its branch's part, or NO_BRANCH, is added to this. */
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
    map_deinit(&walk->jumps);
}

void branch_walk_begin(struct branch_walk *walk, const struct batch_view *view)
{
    walk->view = view;
    walk->next_mark = 0;
    walk->next = walk->located.end = NULL;
    walk->op = NULL;
    size_t blocks = block_store_count(view->setup->blocks);
    walk->failed |= !vec_extend(&walk->states, blocks << ENTRY_TAG_BITS);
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

static void charge(struct call_costs *costs, uint32_t branch)
{
    if (call_costs_cover(costs, branch)) {
        struct fresh_costs *fresh = &costs->fresh;
        const uint32_t *end = count_branch_run(
            fresh->runs.items, fresh->branches.items + fresh->branches.count, branch);
        fresh->branches.count = (size_t)(end - fresh->branches.items);
    }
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

/* Charges the jump that ends the walk's next entry. `after` is the entry after that. */
static void charge_jump(struct branch_walk *walk, const uint32_t *after, struct call_costs *costs)
{
    if (after == walk->located.end) {
        charge(costs, find_part_of_next(walk)->index);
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
        *jump = (struct walked_jump){key, part->index};
    }
    charge(costs, jump->part);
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
    if (*state == ENTRY_UNSEEN)
        *state =
            ENTRY_COUNTS + (kind == INSN_CONDITIONAL ? find_part_of_next(walk)->index : NO_BRANCH);
    charge(costs, *state - ENTRY_COUNTS);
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

/* What the loop below changes with each entry. */
struct counting {
    const uint32_t *next;
    uint32_t *branches_end;
};

/* Counts the next entry, if it is known and has no target. */
static ALWAYS_INLINE bool count_entry(const uint32_t *states, uint32_t *runs, struct counting *at)
{
    size_t state = states[*at->next];
    if (unlikely(state < ENTRY_COUNTS))
        return false;
    at->branches_end = count_branch_run(runs, at->branches_end, state - ENTRY_COUNTS);
    at->next++;
    return true;
}

/* Counts four entries, or up to the first that count_entry() refuses. */
static ALWAYS_INLINE bool count_four_entries(const uint32_t *states, uint32_t *runs,
                                             struct counting *at)
{
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) {
        if (!count_entry(states, runs, at))
            return false;
    }
    return true;
}

/* Takes the entries before `stop`, for as long as they are whole blocks that have been seen. */
static ALWAYS_INLINE void take_known(struct branch_walk *walk, const uint32_t *stop,
                                     struct call_costs *costs)
{
    const uint32_t *states = walk->states.items, *after_target = NULL;
    uint32_t *runs = costs->fresh.runs.items;
    struct counting at = {walk->next, costs->fresh.branches.items + costs->fresh.branches.count};
    while (at.next < stop) {
        if (likely(stop - at.next >= 4) ? count_four_entries(states, runs, &at)
                                        : count_entry(states, runs, &at))
            continue;
        uint32_t entry = *at.next;
        if (states[entry] != ENTRY_HAS_TARGET) {
            if (states[entry] == ENTRY_UNSEEN ||
                at.next + ENTRY_INDIRECT_WORDS == walk->located.end)
                break;
            uint64_t key = key_of_jump(entry, at.next[ENTRY_INDIRECT_WORDS]);
            const struct walked_jump *jump = recent_jump(walk, key);
            if (unlikely(jump->key != key))
                break;
            at.branches_end = count_branch_run(runs, at.branches_end, jump->part);
        }
        after_target = at.next += ENTRY_INDIRECT_WORDS;
    }
    costs->fresh.branches.count = (size_t)(at.branches_end - costs->fresh.branches.items);
    walk->next = at.next;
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
        if (is_fast && !costs->failed)
            take_known(walk, stop, costs);
        if (walk->next < stop) {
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
        charge(costs, find_part(walk, branch)->index);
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
