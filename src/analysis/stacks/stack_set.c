#include "analysis/stacks/stack_set.h"

#include <assert.h>

void stack_set_init(struct stack_set *set)
{
    *set = (struct stack_set){0};
    TAILQ_INIT(&set->stacks);
    parking_init(&set->parking);
}

static void destroy_stack(struct stack *stack)
{
    vec_deinit(&stack->frames);
    free(stack);
}

void stack_set_deinit(struct stack_set *set)
{
    parking_deinit(&set->parking);
    for (struct stack *stack = TAILQ_FIRST(&set->stacks), *next; stack; stack = next) {
        next = TAILQ_NEXT(stack, link);
        destroy_stack(stack);
    }
}

struct stack *stack_set_add(struct stack_set *set, const struct traced_thread *thread,
                            struct cost moment)
{
    struct stack *stack = malloc(sizeof(*stack));
    if (!stack) {
        set->log->failed = true;
        return NULL;
    }
    struct cost start = {.time = cost_clock(moment), .stamped = moment.stamped};
    *stack = (struct stack){
        .thread = thread, .serial = ++set->last_serial, .start = start, .now = start};
    TAILQ_INSERT_TAIL(&set->stacks, stack, link);
    return stack;
}

struct stack *stack_set_restore(struct stack_set *set, const struct traced_thread *thread,
                                const struct known_stack *known)
{
    struct stack *stack = stack_set_add(set, thread, (struct cost){0});
    if (!stack)
        return NULL;
    for (size_t i = 0; i < MIN(known->frame_count, (size_t)MAX_STACK_DEPTH); i++) {
        struct live_frame live = {.frame = known->frames[i]};
        struct dso *dso = live.frame.function->module->dso;
        live.frame.level = (int32_t)i;
        live.exit.in_kernel = dso && dso_is_kernel(dso);
        live.exit.resumes = live.frame.flags & FRAME_INTERRUPTS;
        set->log->failed |= !vec_push(&stack->frames, live);
    }
    stack->root = known->frames[0].flags & FRAME_FOUND ? ++set->last_root : 0;
    stack_change_stay(stack, (struct stack_stay){.is_over = known->is_parked});
    if (known->is_parked)
        set->log->failed |= !parking_add(&set->parking, thread->pid, stack);
    return stack;
}

static void leave_unfinished(struct stack_set *set, struct stack *stack)
{
    stack_unwind(set->log, stack, 0, FRAME_UNFINISHED | (stack->is_waiting ? FRAME_WAITING : 0U));
}

void stack_set_restart(struct stack_set *set, struct stack *stack, bool is_deep)
{
    leave_unfinished(set, stack);
    /* A visitor learns of a root only when the stack is shown, so it must be shown anew. */
    stack_log_show(set->log, NULL);
    stack->root = is_deep ? ++set->last_root : 0;
    stack->bottom_level = 0;
    stack->start = stack->now;
}

void stack_set_close(struct stack_set *set, struct stack *stack)
{
    leave_unfinished(set, stack);
    if (set->log->shown == stack)
        stack_log_show(set->log, NULL);
    TAILQ_REMOVE(&set->stacks, stack, link);
    destroy_stack(stack);
}

void stack_set_switch(struct stack_set *set, struct stack_owner *owner, struct stack *next)
{
    assert(next != owner->stack);
    struct stack *left = owner->stack;
    struct cost moment = stack_stream_moment(left);
    size_t stream = left->stream;
    uint64_t instructions = left->now.instructions + left->stay.other_instructions;
    stack_report(set->log, left, CALL_PARK);
    stack_change_stay(left, (struct stack_stay){left->stay.begin,
                                                left->stay.other_instructions,
                                                true,
                                                {moment.stamped, ++set->last_parking}});
    if (left->frames.count == 0)
        stack_set_close(set, left);
    else
        set->log->failed |= !parking_add(&set->parking, owner->thread->pid, left);
    if (set->parking.count > MAX_PARKED_STACKS)
        stack_set_close(set, parking_take_oldest(&set->parking));

    /* The time for which the stack was parked is charged to no frame. */
    stack_catch_up(next, stream, moment);
    next->hidden_at = next->now;
    next->thread = owner->thread;
    stack_change_stay(next, (struct stack_stay){next->now, instructions - next->now.instructions,
                                                false, next->stay.parked});
    owner->stack = next;
    stack_report(set->log, next, CALL_UNPARK);
}
