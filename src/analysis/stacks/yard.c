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
    next->turn = (struct stack_turn){next->now, instructions - next->now.instructions, false};
    seat->stack = next;
    stack_report(yard->ledger, next, CALL_UNPARK);
}
