/*
 * Pairs a pause with the start that follows it, where the flow goes on just as it was expected to.
 * A server makes a system call every few hundred instructions, and each would otherwise leave all
 * open calls to the resolver.
 *
 * The resolver would change no frame for such a pair. It would only let the time between the two
 * pass without being busy, so the batch's clock is made to say that.
 */
#include "analysis/stacks/scanner.h"

void scan_add_pause(struct scanner *scanner, struct stack_op op)
{
    struct pairing *pairing = &scanner->pairing;
    scanner->last_pause =
        (struct last_pause){pairing->list->ops.count, pairing->open.count, scanner->function};
    pairing_add_barrier(pairing, op);
}

static bool ends_last_pause(const struct scanner *scanner, const struct stack_op *start)
{
    const struct op_list *list = scanner->pairing.list;
    const struct last_pause *last = &scanner->last_pause;
    /* Only inside a call of this batch is the top frame sure to be a plain one of that function. */
    if (!last->open_calls || last->op + 1 != list->ops.count || start->function != last->function)
        return false;
    const struct stack_op *pause = &list->ops.items[last->op];
    return start->flags & OP_BEGINS_TRACE && !(pause->flags & OP_BY_RETURN) &&
           start->address == pause->address &&
           !scan_breaks_flow(scanner->view, mark_at(scanner, pause->mark),
                             mark_at(scanner, start->mark));
}

void scan_add_start(struct scanner *scanner, struct stack_op op)
{
    struct pairing *pairing = &scanner->pairing;
    struct op_list *list = pairing->list;
    if (!scanner->pairs_pauses || pairing->failed || !ends_last_pause(scanner, &op)) {
        pairing_add_barrier(pairing, op);
        return;
    }
    list->unpaired.count--;
    list->has_paired_pauses = true;
    pairing->open.count = scanner->last_pause.open_calls;
    pairing->failed |=
        !vec_push(&scanner->paired_starts, (uint32_t)list->ops.count) || !vec_push(&list->ops, op);
}

struct error *scan_time_pauses(const struct scanner *scanner)
{
    struct op_list *list = scanner->pairing.list;
    VEC(struct idle_time) idle = {0};
    TRY_ALLOC(vec_reserve(&idle, scanner->paired_starts.count));
    vec_for_each (index, &scanner->paired_starts) {
        const struct stack_op *start = &list->ops.items[*index];
        struct cost between = cost_minus(op_moment(list, start), op_moment(list, start - 1));
        if (between.busy || between.millicycles)
            idle.items[idle.count++] = (struct idle_time){list->times.items[*index].interval,
                                                          between.busy, between.millicycles};
    }
    bool fits = batch_clock_discount(&list->clock, idle.items, idle.count);
    vec_deinit(&idle);
    return fits ? NULL : error_no_memory();
}
