#include "analysis/stacks/rules.h"

/* Switches stacks. A lone frame without a return address could never be recognised, so it ends. */
static void switch_to(const struct rule_input *in, struct stack *next)
{
    if (stack_depth(in) == 1 && !top_frame(in)->frame.return_address)
        pop_frame(in, FRAME_UNFINISHED);
    stack_set_switch(in->set, in->owner, next);
}

void switch_to_new(const struct rule_input *in, uint64_t return_address, uint32_t flags)
{
    struct stack *next = stack_set_add(in->set, in->owner->thread, in->owner->stack->now);
    if (!next)
        return;
    next->root = flags & FRAME_FOUND ? ++in->set->last_root : 0;
    switch_to(in, next);
    push_frame(in, return_address, flags, plain_exit(in));
}

void switch_to_unknown(const struct rule_input *in)
{
    switch_to_new(in, 0, in->op->flags & OP_TO_ENTRY ? 0 : FRAME_FOUND);
}

bool switches_to_parked(const struct rule_input *in)
{
    struct stack *next =
        parking_take_by_top(&in->set->parking, in->owner->thread->pid, in->op->address);
    if (!next)
        return false;
    switch_to(in, next);
    return returns_plainly(in);
}

/*
 * Two stacks that were parked by the same code look alike until a return tells them apart. If we
 * took up the wrong one, it gets back the frames that it seemed to leave, and waits again.
 */
bool switches_by_exchange(const struct rule_input *in)
{
    size_t depth;
    struct stack *right =
        parking_take_by_inner(&in->set->parking, in->owner->thread->pid,
                              top_frame(in)->frame.function, in->op->address, &depth);
    if (!right)
        return false;

    struct stack *wrong = in->owner->stack;
    bool is_known = stack_depth(in) > 1 || top_frame(in)->frame.return_address;
    for (size_t i = depth; is_known && i < right->frames.count && stack_depth(in) < MAX_STACK_DEPTH;
         i++) {
        struct live_frame like = right->frames.items[i];
        like.frame.flags = FRAME_FOUND | FRAME_COPIED;
        like.frame.lineage = (struct lineage){0};
        stack_push(in->log, wrong, like.frame, like.exit);
    }
    switch_to(in, right);
    unwind_to(in, depth, FRAME_UNFINISHED);
    return returns_plainly(in);
}

/* After Go's recover, the goroutine that has just panicked goes on in the frame that deferred it.
 */
static bool switches_to_recovered(const struct rule_input *in)
{
    struct stack *next =
        parking_take_last_of(&in->set->parking, in->owner->thread, "runtime.gopanic");
    if (!next)
        return false;
    switch_to(in, next);
    return unwinds_by(in, BY_FUNCTION, FRAME_UNWOUND);
}

/* A goroutine whose stack has grown goes on at once on its thread, though others may wait alike. */
static bool switches_to_grown(const struct rule_input *in)
{
    struct stack *next =
        parking_take_own_by_top(&in->set->parking, in->owner->thread, in->op->address);
    if (!next)
        return false;
    switch_to(in, next);
    return returns_plainly(in);
}

void switch_by_name(const struct rule_input *in)
{
    if (top_frame(in)->frame.function->role == ROLE_SCHEDULES) {
        bool has_grown = stack_depth(in) > 1 && strcmp(top_frame(in)[-1].frame.function->plain_name,
                                                       "runtime.newstack") == 0;
        unwind_to(in, 0, FRAME_UNWOUND);
        if (!(has_grown && switches_to_grown(in)) && !switches_to_parked(in) &&
            !switches_to_recovered(in))
            switch_to_unknown(in);
    } else if (!switches_to_parked(in) && !returns_plainly(in) &&
               !unwinds_by(in, BY_LANDING, FRAME_UNWOUND)) {
        switch_to_unknown(in);
    }
}
