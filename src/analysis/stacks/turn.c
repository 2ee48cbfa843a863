#include "analysis/stacks/turn.h"

void turn_push(const struct turn *turn, uint64_t return_address, uint32_t flags,
               struct frame_exit exit)
{
    struct frame frame = {turn->move->function, .return_address = return_address, .flags = flags};
    stack_push(turn->ledger, turn->seat->stack, frame, exit);
}

void turn_push_handler(const struct turn *turn, uint64_t interrupted)
{
    struct frame_exit exit = turn_plain_exit(turn);
    exit.resumes = true;
    turn_push(turn, interrupted, FRAME_INTERRUPTS, exit);
}

void turn_replace_top(const struct turn *turn, uint32_t flags)
{
    struct live_frame old = *turn_top(turn);
    turn_pop(turn, FRAME_REPLACED);
    old.exit.in_kernel = turn_plain_exit(turn).in_kernel;
    stack_push(turn->ledger, turn->seat->stack,
               frame_successor(&old.frame, turn->move->function, flags), old.exit);
}

void turn_find_caller(const struct turn *turn)
{
    struct stack *stack = turn->seat->stack;
    if (stack->root && stack->bottom_level > -MAX_STACK_DEPTH) {
        stack_backdate(turn->ledger, stack, turn->move->function, turn_plain_exit(turn),
                       ++turn->yard->last_root);
        return;
    }
    if (stack->root)
        yard_restart_stack(turn->yard, stack, true);
    turn_push(turn, 0, FRAME_FOUND, turn_plain_exit(turn));
}

/* Code can be mapped, or get its name, between a branch to it and its first instruction. */
static uint32_t flags_of_settling(const struct turn *turn)
{
    const struct frame *top = &turn_top(turn)->frame;
    bool is_named_late = top->function->entry == NO_ENTRY && turn->move->flags & MOVE_TO_ENTRY &&
                         top->begin.instructions == turn->seat->stack->now.instructions;
    if (is_named_late && !top->flags)
        return 0;
    return is_named_late && top->flags == FRAME_FOUND ? FRAME_TAIL_CALLED : FRAME_FOUND;
}

void turn_settle(const struct turn *turn)
{
    const struct live_frame *top = turn_top(turn);
    if (!top)
        turn_find_caller(turn);
    else if (top->frame.function != turn->move->function && !top->held.is_held)
        turn_replace_top(turn, flags_of_settling(turn));
}

bool turn_unwinds_by(const struct turn *turn, enum likeness likeness, uint32_t flags)
{
    const struct live_frame *frames = turn->seat->stack->frames.items;
    const struct move *move = turn->move;
    for (size_t depth = turn_depth(turn); depth && move->address; depth--) {
        const struct live_frame *frame = &frames[depth - 1];
        if (likeness == BY_LANDING          ? frame->landing == move->address
            : likeness == BY_RETURN_ADDRESS ? frame->frame.return_address == move->address
                                            : frame->frame.function == move->function) {
            turn_unwind(turn, depth, flags);
            if (likeness == BY_RETURN_ADDRESS)
                turn_pop(turn, flags);
            turn_settle(turn);
            return true;
        }
    }
    return false;
}

bool rules_expect(const struct seat *seat, const struct move *move)
{
    return move->address && stack_top(seat->stack)->frame.return_address == move->address;
}

bool turn_returns_plainly(const struct turn *turn)
{
    if (!rules_expect(turn->seat, turn->move))
        return false;
    turn_pop(turn, 0);
    turn_settle(turn);
    return true;
}
