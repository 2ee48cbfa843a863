#include "analysis/stacks/scan.h"

#include "analysis/stacks/pairing.h"

/* How the flow came into the stub that it is in. */
struct stub_visit {
    enum {
        STUB_NONE,
        STUB_CALLED,
        STUB_JUMPED_TO,
        STUB_FOUND
    } kind;
    const struct function *from;
    uint64_t return_address;
    uint32_t position;
};

struct scanner {
    const struct piece *piece;
    struct site_table *sites;
    struct pairing pairing;

    const struct function *function; /* of the last instruction; NULL while there is no flow */
    uint32_t mark;                   /* likewise */
    uint32_t position;
    uint64_t ip;
    /* The last instruction's. It makes its move once the function at `ip` is known. */
    enum transfer transfer;
    uint64_t return_address; /* the address after it, whatever it is */
    struct stub_visit stub;
};

static const struct mark *mark_at(const struct scanner *scanner, uint32_t index)
{
    return &scanner->piece->batch->marks.items[index];
}

static ALWAYS_INLINE struct move move_of(const struct scanner *scanner, enum move_kind kind,
                                         struct place to, unsigned flags)
{
    flags |=
        (to.is_entry ? MOVE_TO_ENTRY : 0U) | (is_kernel_address(scanner->ip) ? MOVE_TO_KERNEL : 0U);
    return (struct move){to.function,   scanner->ip,   scanner->position, 0,
                         scanner->mark, (uint8_t)kind, (uint16_t)flags};
}

static void add_barrier(struct scanner *scanner, enum move_kind kind, uint64_t address,
                        unsigned flags)
{
    struct move move = move_of(scanner, kind, (struct place){0}, flags);
    move.address = address;
    pairing_add_barrier(&scanner->pairing, move);
}

static ALWAYS_INLINE void add_jump(struct scanner *scanner, struct move move,
                                   const struct function *from)
{
    bool is_indirect = move.flags & MOVE_INDIRECT;
    bool switches = is_indirect && (from->role == ROLE_SWITCHES || from->role == ROLE_SCHEDULES);
    if (move.flags & MOVE_TO_ENTRY && !switches && (is_indirect || move.function != from)) {
        move.kind = MOVE_TAIL_CALL;
        pairing_add_tail_call(&scanner->pairing, move);
    } else if (move.function != from) {
        pairing_add_barrier(&scanner->pairing, move);
    }
}

/* Makes the move that was put off when the flow went into a stub. */
static void leave_stub(struct scanner *scanner, struct place to, unsigned flags)
{
    struct stub_visit stub = scanner->stub;
    struct move move = move_of(scanner, MOVE_JUMP, to, MOVE_INDIRECT | flags);
    scanner->stub.kind = STUB_NONE;
    if (stub.kind == STUB_FOUND) {
        move.kind = MOVE_RELEASE;
        move.debt = move.position - stub.position;
        pairing_add_barrier(&scanner->pairing, move);
        return;
    }
    move.position = stub.position;
    if (stub.kind == STUB_CALLED) {
        move.kind = MOVE_CALL;
        move.address = stub.return_address;
        pairing_add_call(&scanner->pairing, move, stub.from);
    } else if (!(flags & MOVE_BY_RETURN)) {
        add_jump(scanner, move, stub.from);
    }
}

static void hold_stub(struct scanner *scanner)
{
    struct stub_visit stub = scanner->stub;
    if (stub.kind == STUB_NONE)
        return;
    struct move move = move_of(scanner, MOVE_HOLD, (struct place){0},
                               stub.kind == STUB_CALLED  ? MOVE_BY_CALL
                               : stub.kind == STUB_FOUND ? MOVE_HELD_AGAIN
                                                         : 0);
    move.address = stub.return_address;
    move.debt = scanner->position - stub.position;
    pairing_add_barrier(&scanner->pairing, move);
    scanner->stub.kind = STUB_NONE;
}

/* For where the flow appears, or returns. */
static ALWAYS_INLINE void land(struct scanner *scanner, const struct function *function)
{
    scanner->function = function;
    scanner->transfer = TRANSFER_DIRECT;
    if (unlikely(function->role == ROLE_STUB))
        scanner->stub = (struct stub_visit){STUB_FOUND, .position = scanner->position};
}

static ALWAYS_INLINE bool is_call(enum transfer transfer)
{
    return transfer == TRANSFER_CALL || transfer == TRANSFER_INDIRECT_CALL;
}

/* True if that is all there is to do for the transfer. */
static bool pass_stub(struct scanner *scanner, struct place to)
{
    enum transfer transfer = scanner->transfer;
    bool is_jump = transfer == TRANSFER_DIRECT || transfer == TRANSFER_INDIRECT_JUMP;
    if (scanner->stub.kind != STUB_NONE && is_jump) {
        if (to.function->role != ROLE_STUB)
            leave_stub(scanner, to, 0);
        return true;
    }

    /* A stub that calls or returns is a function after all. */
    if (scanner->stub.kind != STUB_NONE) {
        leave_stub(scanner, (struct place){scanner->function, true},
                   transfer == TRANSFER_RETURN ? MOVE_BY_RETURN : 0);
    }
    if (to.function->role != ROLE_STUB || transfer == TRANSFER_RETURN)
        return false;
    scanner->stub = (struct stub_visit){is_jump ? STUB_JUMPED_TO : STUB_CALLED, scanner->function,
                                        scanner->return_address, scanner->position};
    return true;
}

/* Completes the last instruction's transfer. */
static ALWAYS_INLINE void arrive(struct scanner *scanner, struct place to)
{
    const struct function *from = scanner->function;
    enum transfer transfer = scanner->transfer;
    if (unlikely(scanner->stub.kind != STUB_NONE || to.function->role == ROLE_STUB) &&
        pass_stub(scanner, to)) {
        /* The stub has taken it. */
    } else if (is_call(transfer)) {
        struct move move = move_of(scanner, MOVE_CALL, to, 0);
        move.address = scanner->return_address;
        pairing_add_call(&scanner->pairing, move, from);
    } else if (transfer == TRANSFER_RETURN) {
        bool leaves_kernel =
            is_kernel_address(scanner->return_address) && !is_kernel_address(scanner->ip);
        struct move move =
            move_of(scanner, MOVE_RETURN, to, leaves_kernel ? MOVE_LEAVES_KERNEL : 0);
        pairing_add_return(&scanner->pairing, move, from);
        land(scanner, to.function);
    } else if (to.function != from || to.is_entry) {
        unsigned flags = transfer == TRANSFER_INDIRECT_JUMP ? MOVE_INDIRECT : 0;
        add_jump(scanner, move_of(scanner, MOVE_JUMP, to, flags), from);
    }
    scanner->function = to.function;
    scanner->transfer = TRANSFER_DIRECT;
}

/* False if memory ran out. */
static bool find_place(struct scanner *scanner, uint32_t mark, uint64_t address,
                       struct place *place)
{
    *place =
        site_table_find_place(scanner->sites, mark_space(mark_at(scanner, mark), address), address);
    scanner->pairing.failed |= !place->function;
    return place->function;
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
    hold_stub(scanner);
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

/* An instruction at a time, for a block that holds the end of one function and more. */
static void scan_instructions(struct scanner *scanner, uint32_t mark, const struct flow_run *run)
{
    const uint8_t *sizes = block_source(scanner->piece->setup->blocks, run->block)->sizes;
    struct place place;
    for (unsigned i = 0; i < run->count && find_place(scanner, mark, scanner->ip, &place); i++) {
        arrive(scanner, place);
        scanner->mark = mark;
        scanner->position++;
        scanner->ip += sizes[run->first + i];
    }
}

/* Any one entry. With scan_blocks(), it must give the same moves. */
static void scan_run(struct scanner *scanner, uint32_t mark, const struct flow_run *run)
{
    uint64_t start = run->ip;
    const uint8_t *sizes = block_source(scanner->piece->setup->blocks, run->block)->sizes;
    for (unsigned i = 0; i < run->first; i++)
        start -= sizes[i];
    const struct site *site = site_table_get(scanner->sites, run->block,
                                             mark_space(mark_at(scanner, mark), start), start);
    if (!site) {
        scanner->pairing.failed = true;
        return;
    }

    if (site->straddles) {
        scan_instructions(scanner, mark, run);
    } else {
        arrive(scanner, (struct place){site->function, site->is_entry && run->first == 0});
        scanner->mark = mark;
        scanner->position += run->count;
    }
    scanner->transfer = run->taken ? site->transfer : TRANSFER_DIRECT;
    scanner->return_address = run->end;
    scanner->ip = run->next;
}

/* NULL unless the entry is a whole block of one function, which has been seen before. */
static ALWAYS_INLINE const struct site *plain_site(const struct site_table *table, uint32_t entry)
{
    uint32_t id = entry >> ENTRY_TAG_BITS;
    if (unlikely(entry & ENTRY_PART || id >= table->sites.count))
        return NULL;
    const struct site *site = &table->sites.items[id];
    return likely(site->function && !site->straddles) ? site : NULL;
}

/* The hot loop. Returns the first entry that it does not take. */
static const uint32_t *scan_blocks(struct scanner *scanner, uint32_t mark, const uint32_t *next,
                                   const uint32_t *end)
{
    const struct site *site;
    while (next < end && (site = plain_site(scanner->sites, *next))) {
        const struct function *function = site->function;
        arrive(scanner, (struct place){function, site->is_entry});
        scanner->mark = mark;

        uint64_t ip = scanner->ip;
        uint32_t position = scanner->position;
        enum transfer transfer;
        do {
            uint64_t taken = *next++ & ENTRY_TAKEN;
            position += site->count;
            scanner->return_address = ip + site->size;
            ip += site->size + ((uint64_t)site->displacement & -taken);
            transfer = site->transfer;
        } while (transfer == TRANSFER_DIRECT && next < end &&
                 (site = plain_site(scanner->sites, *next)) && site->function == function);

        if (transfer > TRANSFER_CALL) {
            memcpy(&ip, next, sizeof(ip));
            next += 2;
        }
        scanner->ip = ip;
        scanner->position = position;
        scanner->transfer = transfer;
    }
    return next;
}

static void scan_flow(struct scanner *scanner, uint32_t mark)
{
    const struct piece *piece = scanner->piece;
    struct flow_cursor flow =
        flow_of_span(piece->setup->blocks, piece->batch, mark_at(scanner, mark));
    if (flow.next != flow.end && (!scanner->function || scanner->ip != flow.ip))
        start_flow(scanner, mark, flow.ip, 0);
    while (!scanner->pairing.failed && flow.next != flow.end) {
        flow.next = scan_blocks(scanner, mark, flow.next, flow.end);
        flow.ip = scanner->ip;
        struct flow_run run;
        if (flow_next(&flow, &run))
            scan_run(scanner, mark, &run);
    }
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
        leave_stub(scanner, (struct place){scanner->function, true}, MOVE_BY_RETURN);
    hold_stub(scanner);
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
    hold_stub(scanner);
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
        pause_flow(scanner, is_call(scanner->transfer) ? scanner->return_address : 0);
    }
}

/* A move that has a mark of its own, and leaves the flow's alone. */
static struct move move_at_mark(const struct scanner *scanner, enum move_kind kind, uint32_t mark)
{
    return (struct move){.position = scanner->position, .mark = mark, .kind = (uint8_t)kind};
}

static void scan_span(struct scanner *scanner, uint32_t index, uint32_t steps)
{
    struct move_list *list = scanner->pairing.list;
    const struct step *step = mark_at(scanner, index)->step;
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
    scan_flow(scanner, index);
}

static bool has_flow(const struct mark *mark)
{
    return mark->position != mark[1].position ||
           (mark->step && mark->step->kinds & (STEP_INSTRUCTION | STEP_BRANCH));
}

/* Whether the flow at `mark` cannot simply go on from that at `last`. */
static bool breaks_flow(const struct piece *piece, const struct mark *last, const struct mark *mark)
{
    return thread_key(&last->context->thread) != thread_key(&mark->context->thread) ||
           last->context->segment != mark->context->segment ||
           (piece->setup->window_count > 1 &&
            piece_window(piece, last) != piece_window(piece, mark));
}

static void scan_spans(struct scanner *scanner, uint32_t steps)
{
    const struct piece *piece = scanner->piece;
    struct move_list *list = scanner->pairing.list;
    const struct trace_context *context = NULL;
    bool selects_thread = false;
    bool was_other_thread = false;
    for (uint32_t i = 0; i < list->clocks.count && !scanner->pairing.failed; i++) {
        const struct mark *mark = mark_at(scanner, i);
        if ((!mark->step && !has_flow(mark)) || !piece_selects_time(piece, mark))
            continue;
        if (mark->context != context) {
            context = mark->context;
            selects_thread = selection_holds_thread(piece->selection, &context->thread);
        }
        if (scanner->function && breaks_flow(piece, mark_at(scanner, scanner->mark), mark))
            end_flow(scanner);

        if (selects_thread) {
            scan_span(scanner, i, steps);
            list->last_time = list->clocks.items[i].time;
            list->first_time = list->first_time ? list->first_time : list->last_time;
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
        clock.millicycles += piece_millicycles(piece, &marks[i], time - clock.time);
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
    if (!read_clocks(piece, list))
        return error_no_memory();

    struct scanner scanner = {piece, sites, .pairing.list = list};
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
