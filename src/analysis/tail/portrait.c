#include "analysis/tail/portrait.h"

#include "analysis/tail/ending.h"

enum {
    LINE_LOOK_BACK = 32 /* bytes */
};

struct painter {
    const struct watched_thread *thread;
    struct function_table *functions;
    struct thread_tail *tail;
    VEC(struct tail_instruction) run; /* the last that was expanded */
    bool failed;                      /* for want of memory */
};

/* clang gives line 0 to code of its own, such as the stack protector's. The line before says most.
 */
static struct source_line find_line(struct dso *dso, uint64_t offset)
{
    struct source_line line = dso_find_source_line(dso, offset);
    uint64_t entry = dso_find_routine(dso, offset).entry;
    for (uint64_t back = 1; line.file && !line.line && back <= MIN(offset, LINE_LOOK_BACK) &&
                            dso_find_routine(dso, offset - back).entry == entry;
         back++)
        line = dso_find_source_line(dso, offset - back);
    return line;
}

/* The line is that of the byte `back` before, so that a return address gives its call's. */
static struct spot find_spot(struct painter *painter, const struct space *space, uint64_t address,
                             unsigned back)
{
    const struct mapping *mapping = space_find(space, address - back);
    uint64_t offset = mapping ? mapping_offset(mapping, address - back) : 0;
    uint64_t until;
    struct spot spot = {
        .function =
            function_table_find(painter->functions, mapping ? mapping->dso : NULL, offset, &until),
        .address = address,
    };
    painter->failed |= !spot.function;
    struct source_line line = mapping ? find_line(mapping->dso, offset) : spot.line;
    spot.line = line.line ? line : spot.line;
    return spot;
}

/* Without its spot's function and line, which cost more. */
static struct tail_instruction read_instruction(const struct trail_item *item, uint64_t address)
{
    const struct mapping *mapping = space_find(item->space, address);
    struct tail_instruction instruction = {item->time, {.address = address}, .mode = item->mode};
    struct code_bytes code = mapping ? mapping_code(mapping, address) : instruction.code;
    struct insn insn;
    if (insn_decode(code, item->mode, &insn)) {
        instruction.code = (struct code_bytes){code.data, insn.size};
        instruction.kind = insn.kind;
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

/* They are gathered backwards, and then turned round. */
static void add_instructions(struct painter *painter, size_t length)
{
    const struct watched_thread *thread = painter->thread;
    struct thread_tail *tail = painter->tail;
    for (size_t i = thread->trail.count; i-- > 0 && length;) {
        const struct trail_item *item = &thread->trail.items[i];
        if (item->kind == TRAIL_GAP)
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

static void add_calls(struct painter *painter)
{
    const struct watched_thread *thread = painter->thread;
    for (size_t i = 0; i < thread->calls.count; i++) {
        const struct watched_call *kept =
            &thread->calls.items[(thread->call_count + i) % thread->calls.count];
        struct tail_call call = kept->call;
        if (call.site.address)
            call.site = find_spot(painter, kept->space, call.site.address,
                                  !(call.flags & FRAME_INTERRUPTS));
        painter->failed |= !vec_push(&painter->tail->calls, call);
    }
}

/* A frame stands where the next one will return to. */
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
    moves->interrupted = place(painter, &item, read_instruction(&item, address));
}

/* Frames from before the thread's stretch of the excerpt may have gone since. */
static void add_stack(struct painter *painter, struct spot top, struct last_moves *moves)
{
    const struct watched_thread *thread = painter->thread;
    struct thread_tail *tail = painter->tail;
    bool has_top = false;
    vec_for_each (kept, &thread->stack) {
        if (kept->frame.begin.time < thread->since)
            continue;
        note_handler(painter, kept, moves);
        struct tail_frame frame = {{.function = kept->frame.function}, kept->frame.flags};
        has_top = kept == vec_last(&thread->stack) && top.function == kept->frame.function;
        if (has_top)
            frame.spot = top;
        else if (kept != vec_last(&thread->stack))
            frame.spot = spot_of_frame(painter, kept);
        painter->failed |= !vec_push(&tail->stack, frame);
    }
    if (!has_top) {
        uint32_t flags = tail->stack.count ? 0 : FRAME_FOUND;
        painter->failed |= !vec_push(&tail->stack, (struct tail_frame){top, flags});
    }
}

/* Returns where the thread stands. */
static struct spot read_last_moves(struct painter *painter, struct last_moves *moves)
{
    const struct watched_thread *thread = painter->thread;
    const struct trail_item *end = vec_last(&thread->trail);
    const struct trail_item *run = end;
    while (run > thread->trail.items && run->kind != TRAIL_RUN)
        run--;
    moves->last = last_of(painter, run);
    moves->ends_in_gap = end->kind == TRAIL_GAP;
    if (thread->stray_branch.kind == TRAIL_RUN) {
        moves->stray_branch = last_of(painter, &thread->stray_branch);
        moves->stray_target = thread->stray_stop.address;
    }
    if (end->kind != TRAIL_STOP)
        return moves->last.spot;

    moves->ends_astray = moves->stray_branch.spot.function && moves->stray_target == end->address;
    if (moves->ends_astray)
        return moves->last.spot;
    moves->stop = place(painter, end, read_instruction(end, end->address));
    return moves->stop.spot;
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
        add_calls(&painter);
    vec_deinit(&painter.run);
    if (painter.failed)
        return error_no_memory();

    uint32_t flags = tail->stack.items[0].flags;
    tail->has_bottom = tail->is_wholly_decoded && !(flags & FRAME_BACKDATED) &&
                       (!(flags & FRAME_FOUND) || lifetime.was_created);
    ending_judge(tail, &moves);
    return NULL;
}
