#include "analysis/stacks/yard.h"

void yard_init(struct yard *yard)
{
    *yard = (struct yard){0};
    TAILQ_INIT(&yard->stacks);
    parking_init(&yard->parking);
}

static void destroy_stack(struct stack *stack)
{
    vec_deinit(&stack->frames);
    free(stack);
}

void yard_deinit(struct yard *yard)
{
    parking_deinit(&yard->parking);
    for (struct stack *stack = TAILQ_FIRST(&yard->stacks), *next; stack; stack = next) {
        next = TAILQ_NEXT(stack, link);
        destroy_stack(stack);
    }
}

struct stack *yard_create_stack(struct yard *yard, const struct traced_thread *thread,
                                uint64_t time)
{
    struct stack *stack = malloc(sizeof(*stack));
    if (!stack) {
        yard->ledger->failed = true;
        return NULL;
    }
    *stack = (struct stack){
        .thread = thread, .serial = ++yard->last_serial, .start.time = time, .now.time = time};
    TAILQ_INSERT_TAIL(&yard->stacks, stack, link);
    return stack;
}

struct stack *yard_restore_stack(struct yard *yard, const struct traced_thread *thread,
                                 const struct known_stack *known)
{
    struct stack *stack = yard_create_stack(yard, thread, 0);
    if (!stack)
        return NULL;
    for (size_t i = 0; i < MIN(known->frame_count, (size_t)MAX_STACK_DEPTH); i++) {
        struct live_frame live = {.frame = known->frames[i]};
        struct dso *dso = live.frame.function->module->dso;
        live.frame.level = (int32_t)i;
        live.exit.in_kernel = dso && dso_is_kernel(dso);
        live.exit.resumes = live.frame.flags & FRAME_INTERRUPTS;
        yard->ledger->failed |= !vec_push(&stack->frames, live);
    }
    stack->root = known->frames[0].flags & FRAME_FOUND ? ++yard->last_root : 0;
    stack->turn.is_over = known->is_parked;
    if (known->is_parked)
        yard->ledger->failed |= !parking_add(&yard->parking, thread->pid, stack);
    return stack;
}

void yard_restart_stack(struct yard *yard, struct stack *stack, bool is_deep)
{
    stack_unwind(yard->ledger, stack, 0, FRAME_UNFINISHED);
    /* A reader learns of a root when the stack is shown. */
    ledger_show(yard->ledger, NULL);
    stack->root = is_deep ? ++yard->last_root : 0;
    stack->bottom_level = 0;
    stack->start = stack->now;
}

void yard_close_stack(struct yard *yard, struct stack *stack)
{
    stack_unwind(yard->ledger, stack, 0, FRAME_UNFINISHED);
    if (yard->ledger->shown == stack)
        ledger_show(yard->ledger, NULL);
    TAILQ_REMOVE(&yard->stacks, stack, link);
    destroy_stack(stack);
}

void yard_switch(struct yard *yard, struct seat *seat, struct stack *next)
{
    struct stack *left = seat->stack;
    uint64_t time = left->now.time;
    uint64_t instructions = left->now.instructions + left->turn.other_instructions;
    stack_report(yard->ledger, left, CALL_PARK);
    left->turn.is_over = true;
    left->turn.parked = (struct parking_ticket){time, ++yard->last_parking};
    if (left->frames.count == 0)
        yard_close_stack(yard, left);
    else
        yard->ledger->failed |= !parking_add(&yard->parking, seat->thread->pid, left);
    if (yard->parking.count > MAX_PARKED_STACKS)
        yard_close_stack(yard, parking_take_oldest(&yard->parking));

    /* The time that it has waited is no thread's. */
    next->now.time = MAX(next->now.time, time);
    next->hidden_at = next->now;
    next->thread = seat->thread;
    next->turn = (struct stack_turn){next->now, instructions - next->now.instructions, false,
                                     next->turn.parked};
    seat->stack = next;
    stack_report(yard->ledger, next, CALL_UNPARK);
}
