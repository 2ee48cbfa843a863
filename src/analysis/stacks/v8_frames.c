/*
 * V8 rewrites the frame of a running function when it deoptimises that function, or moves a hot
 * loop to faster code. It then returns to code that made no call, which looks like a switch of
 * stack and is none.
 *
 * The function's own frame stays, so that its call ends where it really returns. One *rebuilt*
 * frame lies on top of it, and stands for whichever of V8's new frames is running. How many of
 * those there are cannot be seen, but each except the last returns to a builtin.
 */
#include "analysis/stacks/rules.h"

static bool is_named(const struct function *function, const char *name)
{
    return strcmp(function->plain_name, name) == 0;
}

/* Leaves the top frame, and goes on in a rebuilt frame above the function that was rewritten. */
static void go_on_rebuilt(const struct rule_input *in)
{
    pop_frame(in, 0);
    /* A function can be rewritten many times in one call, and its frames must not pile up. */
    const struct live_frame *top = top_frame(in);
    if (top && top->exit.is_rebuilt && !top->exit.enters_interpreter)
        pop_frame(in, 0);
    if (!top_frame(in)) {
        find_caller_frame(in);
        return;
    }
    struct frame_exit exit = plain_exit(in);
    exit.is_rebuilt = true;
    exit.enters_interpreter = in->op->function->role == ROLE_ENTERS_INTERPRETER;
    push_frame(in, 0, FRAME_FOUND | FRAME_COPIED, exit);
}

static void leave_frame_rebuilder(const struct rule_input *in)
{
    /* This one is called by the handler of the loop's bytecode, and drops that handler's frame. */
    if (stack_depth(in) > 1 &&
        is_named(top_frame(in)->frame.function, "Builtins_InterpreterOnStackReplacement"))
        pop_frame(in, 0);
    go_on_rebuilt(in);
}

/* Whether a rebuilt frame returns to another, and not to the caller of the rewritten function. */
static bool returns_to_rebuilt(const struct rule_input *in)
{
    const struct live_frame *top = top_frame(in);
    if (top->exit.enters_interpreter || top->frame.function->role == ROLE_REBUILDS ||
        stack_depth(in) == 1)
        return true;
    if (top[-1].frame.return_address == in->op->address)
        return false;
    /* An inlined constructor is the exception: it returns to the middle of its builtin. */
    return in->op->flags & OP_TO_ENTRY ||
           is_named(in->op->function, "Builtins_JSConstructStubGeneric") ||
           is_named(in->op->function, "Builtins_InterpreterPushArgsThenFastConstructFunction");
}

/* The jump to an interpreted catch block does not say whose it is. This, its first return, does. */
static bool returns_to_catcher(const struct rule_input *in)
{
    if (unwinds_by(in, BY_RETURN_ADDRESS, FRAME_UNWOUND))
        return true;
    /* A rebuilt frame may not have been seen to make the call that threw. */
    const struct live_frame *frames = in->owner->stack->frames.items;
    for (size_t depth = stack_depth(in); depth; depth--) {
        if (frames[depth - 1].exit.is_rebuilt && frames[depth - 1].exit.enters_interpreter) {
            unwind_to(in, depth, FRAME_UNWOUND);
            go_on_rebuilt(in);
            return true;
        }
    }
    return false;
}

static bool is_optimised(const struct function *function)
{
    const char *name = function->plain_name;
    return has_prefix(name, "JS:*") || has_prefix(name, "JS:+") ||
           has_prefix(name, "LazyCompile:*");
}

/* To deoptimise a function that is in a call, V8 makes that call return to another place in it. */
static bool returns_to_deoptimise(const struct rule_input *in)
{
    const struct function *to = in->op->function;
    if (stack_depth(in) == 1 || !is_optimised(to) ||
        !is_optimised(top_frame(in)[-1].frame.function))
        return false;
    /* Where V8 has reused memory, the perf map can give two parts of one function different names.
     */
    if (top_frame(in)[-1].frame.function == to ||
        !unwinds_by(in, BY_RETURN_ADDRESS, FRAME_UNWOUND)) {
        pop_frame(in, 0);
        settle_top_frame(in);
    }
    return true;
}

bool returns_in_v8(const struct rule_input *in)
{
    /* The last rebuilt frame returns for the function below it too. */
    while (top_frame(in)->exit.is_rebuilt && !returns_to_rebuilt(in)) {
        pop_frame(in, 0);
        if (returns_plainly(in))
            return true;
    }

    const struct live_frame *top = top_frame(in);
    if (top->frame.function->role == ROLE_REBUILDS) {
        leave_frame_rebuilder(in);
    } else if (stack_depth(in) > 1 &&
               is_named(top->frame.function, "Builtins_BaselineOutOfLinePrologue")) {
        /* The function has become hot, and its prologue passes the call on to better code. */
        pop_frame(in, 0);
        replace_top_frame(in, FRAME_TAIL_CALLED);
    } else if (top->exit.is_rebuilt || in->op->function->role == ROLE_ENTERS_INTERPRETER) {
        go_on_rebuilt(in);
    } else {
        return top->exit.enters_interpreter ? returns_to_catcher(in) : returns_to_deoptimise(in);
    }
    return true;
}

bool jumps_in_v8(const struct rule_input *in)
{
    const struct function *from = top_frame(in)->frame.function;
    if (from->role == ROLE_REBUILDS) {
        leave_frame_rebuilder(in);
        return true;
    }
    /* Newer versions of V8 jump straight into the interpreter's frame, which then makes a call. */
    if (from->role == ROLE_ENTERS_INTERPRETER && top_frame(in)->exit.is_rebuilt) {
        go_on_rebuilt(in);
        return true;
    }
    /*
     * Without a perf map, no entry of compiled code is known, so the jump by which a builtin
     * completes a call would look like a longjmp. Only CEntry, which throws, does jump so.
     */
    if (in->op->function->entry != NO_ENTRY || !has_prefix(from->plain_name, "Builtins_") ||
        has_prefix(from->plain_name, "Builtins_CEntry"))
        return false;
    settle_top_frame(in);
    return true;
}
