/*
 * Takes the calls inside a watched call in bulk. Most of them cost only instructions and busy time,
 * and need no event. Their branches belong to no path, and so can be counted later.
 */
#include <stdalign.h>

#include "analysis/latency/watcher.h"

/* Where the ops have come to. */
struct call_cursor {
    const struct stack_op *op; /* The next to be taken. */
    struct inner_call *top;
};

/* Counts the call that an op makes. Returns false if memory ran out. */
static ALWAYS_INLINE bool count_call(struct watcher *watcher, const struct stack_op *op,
                                     struct inner_call *call, uint32_t path)
{
    call->item_end = watcher_find_item(watcher, op, path);
    if (likely(call->item_end))
        watcher->costs.items.items[call->item_end - 1].tally.count++;
    return call->item_end;
}

/* Puts the frame that an op makes in its place, and returns whether that is a call of its path. */
static NEVER_INLINE bool make_frame(struct watcher *watcher, const struct stack_op *op,
                                    struct inner_call *call)
{
    struct frame frame = {op->function, .call_scope = op->call_scope};
    if (op->kind == OP_TAIL_CALL) {
        frame = frame_successor(&(struct frame){call->function, .flags = call->flags,
                                                .lineage.first = call->first, call->call_scope},
                                op->function, FRAME_TAIL_CALLED);
    } else {
        frame.flags = flags_of_call(op, call[-1].function);
    }
    const struct part *path = watcher_path_of(watcher, call[-1].path, &frame);
    *call = (struct inner_call){
        path, 0, frame.flags, frame.function, frame.call_scope, frame.lineage.first};
    return path && frame_calls_path(&frame, path);
}

/* Each lookup waits for the one before, so the path takes only an addition. */
static ALWAYS_INLINE size_t hash_step(const struct stack_op *op, const struct part *from)
{
    return (((uintptr_t)op->function + op->address) * 0x9e3779b97f4a7c15 >> 32) +
           (uintptr_t)from / alignof(max_align_t);
}

/* These two put an op's frame in its place, and count it. They return false if memory ran out. */
static ALWAYS_INLINE bool take_call(struct watcher *watcher, const struct stack_op *op,
                                    struct inner_call *call)
{
    const struct part *caller = call[-1].path;
    struct known_step *known = &watcher->inner.steps[hash_step(op, caller) % KNOWN_STEPS];
    bool is_plain = op->kind == OP_CALL && op->flags & OP_TO_ENTRY;
    if (likely(is_plain && known->caller == caller && known->function == op->function &&
               known->scope == op->call_scope)) {
        *call = (struct inner_call){known->callee, 0, 0, op->function, op->call_scope, NULL};
        return !known->is_counted || count_call(watcher, op, call, known->index);
    }
    bool is_counted = make_frame(watcher, op, call);
    if (!call->path)
        return false;
    if (is_plain)
        *known = (struct known_step){caller,     op->function,      op->call_scope,
                                     call->path, call->path->index, is_counted};
    return !is_counted || count_call(watcher, op, call, call->path->index);
}

static ALWAYS_INLINE bool take_tail_call(struct watcher *watcher, const struct stack_op *op,
                                         struct inner_call *call)
{
    struct known_tail_call *known =
        &watcher->inner.tail_calls[hash_step(op, call->path) % KNOWN_TAIL_CALLS];
    const struct inner_call *replaced = &known->replaced;
    if (likely(known->caller == call[-1].path && known->successor.function == op->function &&
               replaced->function == call->function && replaced->flags == call->flags &&
               replaced->call_scope == call->call_scope && replaced->first == call->first)) {
        *call = known->successor;
    } else {
        known->caller = call[-1].path;
        known->replaced = *call;
        known->is_counted = make_frame(watcher, op, call);
        known->successor = *call;
    }
    return call->path && (!known->is_counted || count_call(watcher, op, call, call->path->index));
}

/* Moves on past an op. Returns false if memory ran out. */
static ALWAYS_INLINE bool follow(struct watcher *watcher, struct call_cursor *at)
{
    const struct stack_op *op = at->op++;
    if (op->kind == OP_RETURN) {
        at->top--;
        return true;
    }
    return op->kind == OP_TAIL_CALL ? take_tail_call(watcher, op, at->top)
                                    : take_call(watcher, op, ++at->top);
}

/* How far the ops may go before one has more to be charged than its instructions and time. */
struct plain_limits {
    size_t mark;           /* The first that may have a system call. */
    uint32_t instructions; /* Those before the next delay. */
    uint64_t time;         /* For how long the thread is known to keep its CPU. */
};

static struct plain_limits limits_after(const struct watcher *watcher,
                                        const struct call_event *event)
{
    const struct latency_options *options = watcher->context.options;
    if (!options->compares)
        return (struct plain_limits){SIZE_MAX, UINT32_MAX, UINT64_MAX};
    uint64_t now = cost_clock(event->at);
    bool is_present = event->thread->tid == watcher->present_tid &&
                      now >= watcher->presence.start && now <= watcher->presence.end;
    return (struct plain_limits){is_present ? watcher->walk.next_mark : 0,
                                 watcher_first_delayed(watcher, &event->view->ops->clock),
                                 watcher->presence.end - now};
}

/* Charges the top frame with what ran before an op. Returns false if memory ran out. */
static ALWAYS_INLINE bool charge_plain(struct watcher *watcher, struct call_cursor at,
                                       uint64_t busy)
{
    uint32_t instructions = at.op->position - at.op[-1].position;
    if (unlikely(!at.top->item_end)) {
        if (!instructions && !busy)
            return true;
        if (!(at.top->item_end = watcher_find_item(watcher, at.op, at.top->path->index)))
            return false;
    }
    tally_add_busy(&watcher->costs.items.items[at.top->item_end - 1].tally, instructions, busy);
    return true;
}

/* Takes the ops after one that has been taken, as far as they are plain. False without memory. */
static NEVER_INLINE bool take_plain(struct watcher *watcher, const struct op_list *list,
                                    struct plain_limits limits, struct call_cursor *cursor,
                                    const struct stack_op *end)
{
    struct call_cursor at = *cursor;
    const struct op_time *time = &list->times.items[at.op - list->ops.items];
    const struct interval *intervals = list->clock.intervals.items;
    const uint32_t base = intervals[time[-1].interval].base;
    const uint64_t start = time[-1].time;
    for (; at.op < end; time++) {
        if (unlikely(at.op->mark >= limits.mark || time->instructions > limits.instructions ||
                     time->time - start > limits.time || intervals[time->interval].base != base))
            break;
        if (unlikely(!charge_plain(watcher, at, time->time - time[-1].time)))
            return false;
        if (watcher->sees_inlined && !op_precedes_no_inlined(at.op - 1))
            watcher_charge_inlined_between(watcher, at.op, time, at.top->path);
        if (unlikely(!follow(watcher, &at)))
            return false;
    }
    if (at.op > cursor->op)
        watcher->passed = at.op - 1;
    *cursor = at;
    return true;
}

struct error *watcher_take_calls(struct watcher *watcher, struct paired_ops *ops)
{
    const struct op_list *list = ops->list;
    const struct stack_op *end = list->ops.items + ops->end;
    if (!watcher->open.count) {
        ops->reached = op_moment(list, end - 1);
        return NULL;
    }
    TRY_ALLOC(vec_reserve(&watcher->inner.frames, list->nesting + 1UL));
    struct call_cursor at = {list->ops.items + ops->first, watcher->inner.frames.items};
    *at.top = (struct inner_call){*vec_last(&watcher->paths), .function = ops->top->function};
    struct call_event event = {
        .kind = CALL_ENTER, .thread = ops->last->thread, .view = ops->last->view};
    while (at.op < end) {
        struct cost moment = op_moment(list, at.op);
        event.at = cost_plus(moment, ops->base);
        event.spent = cost_minus(moment, ops->reached);
        event.op = at.op;
        watcher_charge(watcher, &event, at.top->path);
        TRY_ALLOC(follow(watcher, &at) &&
                  take_plain(watcher, list, limits_after(watcher, &event), &at, end));
        ops->reached = op_moment(list, at.op - 1);
    }
    return NULL;
}
