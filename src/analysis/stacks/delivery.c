#include <assert.h>

#include "analysis/stacks/stack.h"
#include "analysis/stacks/visitor.h"

/* The state of one call of deliver(). Frames of open paired calls lie before `next_frame`. */
struct sender {
    struct delivery *delivery;
    unsigned worker;
    struct frame *next_frame;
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

static struct error *send_entry(const struct sender *sender, const struct stack_log_entry *entry)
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
    event->stay = entry->stay;
    event->stack = entry->stack;
    event->showing = entry->showing;
    event->root = entry->root;
    event->segment = entry->segment;
    event->is_repeat = entry->is_repeat;
    event->inner_root = entry->inner_root;
    TRY(send(sender, entry->kind, entry->frame, entry->at));
    event->inner_root = 0;
    if (entry->kind == CALL_HIDE)
        *event = (struct call_event){
            .view = event->view, .mark = event->mark, .op = event->op, .position = event->position};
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
    delivery->event.position = op->position;
}

static struct error *send_as_pairs(const struct sender *sender, uint32_t end)
{
    struct delivery *delivery = sender->delivery;
    struct paired_ops ops = {delivery->list, delivery->next_op, end,
                             cost_minus(delivery->last_moment, delivery->base), delivery->base};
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
    return unlikely(op->flags & OP_DECIDED) ? NULL : send_paired(sender, op, at);
}

/*
 * For an idle visitor, goes on to the next op that it may have a use for. It sends only the ops
 * that leave a trace on the stack: calls that are still open there, and returns from earlier ones.
 */
static struct error *skip_unwatched(struct sender *sender, const struct stack_op **next,
                                    const struct stack_op *end)
{
    enum {
        MOST_KEPT = 128
    };
    const struct stack_op *kept[MOST_KEPT];
    const struct stack_op *op = *next;
    size_t count = 0, returns = 0;
    for (; op < end && count < MOST_KEPT && !(op->flags & OP_DECIDED) && op->kind != OP_STEP;
         op++) {
        if (op->kind != OP_RETURN && unlikely(op->function->is_watched))
            break;
        size_t call = count;
        while (op->kind == OP_RETURN && call > returns &&
               unlikely(kept[call - 1]->kind == OP_TAIL_CALL))
            call--;
        if (op->kind == OP_RETURN && likely(call > returns)) {
            count = call - 1;
            continue;
        }
        kept[count++] = op;
        returns = op->kind == OP_RETURN ? count : returns;
    }
    *next = op;
    for (size_t i = 0; i < count; i++)
        TRY(send_op(sender, kept[i]));
    return NULL;
}

/* Sends the ops before `end`. None of them has an entry in the log. */
static struct error *send_ops(struct sender *sender, uint32_t end)
{
    struct delivery *delivery = sender->delivery;
    const struct visitor *visitor = delivery->visitor;
    if (visitor->pairs)
        return send_as_pairs(sender, end);
    const struct stack_op *ops = delivery->list->ops.items;
    bool may_be_idle = true;
    for (const struct stack_op *op = ops + delivery->next_op; op < ops + end; op++) {
        if (unlikely(may_be_idle) && visitor->is_idle &&
            visitor->is_idle(visitor->context, sender->worker)) {
            TRY(skip_unwatched(sender, &op, ops + end));
            if (op == ops + end)
                break;
        } else {
            may_be_idle = op->kind == OP_RETURN && delivery->top && frame_watch(delivery->top);
        }
        TRY(send_op(sender, op));
    }
    delivery->next_op = MAX(delivery->next_op, end);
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
        return send_all(&(struct sender){delivery, worker, NULL}, log, end);
    struct frame *frames = malloc((delivery->list->nesting + 1UL) * sizeof(*frames));
    if (!frames)
        return error_no_memory();
    struct error *error = send_all(&(struct sender){delivery, worker, frames}, log, end);
    free(frames);
    return error;
}
