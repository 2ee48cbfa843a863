#include "analysis/stacks/stack_set.h"

enum {
    MAX_WAITING_FRAMES = 1 << 18,
    INHERITED_FLAGS = FRAME_INTERRUPTS | FRAME_SPANS_GAP,
};

struct fork_stack {
    VEC(struct live_frame) frames; /* Emptied once the child has claimed them. */
    uint64_t address;
    bool has_root;
};

void fork_stacks_deinit(struct fork_stacks *fork_stacks)
{
    for (size_t i = 0; i < fork_stacks->by_child.capacity; i++) {
        struct fork_stack *saved = fork_stacks->by_child.slots[i].value;
        if (saved)
            vec_deinit(&saved->frames);
    }
    map_deinit(&fork_stacks->by_child);
    arena_deinit(&fork_stacks->arena);
}

bool fork_stacks_add(struct fork_stacks *fork_stacks, uint64_t child, const struct stack *stack,
                     uint64_t address)
{
    if (map_get(&fork_stacks->by_child, child) ||
        fork_stacks->frame_count + stack->frames.count > MAX_WAITING_FRAMES)
        return true;
    struct fork_stack *saved =
        map_get_or_add(&fork_stacks->by_child, child, &fork_stacks->arena, sizeof(*saved));
    if (!saved)
        return false;

    saved->address = address;
    saved->has_root = stack->root;
    vec_for_each (live, &stack->frames) {
        if (!vec_push(&saved->frames, *live))
            return false;
        fork_stacks->frame_count++;
    }
    return true;
}

static void push_copy(struct stack_log *log, struct stack *stack, const struct live_frame *like)
{
    struct frame frame = {like->frame.function, .return_address = like->frame.return_address,
                          .flags =
                              FRAME_FOUND | FRAME_COPIED | (like->frame.flags & INHERITED_FLAGS)};
    stack_push(log, stack, frame, like->exit);
    if (!log->failed)
        stack_top(stack)->landing = like->landing;
}

bool fork_stacks_claim(struct fork_stacks *fork_stacks, struct stack_set *set,
                       const struct stack_owner *owner, uint64_t address)
{
    struct fork_stack *saved = map_get(&fork_stacks->by_child, owner->thread->key);
    if (!saved)
        return false;
    bool fits = saved->frames.count && saved->address == address;
    if (fits) {
        stack_set_restart(set, owner->stack, saved->has_root);
        vec_for_each (like, &saved->frames)
            push_copy(set->log, owner->stack, like);
    }
    fork_stacks->frame_count -= saved->frames.count;
    vec_deinit(&saved->frames);
    return fits;
}
