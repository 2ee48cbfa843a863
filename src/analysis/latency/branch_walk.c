#include "analysis/latency/watcher.h"

/* A branch that was seen, either in a block of the flow or in a step. */
struct branch {
    enum part_kind kind;
    uint64_t from;
    uint64_t to;
};

void branch_walk_deinit(struct branch_walk *walk)
{
    vec_deinit(&walk->conditions);
    map_deinit(&walk->jumps);
}

void branch_walk_begin(struct branch_walk *walk, const struct batch_view *view)
{
    walk->view = view;
    walk->next_mark = walk->position = 0;
    walk->flow = (struct flow_cursor){0};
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

static uint32_t learn_condition(struct branch_walk *walk, const struct flow_run *run, size_t slot)
{
    while (slot >= walk->conditions.count && !walk->failed)
        walk->failed = !vec_push(&walk->conditions, 0);
    uint32_t part = find_part_of_run(walk, run)->index;
    if (!walk->failed)
        walk->conditions.items[slot] = part + 1;
    return part;
}

static ALWAYS_INLINE uint32_t part_of_condition(struct branch_walk *walk,
                                                const struct flow_run *run)
{
    size_t slot = (size_t)run->block->id * 2 + run->taken;
    uint32_t known = likely(slot < walk->conditions.count) ? walk->conditions.items[slot] : 0;
    return likely(known) ? known - 1 : learn_condition(walk, run, slot);
}

static uint32_t part_of_jump(struct branch_walk *walk, const struct flow_run *run)
{
    int64_t distance = (int64_t)(run->next - run->end);
    if (distance != (int32_t)distance)
        return 0;
    uint64_t key = (uint64_t)run->block->id << 32 | (uint32_t)distance;
    const struct part *part = map_get(&walk->jumps, key);
    if (!part) {
        part = find_part_of_run(walk, run);
        walk->failed |= !map_put(&walk->jumps, key, (void *)part);
    }
    return part->index;
}

static ALWAYS_INLINE void charge(struct call_costs *costs, uint32_t part)
{
    if (part)
        call_costs_tally(costs, part)->count++;
}

static ALWAYS_INLINE void charge_run(struct branch_walk *walk, const struct flow_run *run,
                                     struct call_costs *costs)
{
    if (run->block->kind == INSN_CONDITIONAL && run->first + run->count == run->block->count)
        charge(costs, part_of_condition(walk, run));
    else if (run->block->kind == INSN_INDIRECT_JUMP && run->taken)
        charge(costs, part_of_jump(walk, run));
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

/* Follows a span's flow up to a position. Returns false if the flow goes on beyond it. */
static bool follow_flow(struct branch_walk *walk, uint32_t position, struct call_costs *costs)
{
    struct flow_cursor flow = walk->flow;
    struct flow_cursor ahead = flow;
    uint32_t reached = walk->position;
    for (struct flow_run run; flow_next(&ahead, &run) && reached + run.count <= position;) {
        flow = ahead;
        reached += run.count;
        if (costs)
            charge_run(walk, &run, costs);
    }
    walk->flow = flow;
    walk->position = reached;
    return flow.next == flow.end;
}

void branch_walk_advance(struct branch_walk *walk, uint32_t position, struct call_costs *costs)
{
    const struct batch_view *view = walk->view;
    while (walk->position < position && follow_flow(walk, position, costs) &&
           walk->position < position && walk->next_mark + 1 < view->batch->marks.count) {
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
