#include "analysis/stacks/rules.h"

void push_frame(const struct rule_input *in, uint64_t return_address, uint32_t flags,
                struct frame_exit exit)
{
    struct frame frame = {in->op->function, .return_address = return_address, .flags = flags};
    stack_push(in->log, in->owner->stack, frame, exit);
}

void push_handler_frame(const struct rule_input *in, uint64_t interrupted)
{
    struct frame_exit exit = plain_exit(in);
    exit.resumes = true;
    push_frame(in, interrupted, FRAME_INTERRUPTS, exit);
}

void replace_top_frame(const struct rule_input *in, uint32_t flags)
{
    struct live_frame old = *top_frame(in);
    pop_frame(in, FRAME_REPLACED);
    old.exit.in_kernel = plain_exit(in).in_kernel;
    if (unlikely(in->op->function->role == ROLE_ENTERS_INTERPRETER))
        old.exit.enters_interpreter = true;
    stack_push(in->log, in->owner->stack, frame_successor(&old.frame, in->op->function, flags),
               old.exit);
}

void find_caller_frame(const struct rule_input *in)
{
    struct stack *stack = in->owner->stack;
    if (stack->root && stack->bottom_level > -MAX_STACK_DEPTH) {
        stack_backdate(in->log, stack, in->op->function, plain_exit(in), ++in->set->last_root);
        return;
    }
    if (stack->root)
        stack_set_restart(in->set, stack, true);
    push_frame(in, 0, FRAME_FOUND, plain_exit(in));
}

/* Returns the flags of a frame that corrects the top one. Code can be mapped, or get its name,
 * between a branch to it and its first instruction, and that still counts as a call. */
static uint32_t flags_of_settling(const struct rule_input *in)
{
    const struct frame *top = &top_frame(in)->frame;
    bool is_named_late = top->function->entry == NO_ENTRY && in->op->flags & OP_TO_ENTRY &&
                         top->begin.instructions == in->owner->stack->now.instructions;
    if (is_named_late && !top->flags)
        return 0;
    return is_named_late && top->flags == FRAME_FOUND ? FRAME_TAIL_CALLED : FRAME_FOUND;
}

void settle_top_frame(const struct rule_input *in)
{
    const struct live_frame *top = top_frame(in);
    if (!top)
        find_caller_frame(in);
    else if (top->frame.function != in->op->function && !top->held.is_held)
        replace_top_frame(in, flags_of_settling(in));
}

bool unwinds_by(const struct rule_input *in, enum likeness likeness, uint32_t flags)
{
    const struct live_frame *frames = in->owner->stack->frames.items;
    const struct stack_op *op = in->op;
    for (size_t depth = stack_depth(in); depth && op->address; depth--) {
        const struct live_frame *frame = &frames[depth - 1];
        if (likeness == BY_LANDING ? frame->landing == op->address
            : likeness == BY_RETURN_ADDRESS
                ? frame->frame.return_address == op->address
                : function_host(frame->frame.function) == function_host(op->function)) {
            unwind_to(in, depth, flags);
            if (likeness == BY_RETURN_ADDRESS)
                pop_frame(in, flags);
            settle_top_frame(in);
            return true;
        }
    }
    return false;
}

bool rules_expect(const struct stack *stack, const struct stack_op *op)
{
    return op->address && stack_top(stack)->frame.return_address == op->address;
}

bool returns_plainly(const struct rule_input *in)
{
    if (!rules_expect(in->owner->stack, in->op))
        return false;
    pop_frame(in, 0);
    settle_top_frame(in);
    return true;
}
