/*
 * Takes the calls inside a watched call in bulk. Most of them cost only instructions and busy time,
 * and need no event. Their branches belong to no path, and so can be counted later.
 */
#include "analysis/latency/watcher.h"

/* Where the ops have come to. */
struct call_cursor {
    const struct stack_op *op; /* The next to be taken. */
    struct frame *frame;       /* The top frame, and its path. */
    const struct part **path;
};

/* Returns a path's tally. A call's parts are in order, so a new one must wait for the branches. */
static ALWAYS_INLINE struct tally *tally_at(struct watcher *watcher, const struct stack_op *op,
                                            const struct part *path)
{
    if (unlikely(!call_costs_has(&watcher->costs, path->index)) &&
        watcher->context.options->compares)
        branch_walk_advance(&watcher->walk, op->position, &watcher->costs);
    return call_costs_tally(&watcher->costs, path->index);
}

/* Moves on past an op. Returns false if memory ran out. */
static ALWAYS_INLINE bool follow(struct watcher *watcher, struct call_cursor *at)
{
    const struct stack_op *op = at->op++;
    if (op->kind == OP_RETURN) {
        at->frame--;
        at->path--;
        return true;
    }
    if (unlikely(op->kind == OP_TAIL_CALL)) {
        *at->frame = frame_successor(at->frame, op->function, FRAME_TAIL_CALLED);
    } else {
        uint32_t flags = flags_of_call(op, at->frame->function);
        at->path++;
        at->frame++;
        at->frame->function = op->function;
        at->frame->flags = flags;
        at->frame->lineage = (struct lineage){0};
        at->frame->call_scope = op->call_scope;
    }
    const struct part *path = *at->path = watcher_path_of(watcher, at->path[-1], at->frame);
    if (likely(path && frame_calls_path(at->frame, path)))
        tally_at(watcher, op, path)->count++;
    return path;
}

/* How far the ops may go before one has more to be charged than its instructions and time. */
struct plain_limits {
    size_t mark;           /* The first that may have a system call. */
    uint32_t instructions; /* Those before the next delay. */
    uint64_t time;         /* For how long the thread is known to keep its CPU. */
    bool sees_inlined;
};

static struct plain_limits limits_after(const struct watcher *watcher,
                                        const struct call_event *event)
{
    const struct latency_options *options = watcher->context.options;
    if (!options->compares)
        return (struct plain_limits){SIZE_MAX, UINT32_MAX, UINT64_MAX, false};
    uint64_t now = cost_clock(event->at);
    bool is_present = event->thread->tid == watcher->present_tid &&
                      now >= watcher->presence.start && now <= watcher->presence.end;
    return (struct plain_limits){is_present ? watcher->walk.next_mark : 0,
                                 watcher_first_delayed(watcher, &event->view->ops->clock),
                                 watcher->presence.end - now,
                                 options->splits_paths && event->view->ops->has_inlined};
}

/* Takes the ops after one that has been taken, as far as they are plain. False without memory. */
static bool take_plain(struct watcher *watcher, const struct op_list *list,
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
                     time->time - start > limits.time || intervals[time->interval].base != base ||
                     (limits.sees_inlined && !op_precedes_no_inlined(at.op - 1))))
            break;
        uint64_t busy = time->time - time[-1].time;
        struct tally spent = {0, at.op->position - at.op[-1].position, busy, busy};
        if (likely(spent.instructions || busy))
            tally_add(tally_at(watcher, at.op, *at.path), &spent);
        if (unlikely(!follow(watcher, &at)))
            return false;
    }
    if (limits.sees_inlined && at.op > cursor->op)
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
    TRY_ALLOC(vec_reserve(&watcher->frames, list->nesting + 1UL) &&
              vec_reserve(&watcher->paths, list->nesting));
    size_t depth = watcher->paths.count;
    struct call_cursor at = {list->ops.items + ops->first, watcher->frames.items,
                             vec_last(&watcher->paths)};
    at.frame->function = ops->top->function;
    struct call_event event = {
        .kind = CALL_ENTER, .thread = ops->last->thread, .view = ops->last->view};
    while (at.op < end) {
        struct cost moment = op_moment(list, at.op);
        event.at = cost_plus(moment, ops->base);
        event.spent = cost_minus(moment, ops->reached);
        event.op = at.op;
        event.position = at.op->position;
        watcher->paths.count = (size_t)(at.path - watcher->paths.items) + 1;
        watcher_charge(watcher, &event);
        TRY_ALLOC(follow(watcher, &at) &&
                  take_plain(watcher, list, limits_after(watcher, &event), &at, end));
        ops->reached = op_moment(list, at.op - 1);
    }
    watcher->paths.count = depth;
    return NULL;
}
