#include "analysis/stacks/scan.h"

#include "analysis/stacks/scanner.h"

static void add_barrier(struct scanner *scanner, enum move_kind kind, uint64_t address,
                        unsigned flags)
{
    struct move move = move_of(scanner, kind, (struct place){0}, flags);
    move.address = address;
    pairing_add_barrier(&scanner->pairing, move);
}

/* For where no block tells which function the flow has come to. */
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
    add_barrier(scanner, MOVE_END, scanner->ip, 0);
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
    pairing_add_barrier(&scanner->pairing, move_of(scanner, MOVE_ARRIVE, place, flags));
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
    if (!scanner->function)
        start_flow(scanner, index, step->from, 0);
    scanner->ip = step->from;
    arrive_by_address(scanner);
    scanner->mark = index;
    scanner->position++;
    scanner->transfer = transfer_of_step(mark);
    scanner->return_address = step->from + step->code_size;
    scanner->ip = step->kinds & STEP_BRANCH ? step->to : mark->ip;
}

static void pause_flow(struct scanner *scanner, uint64_t expected)
{
    bool returns = scanner->transfer == TRANSFER_RETURN;
    if (returns && scanner->stub.kind != STUB_NONE)
        scan_leave_stub(scanner, (struct place){scanner->function, true}, MOVE_BY_RETURN);
    scan_hold_stub(scanner);
    add_barrier(scanner, MOVE_PAUSE, expected, returns ? MOVE_BY_RETURN : 0);
    scanner->function = NULL;
}

/* A branch that no instruction takes. */
static void scan_asynchronous(struct scanner *scanner, uint32_t index)
{
    const struct step *step = mark_at(scanner, index)->step;
    if (!scanner->function)
        start_flow(scanner, index, step->from, 0);
    arrive_by_address(scanner);
    scanner->mark = index;
    if (step->flags & FLOW_TRACE_END) {
        pause_flow(scanner, scanner->ip);
        return;
    }

    struct place place;
    if (!scanner->function || !find_place(scanner, index, step->to, &place))
        return;
    scan_hold_stub(scanner);
    uint64_t from = scanner->ip;
    scanner->ip = step->to;
    if (step->flags & (FLOW_ABORT | FLOW_VM_EXIT)) {
        pairing_add_barrier(&scanner->pairing, move_of(scanner, MOVE_JUMP, place, MOVE_INDIRECT));
    } else {
        struct move move = move_of(scanner, MOVE_INTERRUPT, place, 0);
        move.address = from;
        pairing_add_call(&scanner->pairing, move, scanner->function);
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
            start_flow(scanner, index, step->to, MOVE_BEGINS_TRACE);
    } else if (!(step->kinds & STEP_INSTRUCTION)) {
        scan_asynchronous(scanner, index);
    } else if (ends && scanner->function) {
        pause_flow(scanner,
                   is_call(scanner->transfer)
                       ? transfer_return_address(scanner->transfer, scanner->return_address)
                       : 0);
    }
}

/* A move that has a mark of its own, and leaves the flow's alone. */
static struct move move_at_mark(const struct scanner *scanner, enum move_kind kind, uint32_t mark)
{
    return (struct move){.position = scanner->position, .mark = mark, .kind = (uint8_t)kind};
}

/* The spans after the first, if any, only have a new time. */
static void scan_stride(struct scanner *scanner, uint32_t index, uint32_t end, uint32_t steps)
{
    struct move_list *list = scanner->pairing.list;
    const struct mark *mark = mark_at(scanner, index);
    const struct step *step = mark->step;
    if (step && step->kinds & (steps | STEP_ERROR)) {
        arrive_by_address(scanner);
        scanner->pairing.failed |= !vec_push(&list->moves, move_at_mark(scanner, MOVE_STEP, index));
    }
    if (step && step->kinds & STEP_ERROR) {
        end_flow(scanner);
        pairing_add_barrier(&scanner->pairing, move_at_mark(scanner, MOVE_GAP, index));
        list->gaps++;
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

/* A piece may end at any change of code, so a branch must not wait for one to name its target. */
static bool is_other_setting(const struct trace_context *a, const struct trace_context *b)
{
    return thread_key(&a->thread) != thread_key(&b->thread) || a->segment != b->segment ||
           a->thread.space != b->thread.space || a->kernel != b->kernel;
}

/* Whether the flow at `mark` cannot simply go on from that at `last`. */
static bool breaks_flow(const struct piece *piece, const struct mark *last, const struct mark *mark)
{
    return (last->context != mark->context && is_other_setting(last->context, mark->context)) ||
           (piece->setup->window_count > 1 &&
            piece_window(piece, last) != piece_window(piece, mark));
}

/* The end of the spans that can be scanned with this one, since they change nothing but time. */
static uint32_t stride_end(const struct scanner *scanner, uint32_t index, bool limits_time)
{
    const struct mark *first = mark_at(scanner, index);
    const struct mark *mark = first + 1;
    while (mark->continues && has_flow(mark) && mark->context == first->context &&
           (!limits_time || (piece_selects_time(scanner->piece, mark) &&
                             !breaks_flow(scanner->piece, first, mark))))
        mark++;
    return index + (uint32_t)(mark - first);
}

static void scan_spans(struct scanner *scanner, uint32_t steps)
{
    const struct piece *piece = scanner->piece;
    struct move_list *list = scanner->pairing.list;
    const struct trace_context *context = NULL;
    bool limits_time =
        piece->setup->window_count || piece->first_horizon || piece->end_horizon != UINT64_MAX;
    bool selects_thread = false;
    bool was_other_thread = false;
    for (uint32_t i = 0; i < list->clocks.count && !scanner->pairing.failed; i++) {
        const struct mark *mark = mark_at(scanner, i);
        if ((!mark->step && !has_flow(mark)) || (limits_time && !piece_selects_time(piece, mark)))
            continue;
        if (!context || mark->context != context) {
            context = mark->context;
            selects_thread = selection_holds_thread(piece->selection, &context->thread);
        }
        if (scanner->function && breaks_flow(piece, mark_at(scanner, scanner->mark), mark))
            end_flow(scanner);

        if (selects_thread) {
            uint32_t end = stride_end(scanner, i, limits_time);
            scan_stride(scanner, i, end, steps);
            list->first_time = list->first_time ?: list->clocks.items[i].time;
            i = end - 1;
            list->last_time = list->clocks.items[i].time;
            was_other_thread = false;
        } else if (has_flow(mark) && !was_other_thread) {
            pairing_add_barrier(&scanner->pairing, move_at_mark(scanner, MOVE_ARRIVE, i));
            was_other_thread = true;
        }
    }
    end_flow(scanner);
}

static bool read_clocks(const struct piece *piece, struct move_list *list)
{
    size_t count = piece->batch->marks.count ? piece->batch->marks.count - 1 : 0;
    if (!vec_reserve(&list->clocks, count))
        return false;
    const struct mark *marks = piece->batch->marks.items;
    struct mark_clock clock = {count ? piece_time(piece, marks) : 0, 0};
    for (size_t i = 0; i < count; i++) {
        uint64_t time = piece_time(piece, &marks[i]);
        clock.millicycles += piece_millicycles(piece, &marks[i], time - clock.time,
                                               piece_megahertz(piece, &marks[i ? i - 1 : 0]));
        clock.time = time;
        list->clocks.items[i] = clock;
    }
    list->clocks.count = count;
    return true;
}

struct error *scan_piece(const struct piece *piece, uint32_t steps, struct site_table *sites,
                         struct move_list *list)
{
    *list = (struct move_list){list->moves, list->unpaired, .clocks = list->clocks};
    list->moves.count = list->unpaired.count = list->clocks.count = 0;
    if (!read_clocks(piece, list) || !site_table_cover(sites, piece->setup->blocks))
        return error_no_memory();

    struct scanner scanner = {piece, sites, .pairing.list = list};
    if (!pairing_prepare(&scanner.pairing))
        return error_no_memory();
    scan_spans(&scanner, steps);
    list->instructions = scanner.position;
    vec_deinit(&scanner.pairing.open);
    return scanner.pairing.failed ? error_no_memory() : NULL;
}

void move_list_deinit(struct move_list *list)
{
    vec_deinit(&list->moves);
    vec_deinit(&list->unpaired);
    vec_deinit(&list->clocks);
}
