#include "analysis/stacks/delivery.h"

/* A call to the visitor, and the frames of the paired calls that are open. */
struct courier {
    struct delivery *delivery;
    unsigned worker;
    struct frame *next_frame;
};

static ALWAYS_INLINE struct error *send(const struct courier *courier, enum call_event_kind kind,
                                        const struct frame *frame, struct cost at)
{
    struct delivery *delivery = courier->delivery;
    struct call_event *event = &delivery->event;
    event->kind = kind;
    event->frame = frame;
    event->at = at;
    event->spent = cost_minus(at, delivery->last_moment);
    delivery->last_moment = at;
    delivery->top = kind == CALL_LEAVE ? frame->caller : frame;
    return delivery->visitor->event(delivery->visitor->context, courier->worker, event);
}

static struct error *send_entry(const struct courier *courier, const struct ledger_entry *entry)
{
    struct delivery *delivery = courier->delivery;
    struct call_event *event = &delivery->event;
    if (entry->is_rebase) {
        delivery->base = entry->at;
        return NULL;
    }
    if (entry->kind == CALL_SHOW || entry->is_repeat || !delivery->top)
        delivery->last_moment = entry->at;
    event->thread = entry->thread;
    event->turn = entry->turn;
    event->stack = entry->stack;
    event->showing = entry->showing;
    event->root = entry->root;
    event->segment = entry->segment;
    event->is_repeat = entry->is_repeat;
    event->inner_root = entry->inner_root;
    TRY(send(courier, entry->kind, entry->frame, entry->at));
    event->inner_root = 0;
    if (entry->kind == CALL_HIDE)
        *event = (struct call_event){
            .piece = event->piece, .mark = event->mark, .position = event->position};
    return NULL;
}

static struct error *send_step(const struct courier *courier, struct cost at)
{
    const struct delivery *delivery = courier->delivery;
    struct call_event event = delivery->event;
    event.kind = CALL_STEP;
    event.frame = event.stack ? delivery->top : NULL;
    event.at = event.stack ? at : (struct cost){.time = at.time - delivery->base.time};
    event.spent = (struct cost){0};
    return delivery->visitor->event(delivery->visitor->context, courier->worker, &event);
}

static ALWAYS_INLINE struct error *send_paired(struct courier *courier, const struct move *move,
                                               struct cost at)
{
    const struct frame *top = courier->delivery->top;
    if (move->kind == MOVE_RETURN) {
        courier->next_frame--;
        return send(courier, CALL_LEAVE, top, at);
    }

    struct frame *frame;
    if (unlikely(move->kind == MOVE_TAIL_CALL)) {
        struct frame left = *top;
        left.flags |= FRAME_REPLACED;
        TRY(send(courier, CALL_LEAVE, &left, at));
        frame = courier->next_frame - 1;
        *frame = frame_successor(&left, move->function, FRAME_TAIL_CALLED);
        frame->begin = at;
    } else {
        frame = courier->next_frame++;
        *frame = (struct frame){move->function, top,
                                move->address,  at,
                                top->level + 1, .flags = flags_of_call(move, top->function)};
    }
    return send(courier, CALL_ENTER, frame, at);
}

static ALWAYS_INLINE void locate(struct delivery *delivery, const struct move *move)
{
    delivery->event.mark = &delivery->event.piece->batch->marks.items[move->mark];
    delivery->event.position = move->position;
}

static struct error *send_as_pairs(const struct courier *courier, uint32_t end)
{
    struct delivery *delivery = courier->delivery;
    struct paired_moves moves = {delivery->list, delivery->next_move, end,
                                 cost_minus(delivery->last_moment, delivery->base), delivery->base};
    if (moves.first >= end)
        return NULL;
    TRY(delivery->visitor->pairs(delivery->visitor->context, courier->worker, &moves));
    delivery->last_moment = cost_plus(moves.reached, delivery->base);
    delivery->next_move = end;
    return NULL;
}

/* Those before `end`, none of which has an entry. */
static struct error *send_moves(struct courier *courier, uint32_t end)
{
    struct delivery *delivery = courier->delivery;
    if (delivery->visitor->pairs)
        return send_as_pairs(courier, end);
    for (uint32_t i = delivery->next_move; i < end; i++) {
        const struct move *move = &delivery->list->moves.items[i];
        struct cost at = cost_plus(move_moment(delivery->list, move), delivery->base);
        locate(delivery, move);
        if (unlikely(move->kind == MOVE_STEP))
            TRY(send_step(courier, at));
        else if (!(move->flags & MOVE_DECIDED))
            TRY(send_paired(courier, move, at));
    }
    delivery->next_move = MAX(delivery->next_move, end);
    return NULL;
}

static struct error *send_all(struct courier *courier, const struct ledger *ledger, uint32_t end)
{
    struct delivery *delivery = courier->delivery;
    vec_for_each (entry, &ledger->entries) {
        if (delivery->list) {
            TRY(send_moves(courier, entry->move));
            if (entry->move < delivery->list->moves.count)
                locate(delivery, &delivery->list->moves.items[entry->move]);
        }
        TRY(send_entry(courier, entry));
    }
    return delivery->list ? send_moves(courier, end) : NULL;
}

struct error *deliver(struct delivery *delivery, unsigned worker, const struct ledger *ledger,
                      uint32_t end)
{
    if (ledger->failed)
        return error_no_memory();
    /* In order, every move has been decided. */
    size_t nesting = delivery->list && !delivery->visitor->in_order ? delivery->list->nesting : 0;
    struct frame *frames = malloc((nesting + 1) * sizeof(*frames));
    if (!frames)
        return error_no_memory();
    struct error *error = send_all(&(struct courier){delivery, worker, frames}, ledger, end);
    free(frames);
    return error;
}
