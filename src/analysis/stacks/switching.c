#include "analysis/stacks/turn.h"

/* A bare frame with no way back would never be recognised. */
static void switch_to(const struct turn *turn, struct stack *next)
{
    if (turn_depth(turn) == 1 && !turn_top(turn)->frame.return_address)
        turn_pop(turn, FRAME_UNFINISHED);
    yard_switch(turn->yard, turn->seat, next);
}

void switch_to_new(const struct turn *turn, uint64_t return_address, uint32_t flags)
{
    struct stack *next =
        yard_create_stack(turn->yard, turn->seat->thread, turn->seat->stack->now.time);
    if (!next)
        return;
    next->root = flags & FRAME_FOUND ? ++turn->yard->last_root : 0;
    switch_to(turn, next);
    turn_push(turn, return_address, flags, turn_plain_exit(turn));
}

void switch_to_unknown(const struct turn *turn)
{
    switch_to_new(turn, 0, turn->move->flags & MOVE_TO_ENTRY ? 0 : FRAME_FOUND);
}

bool switches_to_parked(const struct turn *turn)
{
    struct stack *next =
        parking_take_by_top(&turn->yard->parking, turn->seat->thread->pid, turn->move->address);
    if (!next)
        return false;
    switch_to(turn, next);
    return turn_returns_plainly(turn);
}

/*
 * Two stacks that were parked by the same code look alike until a return tells them apart. If we
 * took up the wrong one, it gets back the frames that it seemed to leave, and waits again.
 */
bool switches_by_exchange(const struct turn *turn)
{
    size_t depth;
    struct stack *right =
        parking_take_by_inner(&turn->yard->parking, turn->seat->thread->pid,
                              turn_top(turn)->frame.function, turn->move->address, &depth);
    if (!right)
        return false;

    struct stack *wrong = turn->seat->stack;
    bool is_known = turn_depth(turn) > 1 || turn_top(turn)->frame.return_address;
    for (size_t i = depth;
         is_known && i < right->frames.count && turn_depth(turn) < MAX_STACK_DEPTH; i++) {
        struct live_frame like = right->frames.items[i];
        like.frame.flags = FRAME_FOUND | FRAME_COPIED;
        like.frame.lineage = (struct lineage){0};
        stack_push(turn->ledger, wrong, like.frame, like.exit);
    }
    switch_to(turn, right);
    turn_unwind(turn, depth, FRAME_UNFINISHED);
    return turn_returns_plainly(turn);
}

void switch_by_name(const struct turn *turn)
{
    if (turn_top(turn)->frame.function->role == ROLE_SCHEDULES) {
        turn_unwind(turn, 0, FRAME_UNWOUND);
        if (!switches_to_parked(turn))
            switch_to_unknown(turn);
    } else if (!switches_to_parked(turn) && !turn_returns_plainly(turn) &&
               !turn_unwinds_by(turn, BY_LANDING, FRAME_UNWOUND)) {
        switch_to_unknown(turn);
    }
}
