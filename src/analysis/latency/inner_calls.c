/*
 * Takes the calls inside a watched call in bulk. Most of them cost only instructions and busy time,
 * and need no event. Their branches belong to no path, and so can be counted later.
 */
#include "analysis/latency/watcher.h"
#include "base/order.h"

enum {
    FEWEST_KNOWN = 1 << 10,
    MOST_KNOWN = 1 << 16,
};

/* Where the ops have come to. */
struct call_cursor {
    const struct stack_op *op; /* The next to be taken. */
    struct inner_frame top;
    struct inner_frame *callers; /* The end of the frames below it. */
};

static ALWAYS_INLINE const struct frame_kind *kind_of(const struct watcher *watcher,
                                                      struct inner_frame frame)
{
    return watcher->inner.kinds.objects.items[frame.kind - 1];
}

/* Returns a frame of a kind, or one whose `kind` is 0 if memory ran out. */
static struct inner_frame frame_of_kind(struct watcher *watcher, struct frame_kind like)
{
    struct interner *kinds = &watcher->inner.kinds;
    like.number = kinds->objects.count + 1;
    const struct frame_kind *kind =
        like.path ? intern(kinds, &like, offsetof(struct frame_kind, path), sizeof(like)) : NULL;
    return kind ? (struct inner_frame){(uint32_t)kind->number, kind->path->index}
                : (struct inner_frame){0};
}

/* Returns the slot for what an op makes of a kind of top frame, which is free if that is unknown.
 */
static ALWAYS_INLINE struct known_frame *find_known(const struct inner_calls *calls,
                                                    const struct stack_op *op, uint32_t top_kind)
{
    for (size_t i = op_hash(op, top_kind);; i++) {
        struct known_frame *known = &calls->known.items[i & (calls->known.count - 1)];
        if (likely(known->top_kind == top_kind && known->function == op->function &&
                   known->scope == op->call_scope && known->op_flags == op->flags &&
                   known->op_kind == op->kind) ||
            !known->function)
            return known;
    }
}

/* Keeps the table sparse, by starting again with a larger one. Returns false without memory. */
static bool make_room(struct inner_calls *calls)
{
    if (calls->known_count < calls->known.count / 4)
        return true;
    size_t size = MIN(MAX(2 * calls->known.count, (size_t)FEWEST_KNOWN), (size_t)MOST_KNOWN);
    calls->known.count = calls->known_count = 0;
    return vec_extend(&calls->known, size);
}

/* Returns the slot that it has filled, or NULL if memory ran out. */
static const struct known_frame *remember(struct inner_calls *calls, const struct stack_op *op,
                                          uint32_t top_kind, struct inner_frame made,
                                          bool is_counted)
{
    if (!made.kind || !make_room(calls))
        return NULL;
    struct known_frame *known = find_known(calls, op, top_kind);
    *known = (struct known_frame){op->function, op->call_scope, made,      top_kind,
                                  op->flags,    op->kind,       is_counted};
    calls->known_count++;
    return known;
}

/* Works out what a call or a tail call makes of the top frame. Returns NULL without memory. */
static NEVER_INLINE const struct known_frame *
learn_frame(struct watcher *watcher, const struct stack_op *op, struct inner_frame top)
{
    const struct frame_kind *old = kind_of(watcher, top);
    const struct part *below = old->path;
    struct frame frame = {op->function, .flags = flags_of_call(op, old->function),
                          .call_scope = op->call_scope};
    if (op->kind == OP_TAIL_CALL) {
        below = old->below;
        frame = frame_successor(&(struct frame){old->function, .flags = (uint32_t)old->flags,
                                                .lineage.first = old->first, old->call_scope},
                                op->function, FRAME_TAIL_CALLED);
    }
    const struct part *path = watcher_path_of(watcher, below, &frame);
    struct inner_frame made =
        frame_of_kind(watcher, (struct frame_kind){0, path, below, frame.function, frame.call_scope,
                                                   frame.lineage.first, frame.flags});
    return remember(&watcher->inner, op, top.kind, made, path && frame_calls_path(&frame, path));
}

/* Moves on past an op. Returns false if memory ran out. */
static ALWAYS_INLINE bool follow(struct watcher *watcher, struct call_cursor *at)
{
    const struct stack_op *op = at->op++;
    if (op->kind >= OP_RETURN) {
        if (likely(op->kind == OP_RETURN))
            at->top = *--at->callers;
        return true;
    }
    if (likely(op->kind != OP_TAIL_CALL))
        *at->callers++ = at->top;
    const struct known_frame *known = find_known(&watcher->inner, op, at->top.kind);
    if (unlikely(!known->function) && !(known = learn_frame(watcher, op, at->top)))
        return false;
    at->top = known->made;
    if (likely(known->is_counted)) {
        watcher_note_path(watcher, op, at->top.path);
        call_costs_find(&watcher->costs, at->top.path)->count++;
    }
    return true;
}

/* How far the ops may go before one has more to be charged than its instructions and time. */
struct plain_limits {
    size_t mark;           /* The first that may have a system call. */
    uint32_t instructions; /* Those before the next delay. */
    uint32_t interval;     /* The first that has another clock_base. */
    uint64_t time;         /* For how long the thread is known to keep its CPU. */
};

static struct plain_limits limits_after(const struct watcher *watcher,
                                        const struct call_event *event)
{
    const struct latency_options *options = watcher->context.options;
    const struct op_list *list = event->view->ops;
    uint32_t interval = interval_base(&list->clock, op_interval(list, event->op))->end;
    if (!options->compares)
        return (struct plain_limits){SIZE_MAX, UINT32_MAX, interval, UINT64_MAX};
    uint64_t now = cost_clock(event->at);
    bool is_present = event->thread->tid == watcher->present_tid &&
                      now >= watcher->presence.start && now <= watcher->presence.end;
    return (struct plain_limits){is_present ? watcher->walk.next_mark : 0,
                                 watcher_first_delayed(watcher, &list->clock), interval,
                                 watcher->presence.end - now};
}

/* Whether an op lies within the limits that were set at an earlier one. */
static ALWAYS_INLINE bool is_within(const struct op_list *list, struct plain_limits limits,
                                    size_t earlier, size_t index)
{
    const struct op_time *start = &list->times.items[earlier], *time = &list->times.items[index];
    return list->ops.items[index].mark < limits.mark && time->instructions <= limits.instructions &&
           time->interval < limits.interval && time->time - start->time <= limits.time;
}

/* Returns the end of the ops after one that are within its limits. That is mostly near. */
static const struct stack_op *find_plain_end(const struct op_list *list, struct plain_limits limits,
                                             const struct stack_op *op, const struct stack_op *end)
{
    size_t start = (size_t)(op - list->ops.items), left = (size_t)(end - op) - 1, step = 16;
    while (step < left && is_within(list, limits, start, start + step))
        step *= 4;
    if (step >= left && is_within(list, limits, start, start + left))
        return end;
    return op + 1 +
           PARTITION_POINT(i, MIN(step, left), is_within(list, limits, start, start + 1 + i));
}

/* Takes the ops after one that has been taken. They must be plain. False without memory. */
static NEVER_INLINE bool take_plain(struct watcher *watcher, const struct op_list *list,
                                    struct call_cursor *cursor, const struct stack_op *end)
{
    struct call_cursor at = *cursor;
    const bool sees_inlined = watcher->sees_inlined;
    for (const struct op_time *time = &list->times.items[at.op - list->ops.items]; at.op < end;
         time++) {
        uint32_t instructions = at.op->position - at.op[-1].position;
        uint64_t busy = time->time - time[-1].time;
        if (unlikely(!call_costs_has(&watcher->costs, at.top.path)) && (instructions || busy))
            watcher_add_path(watcher, at.op, at.top.path);
        tally_add_busy(call_costs_find(&watcher->costs, at.top.path), instructions, busy);
        if (sees_inlined && unlikely(!op_precedes_no_inlined(at.op - 1)))
            watcher_charge_inlined_between(watcher, at.op, time, kind_of(watcher, at.top)->path);
        if (unlikely(!follow(watcher, &at)))
            return false;
    }
    if (at.op > cursor->op)
        watcher->passed = at.op - 1;
    *cursor = at;
    return true;
}

/* Finds the frame that the calls are made from. No tail call replaces it. False without memory. */
static bool find_bottom(struct watcher *watcher, const struct function *function,
                        struct inner_frame *bottom)
{
    struct inner_calls *calls = &watcher->inner;
    const struct part *path = *vec_last(&watcher->paths);
    /* The table also holds these, as if an OP_START made them of their path. */
    const struct stack_op start = {function, .kind = OP_START};
    const struct known_frame *known =
        make_room(calls) ? find_known(calls, &start, path->index) : NULL;
    if (known && !known->function)
        known = remember(
            calls, &start, path->index,
            frame_of_kind(watcher, (struct frame_kind){.path = path, .function = function}), false);
    if (known)
        *bottom = known->made;
    return known;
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
    struct call_cursor at = {list->ops.items + ops->first, .callers = watcher->inner.frames.items};
    TRY_ALLOC(find_bottom(watcher, ops->top->function, &at.top));
    struct call_event event = {
        .kind = CALL_ENTER, .thread = ops->last->thread, .view = ops->last->view};
    while (at.op < end) {
        struct cost moment = op_moment(list, at.op);
        event.at = cost_plus(moment, ops->base);
        event.spent = cost_minus(moment, ops->reached);
        event.op = at.op;
        watcher_charge(watcher, &event, kind_of(watcher, at.top)->path);
        TRY_ALLOC(follow(watcher, &at));
        struct plain_limits limits = limits_after(watcher, &event);
        TRY_ALLOC(take_plain(watcher, list, &at, find_plain_end(list, limits, event.op, end)));
        ops->reached = op_moment(list, at.op - 1);
    }
    return NULL;
}
