#include "analysis/stacks/turn.h"

enum {
    SYSCALL_SIZE = 2,   /* a system call that is restarted resumes this much earlier */
    UNWINDER_DEPTH = 3, /* longjmp's last helpers may have no names */
};

static bool is_switching(const struct turn *turn)
{
    enum function_role role = turn_top(turn)->frame.function->role;
    return role == ROLE_SWITCHES || role == ROLE_SCHEDULES;
}

static bool is_unwinding(const struct turn *turn)
{
    for (size_t i = 0; i < MIN(turn_depth(turn), (size_t)UNWINDER_DEPTH); i++) {
        if ((turn_top(turn) - i)->frame.function->role == ROLE_UNWINDS)
            return true;
    }
    return false;
}

/* A longjmp or an exception has left every frame that we know. */
static void unwind_past_bottom(const struct turn *turn)
{
    if (turn->seat->stack->root) {
        turn_unwind(turn, 0, FRAME_UNWOUND);
        turn_find_caller(turn);
    } else {
        switch_to_unknown(turn);
    }
}

static void follow_jump(const struct turn *turn)
{
    bool is_indirect = turn->move->flags & MOVE_INDIRECT;
    if (is_indirect && is_switching(turn)) {
        switch_by_name(turn);
    } else if (turn->move->flags & MOVE_TO_ENTRY) {
        turn_replace_top(turn, FRAME_TAIL_CALLED);
    } else if (!is_indirect || turn_top(turn)->frame.function == turn->move->function) {
        turn_settle(turn);
    } else if (!turn_returns_plainly(turn) && !turn_unwinds_by(turn, BY_LANDING, FRAME_UNWOUND) &&
               !switches_to_parked(turn) &&
               !turn_unwinds_by(turn, BY_RETURN_ADDRESS, FRAME_UNWOUND) &&
               !turn_unwinds_by(turn, BY_FUNCTION, FRAME_UNWOUND)) {
        if (is_unwinding(turn))
            unwind_past_bottom(turn);
        else
            turn_settle(turn);
    }
}

static void follow_call(const struct turn *turn, uint64_t return_address)
{
    const struct function *caller = turn_top(turn)->frame.function;
    if (caller->role == ROLE_YIELDS)
        switch_to_new(turn, return_address, 0);
    else
        turn_push(turn, return_address, flags_of_call(turn->move, caller), turn_plain_exit(turn));
}

static void rejoin(const struct turn *turn, uint32_t flags)
{
    const struct live_frame *top = turn_top(turn);
    if (top && top->frame.function == turn->move->function)
        return;
    if (turn_unwinds_by(turn, BY_RETURN_ADDRESS, flags) ||
        turn_unwinds_by(turn, BY_FUNCTION, flags))
        return;

    bool in_kernel = turn_plain_exit(turn).in_kernel;
    while (!in_kernel && turn_top(turn) && turn_top(turn)->exit.in_kernel)
        turn_pop(turn, flags);
    /* One guess gives way to the next, or a run of gaps would pile them up. */
    if (turn_depth(turn) > 1 && !turn_top(turn)->frame.return_address)
        turn_pop(turn, flags);
    turn_push(turn, 0, FRAME_FOUND, turn_plain_exit(turn));
}

static bool is_resumption(uint64_t address, uint64_t expected)
{
    return expected && (address == expected || address == expected - SYSCALL_SIZE);
}

static void resume(const struct turn *turn, uint64_t expected)
{
    const struct move *move = turn->move;
    bool after_sigreturn =
        turn_top(turn) && turn_top(turn)->exit.is_trampoline && move->address != expected;
    if (after_sigreturn) {
        expected = turn_top(turn)->frame.return_address;
        turn_pop(turn, 0);
    }

    if (is_resumption(move->address, expected) ||
        (!turn_top(turn) && !(move->flags & MOVE_TO_ENTRY))) {
        turn_settle(turn);
    } else if (move->flags & MOVE_TO_ENTRY && !turn_top(turn)) {
        turn_push(turn, 0, 0, turn_plain_exit(turn));
    } else if (move->flags & MOVE_TO_ENTRY) {
        turn_push_handler(turn, expected);
    } else {
        /* A handler may change where its thread goes on, and untraced code may go anywhere. */
        if (expected && !after_sigreturn)
            stack_mark_gap(turn->seat->stack);
        rejoin(turn, after_sigreturn || !expected ? FRAME_UNWOUND : FRAME_UNFINISHED);
    }
}

static void return_to_user(const struct turn *turn)
{
    uint64_t expected = 0;
    for (uint32_t flags = 0; turn_top(turn) && turn_top(turn)->exit.in_kernel;
         flags = FRAME_UNWOUND) {
        expected = turn_top(turn)->frame.return_address;
        turn_pop(turn, flags);
    }
    resume(turn, expected);
}

static void return_astray(const struct turn *turn)
{
    const struct live_frame *top = turn_top(turn);
    if (!top->frame.return_address) {
        turn_pop(turn, 0);
        if (turn_top(turn))
            rejoin(turn, FRAME_UNFINISHED);
        else
            turn_find_caller(turn);
    } else if (strcmp(turn->move->function->module->path, UNKNOWN_NAME) == 0) {
        /* A smashed stack. What it held before is what the user will want to see. */
        turn_settle(turn);
    } else if (turn->move->flags & MOVE_TO_ENTRY ||
               !turn_unwinds_by(turn, BY_FUNCTION, FRAME_UNWOUND)) {
        switch_to_unknown(turn);
    }
}

/* To a frame for which a full stack had no room. */
static bool returns_to_lost(const struct turn *turn)
{
    struct live_frame *top = turn_top(turn);
    if (turn_depth(turn) < MAX_STACK_DEPTH || !top[-1].lost_frames ||
        (top->frame.return_address && !rules_expect(turn->seat, turn->move)))
        return false;
    uint64_t return_address = --top[-1].lost_frames ? 0 : top[-1].lost_return;
    turn_pop(turn, 0);
    turn_push(turn, return_address, FRAME_FOUND | FRAME_COPIED, turn_plain_exit(turn));
    return true;
}

/* The handler's call ends here, so that sigreturn is no part of it. */
static void return_to_trampoline(const struct turn *turn)
{
    uint64_t interrupted = turn_top(turn)->frame.return_address;
    struct frame_exit exit = turn_plain_exit(turn);
    exit.resumes = exit.is_trampoline = true;
    turn_pop(turn, 0);
    turn_push(turn, interrupted, FRAME_FOUND | FRAME_INTERRUPTS, exit);
}

static void follow_return(const struct turn *turn)
{
    const struct live_frame *top = turn_top(turn);
    if (top->frame.function->role == ROLE_SWITCHES) {
        switch_by_name(turn);
    } else if (returns_to_lost(turn) || turn_returns_plainly(turn)) {
        return;
    } else if (turn->move->flags & MOVE_LEAVES_KERNEL) {
        return_to_user(turn);
    } else if (top->exit.resumes && !top->exit.in_kernel && !top->exit.is_trampoline) {
        return_to_trampoline(turn);
    } else if (!switches_to_parked(turn) &&
               !turn_unwinds_by(turn, BY_RETURN_ADDRESS, FRAME_UNWOUND) &&
               !switches_by_exchange(turn)) {
        return_astray(turn);
    }
}

static void hold(const struct turn *turn)
{
    const struct move *move = turn->move;
    struct held_transfer *held = &turn_top(turn)->held;
    if (!(move->flags & MOVE_HELD_AGAIN))
        *held = (struct held_transfer){true, move->flags & MOVE_BY_CALL, move->address, held->debt};
    if (held->is_held) {
        held->debt += move->debt;
        turn->seat->stack->now.instructions -= move->debt;
    }
}

static void release(const struct turn *turn)
{
    const struct move *move = turn->move;
    struct held_transfer held = turn_top(turn)->held;
    turn_top(turn)->held = (struct held_transfer){0};
    if (held.is_held)
        turn->seat->stack->now.instructions -= move->debt;

    if (held.is_call)
        follow_call(turn, held.return_address);
    else if (!(move->flags & MOVE_BY_RETURN))
        follow_jump(turn);

    if (held.is_held)
        turn->seat->stack->now.instructions += held.debt + move->debt;
}

void rules_follow(struct yard *yard, struct seat *seat, const struct move *move)
{
    const struct turn turn = {yard, yard->ledger, seat, move};
    switch (move->kind) {
    case MOVE_CALL:
        follow_call(&turn, move->address);
        break;
    case MOVE_INTERRUPT:
        turn_push_handler(&turn, move->address);
        break;
    case MOVE_TAIL_CALL:
        turn_replace_top(&turn, FRAME_TAIL_CALLED);
        break;
    case MOVE_RETURN:
        follow_return(&turn);
        break;
    case MOVE_JUMP:
        follow_jump(&turn);
        break;
    case MOVE_HOLD:
        hold(&turn);
        break;
    default:
        release(&turn);
        break;
    }
}

bool rules_catch(struct yard *yard, struct seat *seat, const struct move *move,
                 struct call_sites throwers)
{
    const struct live_frame *frames = seat->stack->frames.items;
    for (size_t depth = seat->stack->frames.count - 1; throwers.end && depth; depth--) {
        uint64_t after_call = frames[depth].frame.return_address;
        if (frames[depth - 1].frame.function == move->function && after_call > throwers.start &&
            after_call <= throwers.end) {
            stack_unwind(yard->ledger, seat->stack, depth, FRAME_UNWOUND);
            return true;
        }
    }
    return false;
}

uint64_t rules_pause(struct yard *yard, struct seat *seat, const struct move *move)
{
    if (!(move->flags & MOVE_BY_RETURN))
        return move->address;
    uint64_t expected = stack_top(seat->stack)->frame.return_address;
    stack_pop(yard->ledger, seat->stack, 0);
    /* Its caller is not traced, so what comes next need not be that. */
    if (seat->stack->frames.count == 0)
        yard_restart_stack(yard, seat->stack, false);
    return expected;
}

void rules_resume(struct yard *yard, struct seat *seat, const struct move *move, uint64_t expected)
{
    resume(&(struct turn){yard, yard->ledger, seat, move}, expected);
}

void rules_rejoin(struct yard *yard, struct seat *seat, const struct move *move)
{
    stack_mark_gap(seat->stack);
    rejoin(&(struct turn){yard, yard->ledger, seat, move}, FRAME_UNFINISHED);
}

void rules_take_up(struct yard *yard, struct seat *seat, const struct move *move)
{
    const struct turn turn = {yard, yard->ledger, seat, move};
    if (turn_top(&turn)->frame.function != move->function)
        resume(&turn, 0);
}

void rules_start_afresh(struct yard *yard, struct seat *seat, const struct move *move)
{
    const struct turn turn = {yard, yard->ledger, seat, move};
    bool is_start = move->flags & MOVE_TO_ENTRY &&
                    (move->kind != MOVE_ARRIVE || move->flags & MOVE_BEGINS_TRACE);
    yard_restart_stack(yard, seat->stack, !is_start);
    turn_push(&turn, 0, is_start ? 0 : FRAME_FOUND, turn_plain_exit(&turn));
}
