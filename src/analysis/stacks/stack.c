#include "analysis/stacks/stack.h"

#include <assert.h>

void stack_log_clear(struct stack_log *log, uint64_t serial)
{
    arena_clear(&log->copies);
    *log = (struct stack_log){log->entries, log->copies, .serial = serial};
    log->entries.count = 0;
}

void stack_log_deinit(struct stack_log *log)
{
    vec_deinit(&log->entries);
    arena_deinit(&log->copies);
}

/* Copies the frames that the log does not have yet. Returns the top one. */
static const struct frame *publish(struct stack_log *log, struct stack *stack)
{
    struct live_frame *frames = stack->frames.items;
    size_t copied = stack->frames.count;
    while (copied && frames[copied - 1].copy_log != log->serial)
        copied--;

    const struct frame *top = copied ? frames[copied - 1].copy : NULL;
    for (; copied < stack->frames.count; copied++) {
        struct frame *copy = arena_reserve(&log->copies, sizeof(*copy));
        if (!copy) {
            log->failed = true;
            return NULL;
        }
        *copy = frames[copied].frame;
        copy->caller = top;
        top = frames[copied].copy = copy;
        frames[copied].copy_log = log->serial;
    }
    return top;
}

static const struct stack_stay *publish_stay(struct stack_log *log, struct stack *stack)
{
    if (unlikely(stack->stay_log != log->serial)) {
        stack->stay_copy = arena_copy(&log->copies, &stack->stay, sizeof(stack->stay));
        stack->stay_log = log->serial;
        log->failed |= !stack->stay_copy;
    }
    return stack->stay_copy;
}

/* Returns NULL if memory ran out. An entry is filled in place, since to copy one would stall. */
static struct stack_log_entry *next_entry(struct stack_log *log)
{
    log->failed |= !vec_reserve(&log->entries, 1);
    if (unlikely(log->failed))
        return NULL;
    struct stack_log_entry *entry = &log->entries.items[log->entries.count++];
    entry->op = log->op;
    return entry;
}

static void add_entry(struct stack_log *log, struct stack *stack, enum call_event_kind kind,
                      const struct cost *at)
{
    struct stack_log_entry *entry = next_entry(log);
    if (!entry)
        return;
    entry->kind = (uint8_t)kind;
    entry->is_rebase = false;
    entry->is_repeat = log->repeats;
    entry->segment = log->segment;
    entry->stack = stack->serial;
    entry->showing = stack->showings;
    entry->root = stack->root;
    entry->inner_root = 0;
    entry->thread = stack->thread;
    entry->stay = publish_stay(log, stack);
    entry->frame = publish(log, stack);
    entry->at = *at;
}

void stack_log_show(struct stack_log *log, struct stack *stack)
{
    struct stack *shown = log->shown;
    if (shown == stack)
        return;
    if (shown) {
        add_entry(log, shown, CALL_HIDE, &shown->now);
        shown->hidden_at = shown->now;
    }
    if (stack) {
        stack->showings++;
        add_entry(log, stack, CALL_SHOW, stack->frames.count ? &stack->hidden_at : &stack->now);
    }
    log->shown = stack;
}

void stack_log_rebase(struct stack_log *log, struct cost base)
{
    if (memcmp(&log->base, &base, sizeof(base)) == 0)
        return;
    log->base = base;
    struct stack_log_entry *entry = next_entry(log);
    if (entry) {
        entry->is_rebase = true;
        entry->at = base;
    }
}

void stack_report(struct stack_log *log, struct stack *stack, enum call_event_kind kind)
{
    stack_log_show(log, stack);
    add_entry(log, stack, kind, &stack->now);
}

static void push(struct stack_log *log, struct stack *stack, struct frame frame,
                 struct frame_exit exit)
{
    frame.level = stack->bottom_level + (int32_t)stack->frames.count;
    if (vec_push(&stack->frames, (struct live_frame){.frame = frame, .exit = exit}))
        stack_report(log, stack, CALL_ENTER);
    else
        log->failed = true;
}

static void lose_top(struct stack_log *log, struct stack *stack)
{
    struct live_frame *top = stack_top(stack);
    if (top[-1].lost_frames++ == 0)
        top[-1].lost_return = top->frame.return_address;
    stack_pop(log, stack, FRAME_UNFINISHED);
}

void stack_push(struct stack_log *log, struct stack *stack, struct frame frame,
                struct frame_exit exit)
{
    assert(stack->frames.count <= MAX_STACK_DEPTH);
    stack_log_show(log, stack);
    if (stack->frames.count == MAX_STACK_DEPTH)
        lose_top(log, stack);
    if (stack->frames.count && frame.function->role == ROLE_SETS_JUMP)
        stack_top(stack)->landing = frame.return_address;
    frame.begin = stack->now;
    push(log, stack, frame, exit);
}

void stack_backdate(struct stack_log *log, struct stack *stack, const struct function *function,
                    struct frame_exit exit, uint32_t new_root)
{
    assert(stack->frames.count == 0 && stack->root);
    stack_log_show(log, stack);
    uint32_t inner_root = stack->root;
    stack->root = new_root;
    stack->bottom_level--;
    push(log, stack,
         (struct frame){function, .begin = stack->start, .flags = FRAME_FOUND | FRAME_BACKDATED},
         exit);
    if (!log->failed)
        vec_last(&log->entries)->inner_root = inner_root;
}

void stack_pop(struct stack_log *log, struct stack *stack, uint32_t flags)
{
    assert(stack->frames.count > 0);
    stack_log_show(log, stack);
    struct live_frame *top = stack_top(stack);
    /* A stub that the frame went into has led nowhere, so the frame pays for its instructions. */
    stack->now.instructions += top->held.stub_instructions;
    top->frame.flags |= flags;
    if (top->copy_log == log->serial && top->copy->flags != top->frame.flags)
        top->copy_log = 0;
    stack_report(log, stack, CALL_LEAVE);
    stack->frames.count--;
}

void stack_unwind(struct stack_log *log, struct stack *stack, size_t depth, uint32_t flags)
{
    while (stack->frames.count > depth)
        stack_pop(log, stack, flags);
    if (depth)
        stack_top(stack)->lost_frames = 0;
}

void stack_catch_up(struct stack *stack, size_t stream, struct cost moment)
{
    struct cost *now = &stack->now;
    uint64_t elapsed = cost_clock(moment) - MIN(cost_clock(*now), cost_clock(moment));
    /* Only the pauses of its own stream have held the stack up. */
    uint64_t paused = stack->stream == stream ? moment.paused + stack->pause_base - now->paused : 0;
    paused = MIN(paused, elapsed);
    now->time += elapsed - paused;
    now->paused += paused;
    now->stamped = MAX(now->stamped, moment.stamped);
    stack->stream = stream;
    stack->pause_base = now->paused - moment.paused;
}

struct cost stack_stream_moment(const struct stack *stack)
{
    uint64_t paused = stack->now.paused - stack->pause_base;
    return (struct cost){
        .time = cost_clock(stack->now) - paused, .paused = paused, .stamped = stack->now.stamped};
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
