#include <assert.h>

#include "analysis/stacks/stack.h"
#include "analysis/stacks/visitor.h"

/* The state of one call of deliver(). Frames of open paired calls lie before `next_frame`. */
struct sender {
    struct delivery *delivery;
    unsigned worker;
    struct frame *next_frame;
    const struct stack_stay *stay; /* The one that the event has a copy of, or NULL. */
};

static ALWAYS_INLINE struct error *send(const struct sender *sender, enum call_event_kind kind,
                                        const struct frame *frame, struct cost at)
{
    struct delivery *delivery = sender->delivery;
    struct call_event *event = &delivery->event;
    event->kind = kind;
    event->frame = frame;
    event->at = at;
    event->spent = cost_minus(at, delivery->last_moment);
    delivery->last_moment = at;
    delivery->top = kind == CALL_LEAVE ? frame->caller : frame;
    return delivery->visitor->event(delivery->visitor->context, sender->worker, event);
}

static struct error *send_entry(struct sender *sender, const struct stack_log_entry *entry)
{
    struct delivery *delivery = sender->delivery;
    struct call_event *event = &delivery->event;
    if (entry->is_rebase) {
        delivery->base = entry->at;
        return NULL;
    }
    if (entry->kind == CALL_SHOW || entry->is_repeat || !delivery->top)
        delivery->last_moment = entry->at;
    event->thread = entry->thread;
    if (entry->stay != sender->stay)
        event->stay = *(sender->stay = entry->stay);
    event->stack = entry->stack;
    event->showing = entry->showing;
    event->root = entry->root;
    event->segment = entry->segment;
    event->is_repeat = entry->is_repeat;
    event->inner_root = entry->inner_root;
    TRY(send(sender, entry->kind, entry->frame, entry->at));
    event->inner_root = 0;
    if (entry->kind == CALL_HIDE) {
        *event = (struct call_event){.view = event->view, .mark = event->mark, .op = event->op};
        sender->stay = NULL;
    }
    return NULL;
}

static struct error *send_step(const struct sender *sender, struct cost at)
{
    const struct delivery *delivery = sender->delivery;
    struct call_event event = delivery->event;
    event.kind = CALL_STEP;
    event.frame = event.stack ? delivery->top : NULL;
    event.at = event.stack ? at : cost_minus(at, delivery->base);
    event.spent = (struct cost){0};
    return delivery->visitor->event(delivery->visitor->context, sender->worker, &event);
}

static ALWAYS_INLINE struct error *send_paired(struct sender *sender, const struct stack_op *op,
                                               struct cost at)
{
    const struct frame *top = sender->delivery->top;
    if (op->kind == OP_RETURN) {
        sender->next_frame--;
        return send(sender, CALL_LEAVE, top, at);
    }

    struct frame *frame;
    if (unlikely(op->kind == OP_TAIL_CALL)) {
        struct frame left = *top;
        left.flags |= FRAME_REPLACED;
        TRY(send(sender, CALL_LEAVE, &left, at));
        frame = sender->next_frame - 1;
        *frame = frame_successor(&left, op->function, FRAME_TAIL_CALLED);
        frame->begin = at;
    } else {
        frame = sender->next_frame++;
        *frame = (struct frame){
            .function = op->function,
            .caller = top,
            .return_address = op->address,
            .begin = at,
            .level = top->level + 1,
            .flags = flags_of_call(op, top->function),
            .lineage = {0, NULL},
            .call_scope = op->call_scope,
        };
    }
    return send(sender, CALL_ENTER, frame, at);
}

static ALWAYS_INLINE void locate(struct delivery *delivery, const struct stack_op *op)
{
    delivery->event.mark = &delivery->event.view->batch->marks.items[op->mark];
    delivery->event.op = op;
}

static struct error *send_as_pairs(const struct sender *sender, uint32_t end)
{
    struct delivery *delivery = sender->delivery;
    struct paired_ops ops = {delivery->list,
                             delivery->next_op,
                             end,
                             cost_minus(delivery->last_moment, delivery->base),
                             delivery->base,
                             &delivery->event,
                             delivery->top};
    if (ops.first >= end)
        return NULL;
    TRY(delivery->visitor->pairs(delivery->visitor->context, sender->worker, &ops));
    delivery->last_moment = cost_plus(ops.reached, delivery->base);
    delivery->next_op = end;
    return NULL;
}

static ALWAYS_INLINE struct error *send_op(struct sender *sender, const struct stack_op *op)
{
    struct delivery *delivery = sender->delivery;
    struct cost at = cost_plus(op_moment(delivery->list, op), delivery->base);
    locate(delivery, op);
    if (unlikely(op->kind == OP_STEP))
        return send_step(sender, at);
    return op_is_paired_transfer(op) ? send_paired(sender, op, at) : NULL;
}

enum {
    MOST_LISTED = 128
};

/* Calls that are open at an op, and the tail calls that have replaced them. The latest is first. */
struct open_ops {
    const struct stack_op *ops[MOST_LISTED];
    size_t count;
};

/* What each kind of op adds to the depth. The kinds are hard to predict, so a table saves a branch.
 */
static const int8_t depth_changes[OP_STEP + 1] = {
    [OP_CALL] = 1, [OP_INTERRUPT] = 1, [OP_RETURN] = -1};

/*
 * Returns the first op that must be an event: one that is not paired, enters a watched function, or
 * leaves the frame that `op` is in. `depth` gets how many of the calls before it are then open.
 */
static const struct stack_op *find_event(const struct stack_op *op, const struct stack_op *end,
                                         int *depth)
{
    static const int8_t frames_left[OP_STEP + 1] = {[OP_TAIL_CALL] = 1, [OP_RETURN] = 1};
    int open = 0;
    for (; op < end; open += depth_changes[op++->kind]) {
        if (unlikely(op->flags & OP_DECIDED || op->kind > OP_RETURN)) {
            if (op->flags & OP_DECIDED || op->kind == OP_STEP)
                break;
        } else if (unlikely(open < frames_left[op->kind] || open == MOST_LISTED ||
                            (op->function->is_watched & (op->kind != OP_RETURN)))) {
            break;
        }
    }
    *depth = open;
    return op;
}

/*
 * Lists the `depth` calls that are open at `stop`, innermost first. Where they do not all fit, it
 * lists only the outermost, and returns the op of the next call inside them in place of `stop`.
 */
static const struct stack_op *list_open(const struct stack_op *stop, int depth,
                                        struct open_ops *list)
{
    list->count = 0;
    int returned = 0;
    for (const struct stack_op *op = stop - 1; depth; op--) {
        if (likely(returned | (op->kind >= OP_RETURN))) {
            returned -= depth_changes[op->kind];
            continue;
        }
        depth -= depth_changes[op->kind];
        if (list->count == MOST_LISTED) {
            stop = list->ops[MOST_LISTED - 1];
            list->count = 0;
        }
        list->ops[list->count++] = op;
    }
    return stop;
}

/* Sends the whole calls before an op in bulk, and then that op. */
static struct error *send_up_to(struct sender *sender, const struct stack_op *op)
{
    struct delivery *delivery = sender->delivery;
    TRY(send_as_pairs(sender, (uint32_t)(op - delivery->list->ops.items)));
    delivery->next_op++;
    return send_op(sender, op);
}

static struct error *send_watched(struct sender *sender, uint32_t end)
{
    struct delivery *delivery = sender->delivery;
    const struct stack_op *ops = delivery->list->ops.items;
    while (delivery->next_op < end) {
        int depth;
        struct open_ops open;
        const struct stack_op *stop = find_event(ops + delivery->next_op, ops + end, &depth);
        stop = list_open(stop, depth, &open);
        while (open.count)
            TRY(send_up_to(sender, open.ops[--open.count]));
        TRY(stop < ops + end ? send_up_to(sender, stop) : send_as_pairs(sender, end));
    }
    return NULL;
}

/* Passes over the ops up to the last return before `end`, if the visitor wants nothing so early. */
static void skip_early_calls(struct delivery *delivery, uint32_t end)
{
    const struct stack_op *ops = delivery->list->ops.items;
    while (end > delivery->next_op && !op_is_paired_transfer(&ops[end - 1]))
        end--;
    if (end <= delivery->next_op)
        return;
    struct cost at = cost_plus(op_moment(delivery->list, &ops[end - 1]), delivery->base);
    if (cost_clock(at) < delivery->visitor->skips_until) {
        delivery->last_moment = at;
        delivery->next_op = end;
    }
}

/* Sends the ops before `end`. None of them has an entry in the log. */
static struct error *send_ops(struct sender *sender, uint32_t end)
{
    struct delivery *delivery = sender->delivery;
    const struct visitor *visitor = delivery->visitor;
    if (visitor->pairs && !visitor->watches)
        return send_as_pairs(sender, end);
    bool is_fast = !delivery->event.view->setup->options.settings.no_fast_paths;
    if (visitor->watches && is_fast)
        return send_watched(sender, end);
    if (visitor->skips_until && is_fast)
        skip_early_calls(delivery, end);
    for (; delivery->next_op < end; delivery->next_op++)
        TRY(send_op(sender, &delivery->list->ops.items[delivery->next_op]));
    return NULL;
}

static struct error *send_all(struct sender *sender, const struct stack_log *log, uint32_t end)
{
    struct delivery *delivery = sender->delivery;
    vec_for_each (entry, &log->entries) {
        if (delivery->list) {
            TRY(send_ops(sender, entry->op));
            if (entry->op < delivery->list->ops.count)
                locate(delivery, &delivery->list->ops.items[entry->op]);
        }
        TRY(send_entry(sender, entry));
    }
    return delivery->list ? send_ops(sender, end) : NULL;
}

struct error *deliver(struct delivery *delivery, unsigned worker, const struct stack_log *log,
                      uint32_t end)
{
    assert(end <= (delivery->list ? delivery->list->ops.count : 0));
    if (log->failed)
        return error_no_memory();
    /* A call with its return takes two ops, so a single op needs no frame here. */
    if (end <= delivery->next_op + 1)
        return send_all(&(struct sender){delivery, worker, NULL, NULL}, log, end);
    struct frame *frames = malloc((delivery->list->nesting + 1UL) * sizeof(*frames));
    if (!frames)
        return error_no_memory();
    struct error *error = send_all(&(struct sender){delivery, worker, frames, NULL}, log, end);
    free(frames);
    return error;
}
