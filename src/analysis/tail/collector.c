#include "analysis/tail/collector.h"

#include "perfdata/software.h"

enum {
    MOST_BINDING_CALLS = 500 /* The loader makes at most so many to bind one function. */
};

void tail_collector_deinit(struct tail_collector *collector)
{
    vec_for_each (thread, &collector->threads) {
        vec_deinit(&(*thread)->history);
        vec_deinit(&(*thread)->calls);
        vec_deinit(&(*thread)->stack);
    }
    vec_deinit(&collector->threads);
    map_deinit(&collector->by_key);
    map_deinit(&collector->by_index);
    arena_deinit(&collector->arena);
}

struct collected_thread *tail_collector_thread(struct tail_collector *collector,
                                               const struct batch_view *view,
                                               const struct mark *mark)
{
    uint64_t key = tail_key(view->stream, mark->context->thread.tid);
    struct collected_thread *thread = map_get(&collector->by_key, key);
    if (thread)
        return thread;
    thread = map_get_or_add(&collector->by_key, key, &collector->arena, sizeof(*thread));
    if (!thread || !vec_push(&collector->threads, thread))
        return NULL;
    const struct thread_budget *thread_budget = excerpt_find(collector->excerpt, key);
    thread->key = key;
    thread->since = thread_budget ? thread_budget->since : 0;
    return thread;
}

/* Returns the index of a frame in the kept stack, or SIZE_MAX. */
static size_t find_kept(const struct collected_thread *thread, uint32_t stack_id,
                        const struct frame *frame)
{
    if (stack_id != thread->stack_id || !thread->stack.count)
        return SIZE_MAX;
    size_t index = (size_t)((int64_t)frame->level - thread->stack.items[0].frame.level);
    if (index >= thread->stack.count)
        return SIZE_MAX;
    const struct frame *kept = &thread->stack.items[index].frame;
    bool is_same = kept->function == frame->function &&
                   kept->begin.instructions == frame->begin.instructions &&
                   kept->return_address == frame->return_address;
    return is_same ? index : SIZE_MAX;
}

/* Keeps the stack, copying only the frames that have changed. Returns false if memory ran out. */
static bool keep_stack(struct collected_thread *thread, const struct call_event *event,
                       const struct frame *top)
{
    size_t added = 0;
    size_t shared = 0;
    for (const struct frame *frame = top; frame && !shared; frame = frame->caller) {
        shared = find_kept(thread, event->stack, frame) + 1;
        added += !shared;
    }
    thread->stack.count = shared;
    thread->stack_id = event->stack;
    thread->has_root = event->root;
    if (!vec_reserve(&thread->stack, added))
        return false;
    thread->stack.count += added;
    for (size_t i = thread->stack.count; top && i > shared; top = top->caller) {
        struct collected_frame *kept = &thread->stack.items[--i];
        *kept = (struct collected_frame){*top, mark_space(event->mark, top->return_address)};
        kept->frame.caller = NULL;
    }
    return true;
}

static bool keep_call(const struct tail_collector *collector, struct collected_thread *thread,
                      struct collected_call call)
{
    size_t needed = collector->call_limit + MOST_BINDING_CALLS;
    struct collected_call *calls = thread->calls.items;
    if (thread->calls.count == 2 * needed) {
        memcpy(calls, calls + needed, needed * sizeof(*calls));
        thread->calls.count = needed;
    }
    return vec_push(&thread->calls, call);
}

/* Shows lazy binding as the call that the program made, without the loader's search. */
static bool fold_binding(struct collected_thread *thread, const struct frame *bound)
{
    if (!thread->replaced || !bound->return_address ||
        !function_binds(thread->replaced, bound->function))
        return false;
    for (size_t back = 1; back <= MIN(thread->calls.count, (size_t)MOST_BINDING_CALLS); back++) {
        struct tail_call *call = &thread->calls.items[thread->calls.count - back].call;
        if (call->callee == thread->replaced && call->level == bound->level) {
            call->callee = bound->function;
            thread->calls.count -= back - 1;
            return true;
        }
        if (!call->callee || call->level <= bound->level)
            break;
    }
    return false;
}

static void note_handler(struct collected_thread *thread, const struct frame *frame)
{
    if (thread->awaits_handler || frame->level <= thread->fault_level) {
        thread->has_caught_fault = thread->awaits_handler;
        thread->fault_level = frame->level;
    }
    thread->awaits_handler = false;
}

static bool take_entry(const struct tail_collector *collector, struct collected_thread *thread,
                       const struct call_event *event)
{
    const struct frame *frame = event->frame;
    if (frame->flags & FRAME_INTERRUPTS && !thread->replaced)
        note_handler(thread, frame);
    if (fold_binding(thread, frame))
        return true;
    struct location site = {frame->caller ? frame->caller->function : NULL,
                            .address = frame->return_address};
    if (frame->flags & FRAME_TAIL_CALLED)
        site = (struct location){.function = thread->replaced};
    struct tail_call call = {mark_time(event->view, event->mark), frame->function, site,
                             frame->level, frame->flags};
    return keep_call(collector, thread,
                     (struct collected_call){call, mark_space(event->mark, site.address)});
}

static bool take_step(const struct tail_collector *collector, struct collected_thread *thread,
                      const struct call_event *event)
{
    const struct step *step = event->mark->step;
    thread->awaits_handler |= collector->reads_marks && step->kinds & STEP_MAINTENANCE &&
                              software_mark_type(step->maintenance) == SOFTWARE_MARK_CAUGHT_FAULT;
    if (step->kinds & STEP_ERROR) {
        bool follows_gap = thread->calls.count && !vec_last(&thread->calls)->call.callee;
        struct collected_call gap = {.call.time = mark_time(event->view, event->mark)};
        return follows_gap || keep_call(collector, thread, gap);
    }
    /* A fault at a function's first instruction is in a frame that has run nothing. */
    bool shows_stack = event->frame && step_is_stop(step) &&
                       !address_has_no_code(mark_space(event->mark, step->from), step->from);
    return !shows_stack || keep_stack(thread, event, event->frame);
}

/* Finds the return, if any, by which a frame's function has just gone to the wrong place. */
static struct location find_stray_return(const struct tail_collector *collector,
                                         const struct call_event *event)
{
    const struct batch_view *view = event->view;
    const struct frame *frame = event->frame;
    if (!frame || frame->function->role != ROLE_PLAIN)
        return (struct location){0};
    struct flow_cursor flow = flow_of_span(view->setup->blocks, view->batch, event->mark);
    for (struct flow_run run; flow_next(&flow, &run);) {
        const struct space *space = mark_space(event->mark, run.ip);
        if (run.taken && run.block->kind == INSN_RETURN && run.next != frame->return_address &&
            function_table_find_in(collector->functions, space, run.ip) == frame->function)
            return location_at(collector->functions, space, run.end - run.block->last_size, 0);
    }
    return (struct location){0};
}

static bool take_event(const struct tail_collector *collector, struct collected_thread *thread,
                       const struct call_event *event)
{
    const struct frame *frame = event->frame;
    if (event->spent.instructions &&
        !keep_stack(thread, event, event->kind == CALL_ENTER ? frame->caller : frame))
        return false;

    bool fits = true;
    switch (event->kind) {
    case CALL_ENTER:
        fits = frame->flags & FRAME_FOUND || take_entry(collector, thread, event);
        thread->replaced = NULL;
        break;
    case CALL_LEAVE:
        thread->replaced = frame->flags & FRAME_REPLACED ? frame->function : NULL;
        break;
    case CALL_PARK:
        thread->stray_return = find_stray_return(collector, event);
        if (thread->stray_return.function)
            thread->stray_owner = find_frame_owner(thread, frame, frame->function);
        break;
    case CALL_UNPARK:
        if (frame)
            thread->stray_return = (struct location){0};
        break;
    default:
        fits = event->kind != CALL_STEP || take_step(collector, thread, event);
    }
    return fits;
}

/* Copies a thread, since the pass's own do not outlive it. Returns false if memory ran out. */
static bool meet(struct tail_collector *collector, struct collected_thread *thread,
                 const struct traced_thread *traced)
{
    if (thread->thread.name && thread->thread.index == traced->index)
        return true;
    thread->thread = *traced;
    thread->thread.name = arena_strndup(&collector->arena, traced->name, SIZE_MAX);
    return thread->thread.name && map_put(&collector->by_index, traced->index, thread);
}

struct error *collect_event(void *context, unsigned worker, const struct call_event *event)
{
    (void)worker;
    struct tail_collector *collector = context;
    struct collected_thread *thread =
        event->thread ? map_get(&collector->by_index, event->thread->index) : NULL;
    if (!thread && event->mark) {
        thread = tail_collector_thread(collector, event->view, event->mark);
        if (!thread || (event->thread && !meet(collector, thread, event->thread)))
            return error_no_memory();
    }
    if (!thread)
        return NULL;

    /* Only when a frame is left is it known whether it has lived through a gap. */
    size_t index =
        event->kind == CALL_LEAVE ? find_kept(thread, event->stack, event->frame) : SIZE_MAX;
    if (index != SIZE_MAX)
        thread->stack.items[index].frame.flags |= event->frame->flags & FRAME_SPANS_GAP;
    if (!event->mark || (thread->since && mark_time(event->view, event->mark) < thread->since))
        return NULL;
    return take_event(collector, thread, event) ? NULL : error_no_memory();
}
