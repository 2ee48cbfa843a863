#include "analysis/tail/watch.h"

#include "analysis/stacks/scan.h"

struct painter {
    const struct watched_thread *thread;
    struct function_table *functions;
    struct thread_tail *tail;
    VEC(struct tail_instruction) run; /* The instructions of the run that was expanded last. */
    bool failed;                      /* Memory ran out. */
};

static struct spot find_spot(struct painter *painter, const struct space *space, uint64_t address,
                             unsigned back)
{
    struct spot spot = spot_at(painter->functions, space, address, back);
    painter->failed |= !spot.function;
    return spot;
}

static enum insn_kind kind_of_return(const struct space *space, uint64_t address, unsigned size)
{
    enum transfer transfer = transfer_of(INSN_RETURN, space, address, size);
    if (transfer == TRANSFER_RETURN)
        return INSN_RETURN;
    return transfer == TRANSFER_INLINED_CALL ? INSN_INDIRECT_CALL : INSN_INDIRECT_JUMP;
}

/* Decodes an instruction, but leaves out its function and line, which cost more. */
static struct tail_instruction read_instruction(const struct trail_item *item, uint64_t address)
{
    const struct mapping *mapping = space_find(item->space, address);
    struct tail_instruction instruction = {item->time, {.address = address}, .mode = item->mode};
    struct code_bytes code = mapping ? mapping_code(mapping, address) : instruction.code;
    struct insn insn;
    if (insn_decode(code, item->mode, &insn)) {
        instruction.code = (struct code_bytes){code.data, insn.size};
        instruction.kind =
            insn.kind == INSN_RETURN ? kind_of_return(item->space, address, insn.size) : insn.kind;
    }
    return instruction;
}

static struct tail_instruction place(struct painter *painter, const struct trail_item *item,
                                     struct tail_instruction instruction)
{
    instruction.spot = find_spot(painter, item->space, instruction.spot.address, 0);
    return instruction;
}

static void expand(struct painter *painter, const struct trail_item *item)
{
    painter->run.count = 0;
    uint64_t address = item->address;
    for (unsigned i = 0; i < item->count && !painter->failed; i++) {
        struct tail_instruction instruction = read_instruction(item, address);
        address += instruction.code.size;
        painter->failed |= !vec_push(&painter->run, instruction);
    }
}

static struct tail_instruction last_of(struct painter *painter, const struct trail_item *item)
{
    expand(painter, item);
    return painter->run.count ? place(painter, item, *vec_last(&painter->run))
                              : (struct tail_instruction){0};
}

/* Lists the last instructions. They are gathered backwards, and then reversed. */
static void add_instructions(struct painter *painter, size_t length)
{
    const struct watched_thread *thread = painter->thread;
    struct thread_tail *tail = painter->tail;
    for (size_t i = thread->trail.count; i-- > 0 && length;) {
        const struct trail_item *item = &thread->trail.items[i];
        if (item->kind == TRAIL_GAP && (i + 1 == thread->trail.count || item[1].kind != TRAIL_GAP))
            painter->failed |=
                !vec_push(&tail->instructions, (struct tail_instruction){.time = item->time});
        if (item->kind != TRAIL_RUN)
            continue;
        expand(painter, item);
        for (size_t j = painter->run.count; j-- > 0 && length; length--)
            painter->failed |=
                !vec_push(&tail->instructions, place(painter, item, painter->run.items[j]));
    }

    struct tail_instruction *items = tail->instructions.items;
    for (size_t i = 0, j = tail->instructions.count; i + 1 < j; i++) {
        struct tail_instruction first = items[i];
        items[i] = items[--j];
        items[j] = first;
    }
}

static void add_calls(struct painter *painter, size_t length)
{
    const struct watched_thread *thread = painter->thread;
    for (size_t i = thread->calls.count - MIN(thread->calls.count, length); i < thread->calls.count;
         i++) {
        const struct watched_call *kept = &thread->calls.items[i];
        struct tail_call call = kept->call;
        if (call.site.address)
            call.site = find_spot(painter, kept->space, call.site.address,
                                  !(call.flags & FRAME_INTERRUPTS));
        painter->failed |= !vec_push(&painter->tail->calls, call);
    }
}

/* Returns where a frame stands, which is where the next one will return to. */
static struct spot spot_of_frame(struct painter *painter, const struct watched_frame *kept)
{
    const struct frame *inner = &kept[1].frame;
    struct spot spot = {.function = kept->frame.function};
    if (!inner->return_address)
        return spot;
    struct spot site = find_spot(painter, kept[1].space, inner->return_address,
                                 !(inner->flags & FRAME_INTERRUPTS));
    return site.function == spot.function || inner->flags & FRAME_INTERRUPTS ? site : spot;
}

static void note_handler(struct painter *painter, const struct watched_frame *handler,
                         struct last_moves *moves)
{
    uint64_t address = handler->frame.return_address;
    if (moves->handler || !painter->tail->stack.count || is_kernel_address(address) ||
        !(handler->frame.flags & FRAME_INTERRUPTS))
        return;
    struct trail_item item = {
        .time = handler->frame.begin.time, .space = handler->space, .mode = moves->last.mode};
    moves->handler = painter->tail->stack.count;
    moves->first_handler = handler->frame.lineage.first ?: handler->frame.function;
    moves->interrupted = place(painter, &item, read_instruction(&item, address));
}

/* Counts the frames to show. A stub's instructions give its target a frame even if that has no
 * code. */
static size_t count_frames(const struct watched_thread *thread, struct spot top,
                           const struct last_moves *moves)
{
    if (!moves->ends_astray || !thread->stack.count)
        return thread->stack.count;
    const struct function *last = vec_last(&thread->stack)->frame.function;
    return thread->stack.count - (last != top.function && last->entry == NO_ENTRY);
}

/* Lists the final stack. Frames from before the thread's part of the excerpt may be gone by now. */
static void add_stack(struct painter *painter, struct spot top, struct last_moves *moves)
{
    const struct watched_thread *thread = painter->thread;
    struct thread_tail *tail = painter->tail;
    bool has_top = false;
    size_t depth = count_frames(thread, top, moves);
    for (size_t i = 0; i < depth; i++) {
        const struct watched_frame *kept = &thread->stack.items[i];
        if (kept->frame.begin.time < thread->since)
            continue;
        note_handler(painter, kept, moves);
        struct tail_frame frame = {{.function = kept->frame.function}, kept->frame.flags};
        has_top = i + 1 == depth && top.function == kept->frame.function;
        if (has_top)
            frame.spot = top;
        else if (i + 1 < thread->stack.count)
            frame.spot = spot_of_frame(painter, kept);
        painter->failed |= !vec_push(&tail->stack, frame);
    }
    if (!has_top) {
        uint32_t flags = tail->stack.count ? 0 : FRAME_FOUND;
        painter->failed |= !vec_push(&tail->stack, (struct tail_frame){top, flags});
    }
}

/* Finds the thread's last instructions and branches. Returns where it stands. */
static struct spot read_last_moves(struct painter *painter, struct last_moves *moves)
{
    const struct watched_thread *thread = painter->thread;
    const struct trail_item *end = vec_last(&thread->trail);
    const struct trail_item *run = end;
    while (run > thread->trail.items && run->kind != TRAIL_RUN)
        run--;
    moves->last = last_of(painter, run);
    moves->ends_in_gap = end->kind == TRAIL_GAP;
    if (thread->stray.stop.kind == TRAIL_STOP) {
        moves->stray_branch = last_of(painter, &thread->stray.branch);
        if (last_of(painter, &thread->stray.exit).kind == INSN_RETURN)
            moves->stray_branch.kind = INSN_RETURN;
        moves->stray_target = thread->stray.stop.address;
    }
    if (end->kind != TRAIL_STOP)
        return moves->last.spot;

    if (moves->stray_branch.spot.function && moves->stray_target == end->address) {
        moves->ends_astray = !run->leaves_trace;
        return moves->ends_astray ? moves->stray_branch.spot : moves->last.spot;
    }
    moves->stop = place(painter, end, read_instruction(end, end->address));
    return moves->stop.spot;
}

static bool leave_system_headers(struct thread_tail *tail)
{
    struct map done = {0};
    bool fits = spot_leave_system_headers(&tail->ending.spot, &done) &&
                spot_leave_system_headers(&tail->ending.caller, &done);
    vec_for_each (frame, &tail->stack)
        fits = fits && spot_leave_system_headers(&frame->spot, &done);
    map_deinit(&done);
    return fits;
}

/* Whether the lowest frame, which has these flags, is where the thread began. */
static bool is_first_frame(const struct watched_thread *thread, struct lifetime lifetime,
                           uint32_t flags)
{
    if (flags & FRAME_BACKDATED || thread->stray_return.function)
        return false;
    if (flags & FRAME_COPIED)
        return !thread->has_root;
    return !(flags & FRAME_FOUND) || lifetime.was_created;
}

struct error *portray(const struct watched_thread *thread, struct lifetime lifetime,
                      const struct tail_options *wanted, struct function_table *functions,
                      struct thread_tail *tail)
{
    struct painter painter = {thread, functions, tail, {0}, false};
    struct last_moves moves = {.has_exited = lifetime.has_exited};
    tail->thread = thread->thread;
    tail->cpu = vec_last(&thread->trail)->cpu;
    tail->last_time = vec_last(&thread->trail)->time;
    add_stack(&painter, read_last_moves(&painter, &moves), &moves);
    if (wanted->lists_instructions)
        add_instructions(&painter, wanted->length);
    else
        add_calls(&painter, wanted->length);
    vec_deinit(&painter.run);
    if (painter.failed)
        return error_no_memory();

    tail->has_bottom =
        tail->is_wholly_decoded && is_first_frame(thread, lifetime, tail->stack.items[0].flags);
    ending_judge(tail, &moves);
    tail->ending.stray_return = thread->stray_return;
    return leave_system_headers(tail) ? NULL : error_no_memory();
}
