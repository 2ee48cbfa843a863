#include "analysis/stacks/rules.h"

enum {
    SYSCALL_SIZE = 2,   /* a system call that is restarted resumes this much earlier */
    UNWINDER_DEPTH = 3, /* longjmp's last helpers may have no names */
};

/* A move, and the seat that makes it. */
struct turn {
    struct yard *yard;
    struct ledger *ledger;
    struct seat *seat;
    const struct move *move;
};

static struct live_frame *top_of(const struct turn *turn)
{
    return stack_top(turn->seat->stack);
}

static size_t depth_of(const struct turn *turn)
{
    return turn->seat->stack->frames.count;
}

static struct frame_exit plain_exit(const struct turn *turn)
{
    return (struct frame_exit){.in_kernel = turn->move->flags & MOVE_TO_KERNEL};
}

static void pop(const struct turn *turn, uint32_t flags)
{
    stack_pop(turn->ledger, turn->seat->stack, flags);
}

static void unwind(const struct turn *turn, size_t depth, uint32_t flags)
{
    stack_unwind(turn->ledger, turn->seat->stack, depth, flags);
}

static void push(const struct turn *turn, uint64_t return_address, uint32_t flags,
                 struct frame_exit exit)
{
    struct frame frame = {turn->move->function, .return_address = return_address, .flags = flags};
    stack_push(turn->ledger, turn->seat->stack, frame, exit);
}

static void push_handler(const struct turn *turn, uint64_t interrupted)
{
    struct frame_exit exit = plain_exit(turn);
    exit.resumes = true;
    push(turn, interrupted, FRAME_INTERRUPTS, exit);
}

static void replace_top(const struct turn *turn, uint32_t flags)
{
    struct live_frame old = *top_of(turn);
    pop(turn, FRAME_REPLACED);
    old.exit.in_kernel = plain_exit(turn).in_kernel;
    struct frame frame = {turn->move->function, .return_address = old.frame.return_address,
                          .flags = flags, .lineage = frame_legacy(&old.frame)};
    stack_push(turn->ledger, turn->seat->stack, frame, old.exit);
}

/* The stack is empty, and the move has gone to its caller. */
static void find_caller(const struct turn *turn)
{
    struct stack *stack = turn->seat->stack;
    if (stack->root && stack->bottom_level > -MAX_STACK_DEPTH) {
        stack_backdate(turn->ledger, stack, turn->move->function, plain_exit(turn),
                       ++turn->yard->last_root);
        return;
    }
    if (stack->root)
        yard_restart_stack(turn->yard, stack, true);
    push(turn, 0, FRAME_FOUND, plain_exit(turn));
}

/* Generated code can get its name between a call and its first instruction. */
static bool is_named_late(const struct turn *turn)
{
    const struct frame *top = &top_of(turn)->frame;
    return top->function->entry == NO_ENTRY && !top->flags && turn->move->flags & MOVE_TO_ENTRY &&
           top->begin.instructions == turn->seat->stack->now.instructions;
}

/* The move has led to the top frame's place, so that had better be its function. */
static void settle(const struct turn *turn)
{
    const struct live_frame *top = top_of(turn);
    if (!top)
        find_caller(turn);
    else if (top->frame.function != turn->move->function && !top->held.is_held)
        replace_top(turn, is_named_late(turn) ? 0 : FRAME_FOUND);
}

enum likeness {
    BY_LANDING,
    BY_RETURN_ADDRESS,
    BY_FUNCTION
};

/* Unwinds to the nearest frame that the move can have gone to, if there is one. */
static bool unwinds_by(const struct turn *turn, enum likeness likeness, uint32_t flags)
{
    const struct live_frame *frames = turn->seat->stack->frames.items;
    const struct move *move = turn->move;
    for (size_t depth = depth_of(turn); depth && move->address; depth--) {
        const struct live_frame *frame = &frames[depth - 1];
        if (likeness == BY_LANDING          ? frame->landing == move->address
            : likeness == BY_RETURN_ADDRESS ? frame->frame.return_address == move->address
                                            : frame->frame.function == move->function) {
            unwind(turn, depth, flags);
            if (likeness == BY_RETURN_ADDRESS)
                pop(turn, flags);
            settle(turn);
            return true;
        }
    }
    return false;
}

bool rules_expect(const struct seat *seat, const struct move *move)
{
    return move->address && stack_top(seat->stack)->frame.return_address == move->address;
}

static bool returns_plainly(const struct turn *turn)
{
    if (!rules_expect(turn->seat, turn->move))
        return false;
    pop(turn, 0);
    settle(turn);
    return true;
}

/* A bare frame with no way back would never be recognised. */
static void switch_to(const struct turn *turn, struct stack *next)
{
    if (depth_of(turn) == 1 && !top_of(turn)->frame.return_address)
        pop(turn, FRAME_UNFINISHED);
    yard_switch(turn->yard, turn->seat, next);
}

static void switch_to_new(const struct turn *turn, uint64_t return_address, uint32_t flags)
{
    struct stack *next =
        yard_create_stack(turn->yard, turn->seat->thread, turn->seat->stack->now.time);
    if (!next)
        return;
    next->root = flags & FRAME_FOUND ? ++turn->yard->last_root : 0;
    switch_to(turn, next);
    push(turn, return_address, flags, plain_exit(turn));
}

static void switch_to_unknown(const struct turn *turn)
{
    switch_to_new(turn, 0, turn->move->flags & MOVE_TO_ENTRY ? 0 : FRAME_FOUND);
}

static bool resumes_parked(const struct turn *turn)
{
    struct stack *next =
        parking_take_by_top(&turn->yard->parking, turn->seat->thread->pid, turn->move->address);
    if (!next)
        return false;
    switch_to(turn, next);
    return returns_plainly(turn);
}

/*
 * Two stacks that were parked by the same code look alike until a return tells them apart. If we
 * took up the wrong one, it gets back the frames that it seemed to leave, and waits again.
 */
static bool exchanges_with_parked(const struct turn *turn)
{
    size_t depth;
    struct stack *right =
        parking_take_by_inner(&turn->yard->parking, turn->seat->thread->pid,
                              top_of(turn)->frame.function, turn->move->address, &depth);
    if (!right)
        return false;

    struct stack *wrong = turn->seat->stack;
    bool is_known = depth_of(turn) > 1 || top_of(turn)->frame.return_address;
    for (size_t i = depth; is_known && i < right->frames.count && depth_of(turn) < MAX_STACK_DEPTH;
         i++) {
        struct live_frame like = right->frames.items[i];
        like.frame.flags = FRAME_FOUND;
        like.frame.lineage = (struct lineage){0};
        stack_push(turn->ledger, wrong, like.frame, like.exit);
    }
    switch_to(turn, right);
    unwind(turn, depth, FRAME_UNFINISHED);
    return returns_plainly(turn);
}

/* Out of a function that is known to switch stacks. */
static void follow_switch(const struct turn *turn)
{
    if (top_of(turn)->frame.function->role == ROLE_SCHEDULES) {
        unwind(turn, 0, FRAME_UNWOUND);
        if (!resumes_parked(turn))
            switch_to_unknown(turn);
    } else if (!resumes_parked(turn) && !returns_plainly(turn) &&
               !unwinds_by(turn, BY_LANDING, FRAME_UNWOUND)) {
        switch_to_unknown(turn);
    }
}

static bool is_switching(const struct turn *turn)
{
    enum function_role role = top_of(turn)->frame.function->role;
    return role == ROLE_SWITCHES || role == ROLE_SCHEDULES;
}

static bool is_unwinding(const struct turn *turn)
{
    for (size_t i = 0; i < MIN(depth_of(turn), (size_t)UNWINDER_DEPTH); i++) {
        if ((top_of(turn) - i)->frame.function->role == ROLE_UNWINDS)
            return true;
    }
    return false;
}

/* A longjmp or an exception has left every frame that we know. */
static void unwind_past_bottom(const struct turn *turn)
{
    if (turn->seat->stack->root) {
        unwind(turn, 0, FRAME_UNWOUND);
        find_caller(turn);
    } else {
        switch_to_unknown(turn);
    }
}

static void follow_jump(const struct turn *turn)
{
    bool is_indirect = turn->move->flags & MOVE_INDIRECT;
    if (is_indirect && is_switching(turn)) {
        follow_switch(turn);
    } else if (turn->move->flags & MOVE_TO_ENTRY) {
        replace_top(turn, FRAME_TAIL_CALLED);
    } else if (!is_indirect || top_of(turn)->frame.function == turn->move->function) {
        settle(turn);
    } else if (!returns_plainly(turn) && !unwinds_by(turn, BY_LANDING, FRAME_UNWOUND) &&
               !resumes_parked(turn) && !unwinds_by(turn, BY_RETURN_ADDRESS, FRAME_UNWOUND) &&
               !unwinds_by(turn, BY_FUNCTION, FRAME_UNWOUND)) {
        if (is_unwinding(turn))
            unwind_past_bottom(turn);
        else
            settle(turn);
    }
}

static void follow_call(const struct turn *turn, uint64_t return_address)
{
    const struct function *caller = top_of(turn)->frame.function;
    if (caller->role == ROLE_YIELDS)
        switch_to_new(turn, return_address, 0);
    else
        push(turn, return_address, flags_of_call(turn->move, caller), plain_exit(turn));
}

static void rejoin(const struct turn *turn, uint32_t flags)
{
    const struct live_frame *top = top_of(turn);
    if (top && top->frame.function == turn->move->function)
        return;
    if (unwinds_by(turn, BY_RETURN_ADDRESS, flags) || unwinds_by(turn, BY_FUNCTION, flags))
        return;

    bool in_kernel = plain_exit(turn).in_kernel;
    while (!in_kernel && top_of(turn) && top_of(turn)->exit.in_kernel)
        pop(turn, flags);
    /* One guess gives way to the next, or a run of gaps would pile them up. */
    if (depth_of(turn) > 1 && !top_of(turn)->frame.return_address)
        pop(turn, flags);
    push(turn, 0, FRAME_FOUND, plain_exit(turn));
}

static bool is_resumption(uint64_t address, uint64_t expected)
{
    return expected && (address == expected || address == expected - SYSCALL_SIZE);
}

static void resume(const struct turn *turn, uint64_t expected)
{
    const struct move *move = turn->move;
    bool after_sigreturn =
        top_of(turn) && top_of(turn)->exit.is_trampoline && move->address != expected;
    if (after_sigreturn) {
        expected = top_of(turn)->frame.return_address;
        pop(turn, 0);
    }

    if (is_resumption(move->address, expected) ||
        (!top_of(turn) && !(move->flags & MOVE_TO_ENTRY))) {
        settle(turn);
    } else if (move->flags & MOVE_TO_ENTRY && !top_of(turn)) {
        push(turn, 0, 0, plain_exit(turn));
    } else if (move->flags & MOVE_TO_ENTRY) {
        push_handler(turn, expected);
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
    for (uint32_t flags = 0; top_of(turn) && top_of(turn)->exit.in_kernel; flags = FRAME_UNWOUND) {
        expected = top_of(turn)->frame.return_address;
        pop(turn, flags);
    }
    resume(turn, expected);
}

static void return_astray(const struct turn *turn)
{
    const struct live_frame *top = top_of(turn);
    if (!top->frame.return_address) {
        pop(turn, 0);
        if (top_of(turn))
            rejoin(turn, FRAME_UNFINISHED);
        else
            find_caller(turn);
    } else if (strcmp(turn->move->function->module->path, UNKNOWN_NAME) == 0) {
        /* A smashed stack. What it held before is what the user will want to see. */
        settle(turn);
    } else if (turn->move->flags & MOVE_TO_ENTRY || !unwinds_by(turn, BY_FUNCTION, FRAME_UNWOUND)) {
        switch_to_unknown(turn);
    }
}

/* To a frame for which a full stack had no room. */
static bool returns_to_lost(const struct turn *turn)
{
    struct live_frame *top = top_of(turn);
    if (depth_of(turn) < MAX_STACK_DEPTH || !top[-1].lost_frames ||
        (top->frame.return_address && !rules_expect(turn->seat, turn->move)))
        return false;
    uint64_t return_address = --top[-1].lost_frames ? 0 : top[-1].lost_return;
    pop(turn, 0);
    push(turn, return_address, FRAME_FOUND, plain_exit(turn));
    return true;
}

static void follow_return(const struct turn *turn)
{
    const struct live_frame *top = top_of(turn);
    if (top->frame.function->role == ROLE_SWITCHES) {
        follow_switch(turn);
    } else if (returns_to_lost(turn) || returns_plainly(turn)) {
        return;
    } else if (turn->move->flags & MOVE_LEAVES_KERNEL) {
        return_to_user(turn);
    } else if (top->exit.resumes && !top->exit.in_kernel && !top->exit.is_trampoline) {
        top_of(turn)->exit.is_trampoline = true;
        replace_top(turn, FRAME_FOUND);
    } else if (!resumes_parked(turn) && !unwinds_by(turn, BY_RETURN_ADDRESS, FRAME_UNWOUND) &&
               !exchanges_with_parked(turn)) {
        return_astray(turn);
    }
}

static void hold(const struct turn *turn)
{
    const struct move *move = turn->move;
    struct held_transfer *held = &top_of(turn)->held;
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
    struct held_transfer held = top_of(turn)->held;
    top_of(turn)->held = (struct held_transfer){0};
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
        push_handler(&turn, move->address);
        break;
    case MOVE_TAIL_CALL:
        replace_top(&turn, FRAME_TAIL_CALLED);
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
    if (top_of(&turn)->frame.function != move->function)
        resume(&turn, 0);
}

void rules_start_afresh(struct yard *yard, struct seat *seat, const struct move *move)
{
    const struct turn turn = {yard, yard->ledger, seat, move};
    bool is_start = move->flags & MOVE_TO_ENTRY &&
                    (move->kind != MOVE_ARRIVE || move->flags & MOVE_BEGINS_TRACE);
    yard_restart_stack(yard, seat->stack, !is_start);
    push(&turn, 0, is_start ? 0 : FRAME_FOUND, plain_exit(&turn));
}
