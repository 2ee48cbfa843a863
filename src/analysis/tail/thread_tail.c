#include <assert.h>

#include "analysis/tail/collector.h"

#include "analysis/stacks/scan.h"

struct tail_builder {
    const struct collected_thread *thread;
    struct function_table *functions;
    struct thread_tail *tail;
    VEC(struct tail_instruction) run; /* The instructions of the run that was expanded last. */
    bool failed;                      /* Memory ran out. */
};

static struct location find_location(struct tail_builder *builder, const struct space *space,
                                     uint64_t address, unsigned back)
{
    struct location location = location_at(builder->functions, space, address, back);
    builder->failed |= !location.function;
    return location;
}

static enum insn_kind kind_of_return(const struct space *space, uint64_t address, unsigned size)
{
    enum transfer transfer = transfer_of(INSN_RETURN, space, address, size);
    if (transfer == TRANSFER_RETURN)
        return INSN_RETURN;
    return transfer == TRANSFER_INLINED_CALL ? INSN_INDIRECT_CALL : INSN_INDIRECT_JUMP;
}

/* Decodes an instruction, but leaves out its function and line, which cost more. */
static struct tail_instruction read_instruction(const struct history_item *item, uint64_t address)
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

static struct tail_instruction place(struct tail_builder *builder, const struct history_item *item,
                                     struct tail_instruction instruction)
{
    instruction.location = find_location(builder, item->space, instruction.location.address, 0);
    return instruction;
}

static void expand(struct tail_builder *builder, const struct history_item *item)
{
    builder->run.count = 0;
    uint64_t address = item->address;
    for (unsigned i = 0; i < item->count && !builder->failed; i++) {
        struct tail_instruction instruction = read_instruction(item, address);
        address += instruction.code.size;
        builder->failed |= !vec_push(&builder->run, instruction);
    }
}

static struct tail_instruction last_of(struct tail_builder *builder,
                                       const struct history_item *item)
{
    expand(builder, item);
    return builder->run.count ? place(builder, item, *vec_last(&builder->run))
                              : (struct tail_instruction){0};
}

/* Lists the last instructions. They are gathered backwards, and then reversed. */
static void add_instructions(struct tail_builder *builder, size_t length)
{
    const struct collected_thread *thread = builder->thread;
    struct thread_tail *tail = builder->tail;
    for (size_t i = thread->history.count; i-- > 0 && length;) {
        const struct history_item *item = &thread->history.items[i];
        if (item->kind == HISTORY_GAP &&
            (i + 1 == thread->history.count || item[1].kind != HISTORY_GAP))
            builder->failed |=
                !vec_push(&tail->instructions, (struct tail_instruction){.time = item->time});
        if (item->kind != HISTORY_RUN)
            continue;
        expand(builder, item);
        for (size_t j = builder->run.count; j-- > 0 && length; length--)
            builder->failed |=
                !vec_push(&tail->instructions, place(builder, item, builder->run.items[j]));
    }

    struct tail_instruction *items = tail->instructions.items;
    for (size_t i = 0, j = tail->instructions.count; i + 1 < j; i++) {
        struct tail_instruction first = items[i];
        items[i] = items[--j];
        items[j] = first;
    }
}

static void add_calls(struct tail_builder *builder, size_t length)
{
    const struct collected_thread *thread = builder->thread;
    for (size_t i = thread->calls.count - MIN(thread->calls.count, length); i < thread->calls.count;
         i++) {
        const struct collected_call *kept = &thread->calls.items[i];
        struct tail_call call = kept->call;
        if (call.site.address)
            call.site = find_location(builder, kept->space, call.site.address,
                                      !(call.flags & FRAME_INTERRUPTS));
        builder->failed |= !vec_push(&builder->tail->calls, call);
    }
}

/* Returns where a frame stands, which is where the next one will return to. */
static struct location location_of_frame(struct tail_builder *builder,
                                         const struct collected_frame *kept)
{
    const struct frame *inner = &kept[1].frame;
    struct location location = {.function = kept->frame.function};
    if (!inner->return_address)
        return location;
    struct location site = find_location(builder, kept[1].space, inner->return_address,
                                         !(inner->flags & FRAME_INTERRUPTS));
    return site.function == location.function || inner->flags & FRAME_INTERRUPTS ? site : location;
}

static void note_handler(struct tail_builder *builder, const struct collected_frame *handler,
                         struct last_flow *flow)
{
    uint64_t address = handler->frame.return_address;
    if (flow->handler || !builder->tail->stack.count || is_kernel_address(address) ||
        !(handler->frame.flags & FRAME_INTERRUPTS))
        return;
    struct history_item item = {
        .time = handler->frame.begin.stamped, .space = handler->space, .mode = flow->last.mode};
    flow->handler = builder->tail->stack.count;
    flow->first_handler = handler->frame.lineage.first ?: handler->frame.function;
    flow->interrupted = place(builder, &item, read_instruction(&item, address));
}

/* Counts the frames to show. A stub's instructions give its target a frame even if that has no
 * code. */
static size_t count_frames(const struct collected_thread *thread, struct location top,
                           const struct last_flow *flow)
{
    if (!flow->ends_astray || !thread->stack.count)
        return thread->stack.count;
    const struct function *last = vec_last(&thread->stack)->frame.function;
    return thread->stack.count - (last != top.function && last->entry == NO_ENTRY);
}

/* Lists the final stack. Frames from before the thread's part of the excerpt may be gone by now. */
static void add_stack(struct tail_builder *builder, struct location top, struct last_flow *flow)
{
    const struct collected_thread *thread = builder->thread;
    struct thread_tail *tail = builder->tail;
    bool has_top = false;
    size_t depth = count_frames(thread, top, flow);
    for (size_t i = 0; i < depth; i++) {
        const struct collected_frame *kept = &thread->stack.items[i];
        if (kept->frame.begin.stamped < thread->since)
            continue;
        note_handler(builder, kept, flow);
        struct tail_frame frame = {
            {.function = kept->frame.function}, kept->frame.flags, &kept->frame};
        has_top = i + 1 == depth && top.function == kept->frame.function;
        if (has_top)
            frame.location = top;
        else if (i + 1 < thread->stack.count)
            frame.location = location_of_frame(builder, kept);
        builder->failed |= !vec_push(&tail->stack, frame);
    }
    if (!has_top) {
        uint32_t flags = tail->stack.count ? 0 : FRAME_FOUND;
        builder->failed |= !vec_push(&tail->stack, (struct tail_frame){top, flags, NULL});
    }
}

/* Finds the thread's last instructions and branches. Returns where it stands. */
static struct location read_last_flow(struct tail_builder *builder, struct last_flow *flow)
{
    const struct collected_thread *thread = builder->thread;
    assert(thread->history.count > 0);
    const struct history_item *end = vec_last(&thread->history);
    const struct history_item *run = end;
    while (run > thread->history.items && run->kind != HISTORY_RUN)
        run--;
    flow->last = last_of(builder, run);
    flow->ends_in_gap = end->kind == HISTORY_GAP;
    flow->obstacle = end->obstacle;
    if (thread->stray.stop.kind == HISTORY_STOP) {
        flow->stray_branch = last_of(builder, &thread->stray.branch);
        if (last_of(builder, &thread->stray.exit).kind == INSN_RETURN)
            flow->stray_branch.kind = INSN_RETURN;
        flow->stray_target = thread->stray.stop.address;
    }
    if (end->kind != HISTORY_STOP)
        return flow->last.location;

    if (flow->stray_branch.location.function && flow->stray_target == end->address) {
        flow->ends_astray = !run->leaves_trace;
        return flow->ends_astray ? flow->stray_branch.location : flow->last.location;
    }
    flow->stop = place(builder, end, read_instruction(end, end->address));
    return flow->stop.location;
}

static bool leave_system_headers(struct thread_tail *tail)
{
    struct map done = {0};
    bool fits = location_leave_system_headers(&tail->ending.location, &done) &&
                location_leave_system_headers(&tail->ending.caller, &done);
    vec_for_each (frame, &tail->stack)
        fits = fits && location_leave_system_headers(&frame->location, &done);
    map_deinit(&done);
    return fits;
}

/* Whether the lowest frame, which has these flags, is where the thread began. */
static bool is_first_frame(const struct collected_thread *thread, struct lifetime lifetime,
                           uint32_t flags)
{
    if (flags & FRAME_BACKDATED || thread->stray_return.function)
        return false;
    if (flags & FRAME_COPIED)
        return !thread->has_root;
    return !(flags & FRAME_FOUND) || lifetime.was_created;
}

struct error *thread_tail_fill(const struct collected_thread *thread, struct lifetime lifetime,
                               const struct tail_options *wanted, struct function_table *functions,
                               struct thread_tail *tail)
{
    struct tail_builder builder = {thread, functions, tail, {0}, false};
    tail->thread = thread->thread;
    tail->cpu = vec_last(&thread->history)->cpu;
    tail->last_time = vec_last(&thread->history)->time;
    bool is_marked = thread->end.has_exited || thread->end.signal;
    bool breaks_off = lifetime.last_break && lifetime.last_break >= tail->last_time;
    tail->has_exited = is_marked || (lifetime.has_exited && !breaks_off);
    struct last_flow flow = {.has_exited = tail->has_exited};
    add_stack(&builder, read_last_flow(&builder, &flow), &flow);
    if (wanted->lists_instructions)
        add_instructions(&builder, wanted->length);
    else
        add_calls(&builder, wanted->length);
    vec_deinit(&builder.run);
    if (builder.failed)
        return error_no_memory();

    tail->has_bottom =
        tail->is_wholly_decoded && is_first_frame(thread, lifetime, tail->stack.items[0].flags);
    ending_judge(tail, thread, &flow);
    return leave_system_headers(tail) ? NULL : error_no_memory();
}
