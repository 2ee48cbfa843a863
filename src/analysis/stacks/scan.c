#include "analysis/stacks/scan.h"

#include "analysis/stacks/scanner.h"

static struct stack_op op_at_address(const struct scanner *scanner, enum op_kind kind,
                                     uint64_t address, unsigned flags)
{
    struct stack_op op = op_of(scanner, kind, (struct place){0}, flags);
    op.address = address;
    return op;
}

/* Completes the last transfer by looking up its target, where no next block names the function. */
static void arrive_by_address(struct scanner *scanner)
{
    struct place place;
    if (scanner->function && find_place(scanner, scanner->mark, scanner->ip, &place))
        arrive(scanner, place);
}

static void end_flow(struct scanner *scanner)
{
    if (!scanner->function)
        return;
    arrive_by_address(scanner);
    scan_hold_stub(scanner);
    pairing_add_barrier(&scanner->pairing, op_at_address(scanner, OP_END, scanner->ip, 0));
    scanner->function = NULL;
}

static void start_flow(struct scanner *scanner, uint32_t mark, uint64_t ip, unsigned flags)
{
    end_flow(scanner);
    struct place place;
    if (!find_place(scanner, mark, ip, &place))
        return;
    scanner->mark = mark;
    scanner->ip = ip;
    scan_add_start(scanner, op_of(scanner, OP_START, place, flags));
    land(scanner, place.function);
}

static enum transfer transfer_of_step(const struct mark *mark)
{
    const struct step *step = mark->step;
    struct insn insn;
    if (!(step->kinds & STEP_BRANCH) ||
        !insn_decode((struct code_bytes){step->code, step->code_size}, EXEC_MODE_64, &insn))
        return TRANSFER_DIRECT;
    return transfer_of(insn.kind, mark_space(mark, step->from), step->from, step->code_size);
}

static void scan_step_instruction(struct scanner *scanner, uint32_t index)
{
    const struct mark *mark = mark_at(scanner, index);
    const struct step *step = mark->step;
    if (!scanner->function || scanner->ip != step->from)
        start_flow(scanner, index, step->from, 0);
    arrive_by_address(scanner);
    scanner->mark = index;
    scanner->position++;
    scanner->transfer = transfer_of_step(mark);
    scanner->return_address = step->from + step->code_size;
    uint64_t end = transfer_return_address(scanner->transfer, scanner->return_address);
    scanner->pairing.failed |= !site_table_look_at_step(
        scanner->sites, mark_space(mark, step->from), step->from, end, &scanner->call_scope);
    scanner->ip = step->kinds & STEP_BRANCH ? step->to : mark->ip;
}

static void pause_flow(struct scanner *scanner, uint64_t expected, unsigned flags)
{
    bool returns = scanner->transfer == TRANSFER_RETURN;
    if (returns && scanner->stub.kind != STUB_NONE)
        scan_leave_stub(scanner, (struct place){scanner->function, true}, OP_BY_RETURN);
    scan_hold_stub(scanner);
    scan_add_pause(
        scanner, op_at_address(scanner, OP_PAUSE, expected, flags | (returns ? OP_BY_RETURN : 0)));
    scanner->function = NULL;
}

/* Scans a branch that no instruction takes, such as an interrupt. */
static void scan_asynchronous(struct scanner *scanner, uint32_t index)
{
    const struct step *step = mark_at(scanner, index)->step;
    if (!scanner->function)
        start_flow(scanner, index, step->from, 0);
    arrive_by_address(scanner);
    scanner->mark = index;
    if (step->flags & FLOW_TRACE_END) {
        pause_flow(scanner, scanner->ip, OP_ASYNCHRONOUS);
        return;
    }

    struct place place;
    if (!scanner->function || !find_place(scanner, index, step->to, &place))
        return;
    scan_hold_stub(scanner);
    uint64_t from = scanner->ip;
    scanner->ip = step->to;
    if (step->flags & (FLOW_ABORT | FLOW_VM_EXIT)) {
        pairing_add_barrier(&scanner->pairing, op_of(scanner, OP_JUMP, place, OP_INDIRECT));
    } else {
        struct stack_op op = op_of(scanner, OP_INTERRUPT, place, 0);
        op.address = from;
        pairing_add_call(&scanner->pairing, op, scanner->function);
    }
    land(scanner, place.function);
}

static void scan_step(struct scanner *scanner, uint32_t index)
{
    const struct step *step = mark_at(scanner, index)->step;
    if (step->kinds & STEP_INSTRUCTION)
        scan_step_instruction(scanner, index);
    if (!(step->kinds & STEP_BRANCH))
        return;

    bool ends = step->flags & FLOW_TRACE_END;
    if (step->flags & FLOW_TRACE_BEGIN) {
        if (!ends && step->to)
            start_flow(scanner, index, step->to, OP_BEGINS_TRACE);
    } else if (!(step->kinds & STEP_INSTRUCTION)) {
        scan_asynchronous(scanner, index);
    } else if (ends && scanner->function) {
        pause_flow(scanner,
                   is_call(scanner->transfer)
                       ? transfer_return_address(scanner->transfer, scanner->return_address)
                       : 0,
                   0);
    }
}

/* Returns an op at another mark than that of the flow, which stays where it is. */
static struct stack_op op_at_mark(const struct scanner *scanner, enum op_kind kind, uint32_t mark)
{
    return (struct stack_op){.position = scanner->position, .mark = mark, .kind = (uint8_t)kind};
}

/* Scans the spans from `index` to `end`. Those after the first differ from it only in time. */
static void scan_span_group(struct scanner *scanner, uint32_t index, uint32_t end, uint32_t steps)
{
    struct op_list *list = scanner->pairing.list;
    const struct mark *mark = mark_at(scanner, index);
    const struct step *step = mark->step;
    scan_note_selected(scanner, index);
    if (step && step->kinds & (steps | STEP_ERROR)) {
        arrive_by_address(scanner);
        scanner->pairing.failed |= !vec_push(&list->ops, op_at_mark(scanner, OP_STEP, index));
    }
    if (step && step->kinds & STEP_ERROR) {
        end_flow(scanner);
        pairing_add_barrier(&scanner->pairing, op_at_mark(scanner, OP_GAP, index));
        list->gaps += step_counts_as_gap(step);
    } else if (step) {
        scan_step(scanner, index);
    }

    if (mark->position == mark[1].position)
        return;
    if (!scanner->function || scanner->ip != mark->ip)
        start_flow(scanner, index, mark->ip, 0);
    if (scanner->function)
        scan_flow(scanner, index, end);
}

static bool has_flow(const struct mark *mark)
{
    return mark->position != mark[1].position ||
           (mark->step && mark->step->kinds & (STEP_INSTRUCTION | STEP_BRANCH));
}

/* Whether the flow must end between two contexts. A batch may end at any change of the code, so a
 * branch must never wait across one to learn its target's function. */
static bool is_other_context(const struct trace_context *a, const struct trace_context *b)
{
    return thread_key(&a->thread) != thread_key(&b->thread) || a->segment != b->segment ||
           a->thread.space != b->thread.space || a->kernel != b->kernel;
}

bool scan_breaks_flow(const struct batch_view *view, const struct mark *last,
                      const struct mark *mark)
{
    return (last->context != mark->context && is_other_context(last->context, mark->context)) ||
           (view->setup->window_count > 1 && mark_window(view, last) != mark_window(view, mark));
}

/* Returns the end of the spans that can be scanned with this one, as they change only the time. */
static uint32_t span_group_end(const struct scanner *scanner, uint32_t index, bool limits_time)
{
    const struct mark *first = mark_at(scanner, index);
    const struct mark *mark = first + 1;
    while (mark->continues && has_flow(mark) && mark->context == first->context &&
           (!limits_time || (mark_time_is_selected(scanner->view, mark) &&
                             !scan_breaks_flow(scanner->view, first, mark))))
        mark++;
    return index + (uint32_t)(mark - first);
}

static void scan_spans(struct scanner *scanner, uint32_t steps)
{
    const struct batch_view *view = scanner->view;
    struct op_list *list = scanner->pairing.list;
    const struct trace_context *context = NULL;
    const struct mark *last_selected = NULL;
    bool limits_time =
        view->setup->window_count || view->shard_start || view->shard_end != UINT64_MAX;
    bool selects_thread = false;
    bool was_other_thread = false;
    for (uint32_t i = 0; i + 1 < view->batch->marks.count && !scanner->pairing.failed; i++) {
        const struct mark *mark = mark_at(scanner, i);
        if ((!mark->step && !has_flow(mark)) || (limits_time && !mark_time_is_selected(view, mark)))
            continue;
        if (!context || mark->context != context) {
            context = mark->context;
            selects_thread = selection_holds_thread(view->selection, &context->thread);
        }
        if (scanner->function && scan_breaks_flow(view, mark_at(scanner, scanner->mark), mark))
            end_flow(scanner);

        if (selects_thread) {
            uint32_t end = span_group_end(scanner, i, limits_time);
            scan_span_group(scanner, i, end, steps);
            list->first_time = list->first_time ?: mark_time(view, mark);
            i = end - 1;
            last_selected = mark_at(scanner, i);
            was_other_thread = false;
        } else if (has_flow(mark) && !was_other_thread) {
            pairing_add_barrier(&scanner->pairing, op_at_mark(scanner, OP_START, i));
            was_other_thread = true;
        }
    }
    end_flow(scanner);
    list->last_time = last_selected ? mark_last_time(view, last_selected) : 0;
}

struct error *scan_batch(const struct batch_view *view, struct scan_options options,
                         struct site_table *sites, struct op_list *list)
{
    *list = (struct op_list){list->ops, list->times, list->unpaired, .clock = list->clock};
    list->ops.count = list->times.count = list->unpaired.count = 0;

    struct scanner scanner = {view, sites, .pairing.list = list,
                              .pairs_pauses = options.pairs_pauses};
    /* The ops are read through pointers, so their array must exist even if it stays empty. */
    bool fits = site_table_cover(sites, view->setup->blocks) && vec_reserve(&list->ops, 1) &&
                vec_push(&scanner.runs, (struct selected_run){0});
    if (fits)
        scan_spans(&scanner, options.steps);
    list->instructions = scanner.position;
    list->has_inlined = sites->has_inlined;
    struct error *error = fits && !scanner.pairing.failed
                              ? scan_place_in_time(&scanner) ?: scan_time_pauses(&scanner)
                              : error_no_memory();
    vec_deinit(&scanner.pairing.open);
    vec_deinit(&scanner.runs);
    vec_deinit(&scanner.paired_starts);
    return error;
}

void op_list_trim(struct op_list *list)
{
    vec_trim(&list->ops);
    vec_trim(&list->times);
    vec_trim(&list->unpaired);
    vec_trim(&list->clock.intervals);
    vec_trim(&list->clock.bases);
    vec_trim(&list->clock.delays);
}

void op_list_deinit(struct op_list *list)
{
    vec_deinit(&list->ops);
    vec_deinit(&list->times);
    vec_deinit(&list->unpaired);
    batch_clock_deinit(&list->clock);
}
