#include "analysis/stacks/stack.h"

void ledger_clear(struct ledger *ledger, uint64_t serial)
{
    arena_clear(&ledger->frames);
    *ledger = (struct ledger){ledger->entries, ledger->frames, .serial = serial};
    ledger->entries.count = 0;
}

void ledger_deinit(struct ledger *ledger)
{
    vec_deinit(&ledger->entries);
    arena_deinit(&ledger->frames);
}

/* Copies the frames that the ledger does not have yet. Returns the top one. */
static const struct frame *publish(struct ledger *ledger, struct stack *stack)
{
    struct live_frame *frames = stack->frames.items;
    size_t copied = stack->frames.count;
    while (copied && frames[copied - 1].copy_ledger != ledger->serial)
        copied--;

    const struct frame *top = copied ? frames[copied - 1].copy : NULL;
    for (; copied < stack->frames.count; copied++) {
        struct frame *copy = arena_copy(&ledger->frames, &frames[copied].frame, sizeof(*copy));
        if (!copy) {
            ledger->failed = true;
            return NULL;
        }
        copy->caller = top;
        top = frames[copied].copy = copy;
        frames[copied].copy_ledger = ledger->serial;
    }
    return top;
}

static void add_entry(struct ledger *ledger, struct stack *stack, enum call_event_kind kind,
                      struct cost at)
{
    struct ledger_entry entry = {ledger->move,
                                 kind,
                                 .is_repeat = ledger->repeats,
                                 .segment = ledger->segment,
                                 .stack = stack->serial,
                                 .showing = stack->showings,
                                 .root = stack->root,
                                 .thread = stack->thread,
                                 .turn = stack->turn,
                                 .frame = publish(ledger, stack),
                                 .at = at};
    ledger->failed |= !vec_push(&ledger->entries, entry);
}

void ledger_show(struct ledger *ledger, struct stack *stack)
{
    struct stack *shown = ledger->shown;
    if (shown == stack)
        return;
    if (shown) {
        add_entry(ledger, shown, CALL_HIDE, shown->now);
        shown->hidden_at = shown->now;
    }
    if (stack) {
        stack->showings++;
        add_entry(ledger, stack, CALL_SHOW, stack->frames.count ? stack->hidden_at : stack->now);
    }
    ledger->shown = stack;
}

void ledger_rebase(struct ledger *ledger, struct cost base)
{
    if (memcmp(&ledger->base, &base, sizeof(base)) == 0)
        return;
    ledger->base = base;
    ledger->failed |= !vec_push(&ledger->entries,
                                (struct ledger_entry){ledger->move, .is_rebase = true, .at = base});
}

void stack_report(struct ledger *ledger, struct stack *stack, enum call_event_kind kind)
{
    ledger_show(ledger, stack);
    add_entry(ledger, stack, kind, stack->now);
}

static void push(struct ledger *ledger, struct stack *stack, struct frame frame,
                 struct frame_exit exit)
{
    frame.level = stack->bottom_level + (int32_t)stack->frames.count;
    if (vec_push(&stack->frames, (struct live_frame){.frame = frame, .exit = exit}))
        stack_report(ledger, stack, CALL_ENTER);
    else
        ledger->failed = true;
}

static void lose_top(struct ledger *ledger, struct stack *stack)
{
    struct live_frame *top = stack_top(stack);
    if (top[-1].lost_frames++ == 0)
        top[-1].lost_return = top->frame.return_address;
    stack_pop(ledger, stack, FRAME_UNFINISHED);
}

void stack_push(struct ledger *ledger, struct stack *stack, struct frame frame,
                struct frame_exit exit)
{
    ledger_show(ledger, stack);
    if (stack->frames.count == MAX_STACK_DEPTH)
        lose_top(ledger, stack);
    if (stack->frames.count && frame.function->role == ROLE_SETS_JUMP)
        stack_top(stack)->landing = frame.return_address;
    frame.begin = stack->now;
    push(ledger, stack, frame, exit);
}

void stack_backdate(struct ledger *ledger, struct stack *stack, const struct function *function,
                    struct frame_exit exit, uint32_t new_root)
{
    ledger_show(ledger, stack);
    uint32_t inner_root = stack->root;
    stack->root = new_root;
    stack->bottom_level--;
    push(ledger, stack,
         (struct frame){function, .begin = stack->start, .flags = FRAME_FOUND | FRAME_BACKDATED},
         exit);
    if (!ledger->failed)
        vec_last(&ledger->entries)->inner_root = inner_root;
}

void stack_pop(struct ledger *ledger, struct stack *stack, uint32_t flags)
{
    ledger_show(ledger, stack);
    struct live_frame *top = stack_top(stack);
    /* The stub that it went into has led nowhere, so it pays for that itself. */
    stack->now.instructions += top->held.debt;
    top->frame.flags |= flags;
    top->copy_ledger = 0;
    stack_report(ledger, stack, CALL_LEAVE);
    stack->frames.count--;
}

void stack_unwind(struct ledger *ledger, struct stack *stack, size_t depth, uint32_t flags)
{
    while (stack->frames.count > depth)
        stack_pop(ledger, stack, flags);
    if (depth)
        stack_top(stack)->lost_frames = 0;
}

void stack_mark_gap(struct stack *stack)
{
    for (size_t i = stack->frames.count; i--;) {
        uint32_t *flags = &stack->frames.items[i].frame.flags;
        if (*flags & FRAME_SPANS_GAP)
            break;
        *flags |= FRAME_SPANS_GAP;
    }
}
