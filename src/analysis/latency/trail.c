#include "analysis/latency/trail.h"

/* In a block of the flow, or in a step. */
struct branch {
    enum part_kind kind;
    uint64_t from;
    uint64_t to;
};

void trail_deinit(struct trail *trail)
{
    vec_deinit(&trail->conditions);
    map_deinit(&trail->jumps);
}

void trail_begin(struct trail *trail, const struct piece *piece)
{
    trail->piece = piece;
    trail->next_mark = trail->position = 0;
    trail->flow = (struct flow_cursor){0};
}

/* The root stands for a branch that is of no interest: a stub's, or a jump to another function. */
static const struct part *find_part(struct trail *trail, struct branch branch)
{
    const struct part *none = trail->parts->root;
    const struct mark *mark = &trail->piece->batch->marks.items[trail->next_mark - 1];
    const struct mapping *mapping = space_find(mark_space(mark, branch.from), branch.from);
    if (!mapping)
        return none;

    uint64_t until;
    struct part like = {.from = mapping_offset(mapping, branch.from),
                        .to = mapping_offset(mapping, branch.to),
                        .kind = branch.kind};
    like.function = function_table_find(trail->functions, mapping->dso, like.from, &until);
    if (like.function && branch.kind == PART_JUMP &&
        (branch.to < mapping->start || branch.to >= mapping->end ||
         function_table_find(trail->functions, mapping->dso, like.to, &until) != like.function))
        return none;
    if (like.function && like.function->role == ROLE_STUB)
        return none;

    const struct part *part = like.function ? part_table_add(trail->parts, &like) : NULL;
    trail->failed |= !part;
    return part ? part : none;
}

static const struct part *find_part_of_run(struct trail *trail, const struct flow_run *run)
{
    enum part_kind kind = run->block->kind != INSN_CONDITIONAL ? PART_JUMP
                          : run->taken                         ? PART_TAKEN
                                                               : PART_NOT_TAKEN;
    return find_part(trail, (struct branch){kind, run->end - run->block->last_size, run->next});
}

static uint32_t learn_condition(struct trail *trail, const struct flow_run *run, size_t slot)
{
    while (slot >= trail->conditions.count && !trail->failed)
        trail->failed = !vec_push(&trail->conditions, 0);
    uint32_t part = find_part_of_run(trail, run)->index;
    if (!trail->failed)
        trail->conditions.items[slot] = part + 1;
    return part;
}

static ALWAYS_INLINE uint32_t part_of_condition(struct trail *trail, const struct flow_run *run)
{
    size_t slot = (size_t)run->block->id * 2 + run->taken;
    uint32_t known = likely(slot < trail->conditions.count) ? trail->conditions.items[slot] : 0;
    return likely(known) ? known - 1 : learn_condition(trail, run, slot);
}

static uint32_t part_of_jump(struct trail *trail, const struct flow_run *run)
{
    int64_t distance = (int64_t)(run->next - run->end);
    if (distance != (int32_t)distance)
        return 0;
    uint64_t key = (uint64_t)run->block->id << 32 | (uint32_t)distance;
    const struct part *part = map_get(&trail->jumps, key);
    if (!part) {
        part = find_part_of_run(trail, run);
        trail->failed |= !map_put(&trail->jumps, key, (void *)part);
    }
    return part->index;
}

static ALWAYS_INLINE void charge(struct tab *tab, uint32_t part)
{
    if (part)
        tab_tally(tab, part)->count++;
}

static ALWAYS_INLINE void charge_run(struct trail *trail, const struct flow_run *run,
                                     struct tab *tab)
{
    if (run->block->kind == INSN_CONDITIONAL && run->first + run->count == run->block->count)
        charge(tab, part_of_condition(trail, run));
    else if (run->block->kind == INSN_INDIRECT_JUMP && run->taken)
        charge(tab, part_of_jump(trail, run));
}

static void charge_step(struct trail *trail, const struct step *step, struct tab *tab)
{
    struct insn insn;
    if (!insn_decode((struct code_bytes){step->code, step->code_size}, EXEC_MODE_64, &insn))
        return;
    bool is_taken = step->kinds & STEP_BRANCH;
    uint64_t next = step->from + insn.size;
    struct branch branch = {PART_JUMP, step->from, step->to};
    if (insn.kind == INSN_CONDITIONAL) {
        branch.kind = is_taken ? PART_TAKEN : PART_NOT_TAKEN;
        branch.to = next + (is_taken ? (uint64_t)insn.displacement : 0);
    }
    if (insn.kind == INSN_CONDITIONAL || (insn.kind == INSN_INDIRECT_JUMP && is_taken))
        charge(tab, find_part(trail, branch)->index);
}

/* False if the span's flow goes on beyond the position. */
static bool follow_flow(struct trail *trail, uint32_t position, struct tab *tab)
{
    struct flow_cursor flow = trail->flow;
    struct flow_cursor ahead = flow;
    uint32_t reached = trail->position;
    for (struct flow_run run; flow_next(&ahead, &run) && reached + run.count <= position;) {
        flow = ahead;
        reached += run.count;
        if (tab)
            charge_run(trail, &run, tab);
    }
    trail->flow = flow;
    trail->position = reached;
    return flow.next == flow.end;
}

void trail_advance(struct trail *trail, uint32_t position, struct tab *tab)
{
    const struct piece *piece = trail->piece;
    while (trail->position < position && follow_flow(trail, position, tab) &&
           trail->position < position && trail->next_mark + 1 < piece->batch->marks.count) {
        const struct mark *mark = &piece->batch->marks.items[trail->next_mark++];
        if (!piece_selects(piece, mark))
            continue;
        trail->flow = flow_of_span(piece->setup->blocks, piece->batch, mark);
        if (mark->step && mark->step->kinds & STEP_INSTRUCTION) {
            trail->position++;
            if (tab)
                charge_step(trail, mark->step, tab);
        }
    }
}
