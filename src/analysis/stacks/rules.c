#include <assert.h>

#include "analysis/stacks/rules.h"

enum {
    SYSCALL_SIZE = 2,   /* A restarted system call resumes this many bytes earlier. */
    UNWINDER_DEPTH = 3, /* So many top frames are searched, as longjmp's helpers may be nameless. */
};

static bool is_switching(const struct rule_input *in)
{
    enum function_role role = top_frame(in)->frame.function->role;
    return role == ROLE_SWITCHES || role == ROLE_SCHEDULES;
}

static bool is_unwinding(const struct rule_input *in)
{
    for (size_t i = 0; i < MIN(stack_depth(in), (size_t)UNWINDER_DEPTH); i++) {
        if ((top_frame(in) - i)->frame.function->role == ROLE_UNWINDS)
            return true;
    }
    return false;
}

/* A longjmp or an exception has left every frame that we know. */
static void unwind_past_bottom(const struct rule_input *in)
{
    if (in->owner->stack->root) {
        unwind_to(in, 0, FRAME_UNWOUND);
        find_caller_frame(in);
    } else {
        switch_to_unknown(in);
    }
}

/* The JVM's interpreter calls a compiled method by pushing an address itself, and then jumping. */
static bool calls_from_interpreter(const struct rule_input *in)
{
    const struct function *from = top_frame(in)->frame.function, *to = in->op->function;
    return from->module == to->module && strcmp(from->plain_name, "Interpreter") == 0 &&
           strchr(to->plain_name, '(');
}

static void follow_jump(const struct rule_input *in)
{
    bool is_indirect = in->op->flags & OP_INDIRECT;
    if (is_indirect && is_switching(in)) {
        switch_by_name(in);
    } else if (is_indirect && calls_from_interpreter(in)) {
        push_frame(in, 0, 0, plain_exit(in));
    } else if (in->op->flags & OP_TO_ENTRY) {
        replace_top_frame(in, FRAME_TAIL_CALLED);
    } else if (!is_indirect || top_frame(in)->frame.function == in->op->function) {
        settle_top_frame(in);
    } else if (!returns_plainly(in) && !jumps_in_v8(in) &&
               !unwinds_by(in, BY_LANDING, FRAME_UNWOUND) && !switches_to_parked(in) &&
               !unwinds_by(in, BY_RETURN_ADDRESS, FRAME_UNWOUND) &&
               !unwinds_by(in, BY_FUNCTION, FRAME_UNWOUND)) {
        if (is_unwinding(in))
            unwind_past_bottom(in);
        else
            settle_top_frame(in);
    }
}

static void follow_call(const struct rule_input *in, uint64_t return_address,
                        const struct function *scope)
{
    const struct function *caller = top_frame(in)->frame.function;
    struct frame frame = {.function = in->op->function,
                          .return_address = return_address,
                          .flags = flags_of_call(in->op, caller),
                          .call_scope = scope};
    if (caller->role == ROLE_YIELDS)
        switch_to_new(in, return_address, 0);
    else
        stack_push(in->log, in->owner->stack, frame, plain_exit(in));
}

static void rejoin(const struct rule_input *in, uint32_t flags)
{
    const struct live_frame *top = top_frame(in);
    if (top && top->frame.function == in->op->function)
        return;
    if (unwinds_by(in, BY_RETURN_ADDRESS, flags) || unwinds_by(in, BY_FUNCTION, flags))
        return;

    bool in_kernel = plain_exit(in).in_kernel;
    while (!in_kernel && top_frame(in) && top_frame(in)->exit.in_kernel)
        pop_frame(in, flags);
    /* The last guessed frame gives way to this one, or a run of gaps would pile them up. */
    if (stack_depth(in) > 1 && !top_frame(in)->frame.return_address)
        pop_frame(in, flags);
    push_frame(in, 0, FRAME_FOUND, plain_exit(in));
}

static bool is_resumption(uint64_t address, uint64_t expected)
{
    return expected && (address == expected || address == expected - SYSCALL_SIZE);
}

static void resume(const struct rule_input *in, uint64_t expected)
{
    const struct stack_op *op = in->op;
    if (top_frame(in) && top_frame(in)->has_jumped_out && returns_plainly(in))
        return;
    bool after_sigreturn =
        top_frame(in) && top_frame(in)->exit.is_trampoline && op->address != expected;
    if (after_sigreturn) {
        expected = top_frame(in)->frame.return_address;
        pop_frame(in, 0);
    }

    if (is_resumption(op->address, expected) || (!top_frame(in) && !(op->flags & OP_TO_ENTRY))) {
        settle_top_frame(in);
    } else if (op->flags & OP_TO_ENTRY && !top_frame(in)) {
        push_frame(in, 0, 0, plain_exit(in));
    } else if (op->flags & OP_TO_ENTRY) {
        push_handler_frame(in, expected);
    } else {
        /*
         * The flow may come back anywhere: a handler can change the address, and so can untraced
         * code.
         */
        if (expected && !after_sigreturn)
            stack_mark_gap(in->owner->stack);
        rejoin(in, after_sigreturn || !expected ? FRAME_UNWOUND : FRAME_UNFINISHED);
    }
}

static void return_to_user(const struct rule_input *in)
{
    uint64_t expected = 0;
    for (uint32_t flags = 0; top_frame(in) && top_frame(in)->exit.in_kernel;
         flags = FRAME_UNWOUND) {
        expected = top_frame(in)->frame.return_address;
        pop_frame(in, flags);
    }
    resume(in, expected);
}

static void return_astray(const struct rule_input *in)
{
    const struct live_frame *top = top_frame(in);
    if (!top->frame.return_address) {
        pop_frame(in, 0);
        if (top_frame(in))
            rejoin(in, FRAME_UNFINISHED);
        else
            find_caller_frame(in);
    } else if (strcmp(in->op->function->module->path, UNKNOWN_NAME) == 0) {
        /* The stack was smashed. The user will want to see what it held before, so keep it. */
        settle_top_frame(in);
    } else if (in->op->flags & OP_TO_ENTRY || !unwinds_by(in, BY_FUNCTION, FRAME_UNWOUND)) {
        switch_to_unknown(in);
    }
}

/* Follows a return to a frame for which a full stack had no room, if the op is one. */
static bool returns_to_lost(const struct rule_input *in)
{
    struct live_frame *top = top_frame(in);
    if (stack_depth(in) < MAX_STACK_DEPTH || !top[-1].lost_frames ||
        (top->frame.return_address && !rules_expect(in->owner->stack, in->op)))
        return false;
    uint64_t return_address = --top[-1].lost_frames ? 0 : top[-1].lost_return;
    pop_frame(in, 0);
    push_frame(in, return_address, FRAME_FOUND | FRAME_COPIED, plain_exit(in));
    return true;
}

/* Ends a signal handler's call at its return, so that sigreturn does not count as part of it. */
static void return_to_trampoline(const struct rule_input *in)
{
    uint64_t interrupted = top_frame(in)->frame.return_address;
    struct frame_exit exit = plain_exit(in);
    exit.resumes = exit.is_trampoline = true;
    pop_frame(in, 0);
    push_frame(in, interrupted, FRAME_FOUND | FRAME_INTERRUPTS, exit);
}

static void follow_return(const struct rule_input *in)
{
    const struct live_frame *top = top_frame(in);
    if (top->frame.function->role == ROLE_SWITCHES) {
        switch_by_name(in);
    } else if (returns_to_lost(in) || returns_plainly(in)) {
        return;
    } else if (in->op->flags & OP_LEAVES_KERNEL) {
        return_to_user(in);
    } else if (top->exit.resumes && !top->exit.in_kernel && !top->exit.is_trampoline) {
        return_to_trampoline(in);
    } else if (!returns_in_v8(in) && !switches_to_parked(in) &&
               !unwinds_by(in, BY_RETURN_ADDRESS, FRAME_UNWOUND) && !switches_by_exchange(in)) {
        return_astray(in);
    }
}

static void hold(const struct rule_input *in)
{
    const struct stack_op *op = in->op;
    struct held_transfer *held = &top_frame(in)->held;
    if (!(op->flags & OP_STILL_IN_STUB))
        *held = (struct held_transfer){true, op->flags & OP_BY_CALL, op->address,
                                       held->stub_instructions, op->call_scope};
    if (held->is_held) {
        held->stub_instructions += op->stub_instructions;
        in->owner->stack->now.instructions -= op->stub_instructions;
    }
}

static void release(const struct rule_input *in)
{
    const struct stack_op *op = in->op;
    struct held_transfer held = top_frame(in)->held;
    top_frame(in)->held = (struct held_transfer){0};
    if (held.is_held)
        in->owner->stack->now.instructions -= op->stub_instructions;

    if (held.is_call)
        follow_call(in, held.return_address, held.call_scope);
    else if (!(op->flags & OP_BY_RETURN))
        follow_jump(in);

    if (held.is_held)
        in->owner->stack->now.instructions += held.stub_instructions + op->stub_instructions;
}

void rules_follow(struct stack_set *set, struct stack_owner *owner, const struct stack_op *op)
{
    assert(op->kind < OP_START && stack_top(owner->stack));
    const struct rule_input in = {set, set->log, owner, op};
    switch (op->kind) {
    case OP_CALL:
        follow_call(&in, op->address, op->call_scope);
        break;
    case OP_INTERRUPT:
        push_handler_frame(&in, op->address);
        break;
    case OP_TAIL_CALL:
        replace_top_frame(&in, FRAME_TAIL_CALLED);
        break;
    case OP_RETURN:
        follow_return(&in);
        break;
    case OP_JUMP:
        follow_jump(&in);
        break;
    case OP_STUB_ENTER:
        hold(&in);
        break;
    default:
        release(&in);
        break;
    }
}

bool rules_catch(struct stack_set *set, struct stack_owner *owner, const struct stack_op *op,
                 struct call_sites throwers)
{
    const struct live_frame *frames = owner->stack->frames.items;
    for (size_t depth = owner->stack->frames.count - 1; throwers.end && depth; depth--) {
        uint64_t after_call = frames[depth].frame.return_address;
        if (function_host(frames[depth - 1].frame.function) == function_host(op->function) &&
            after_call > throwers.start && after_call <= throwers.end) {
            stack_unwind(set->log, owner->stack, depth, FRAME_UNWOUND);
            settle_top_frame(&(struct rule_input){set, set->log, owner, op});
            return true;
        }
    }
    return false;
}

uint64_t rules_pause(struct stack_set *set, struct stack_owner *owner, const struct stack_op *op)
{
    assert(op->kind == OP_PAUSE);
    if (!(op->flags & OP_BY_RETURN)) {
        owner->stack->is_waiting = op->address;
        stack_top(owner->stack)->has_jumped_out = !op->address && !(op->flags & OP_ASYNCHRONOUS);
        return op->address;
    }
    uint64_t expected = stack_top(owner->stack)->frame.return_address;
    stack_pop(set->log, owner->stack, 0);
    /* The caller is not traced, so the code that comes next need not be that caller. */
    if (owner->stack->frames.count == 0)
        stack_set_restart(set, owner->stack, false);
    return expected;
}

uint64_t rules_give_up_jump(struct stack_set *set, struct stack_owner *owner,
                            const struct stack_op *op, uint64_t expected)
{
    struct live_frame *top = stack_top(owner->stack);
    if (!top || !top->has_jumped_out)
        return expected;
    if (op->function == top->frame.function && !(op->flags & OP_TO_ENTRY))
        top->has_jumped_out = false;
    if (!top->has_jumped_out || (top->frame.return_address && !top->exit.resumes))
        return expected;

    expected = top->frame.return_address;
    stack_pop(set->log, owner->stack, FRAME_UNFINISHED);
    if (owner->stack->frames.count == 0)
        stack_set_restart(set, owner->stack, false);
    return expected;
}

void rules_resume(struct stack_set *set, struct stack_owner *owner, const struct stack_op *op,
                  uint64_t expected)
{
    resume(&(struct rule_input){set, set->log, owner, op}, expected);
}

void rules_rejoin(struct stack_set *set, struct stack_owner *owner, const struct stack_op *op)
{
    stack_mark_gap(owner->stack);
    rejoin(&(struct rule_input){set, set->log, owner, op}, FRAME_UNFINISHED);
}

void rules_take_up(struct stack_set *set, struct stack_owner *owner, const struct stack_op *op)
{
    const struct rule_input in = {set, set->log, owner, op};
    if (top_frame(&in)->frame.function != op->function)
        resume(&in, 0);
}

void rules_start_afresh(struct stack_set *set, struct stack_owner *owner, const struct stack_op *op)
{
    const struct rule_input in = {set, set->log, owner, op};
    bool is_start =
        op->flags & OP_TO_ENTRY && (op->kind != OP_START || op->flags & OP_BEGINS_TRACE);
    stack_set_restart(set, owner->stack, !is_start);
    push_frame(&in, 0, is_start ? 0 : FRAME_FOUND, plain_exit(&in));
}
