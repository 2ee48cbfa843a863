#include "analysis/stacks/resolver.h"

#include <assert.h>

#include "analysis/stacks/rules.h"

/* What is known of a thread's control flow. A stream holds it while the thread runs there. */
struct thread_flow {
    struct stack_owner owner;
    uint64_t expected; /* The address at which it should appear next, or 0. */
    uint32_t execs;
    bool is_held;
    bool is_lost; /* The trace has had a gap since it was last seen. */

    struct resolver_stream *stream; /* The stream that last held it, and its counts then. */
    uint32_t losses;
    uint64_t interval;
};

struct thread {
    struct traced_thread traced;
    struct thread_flow flow;
    uint64_t last_child; /* The last child it had forked when its tracing last began. */
};

struct resolver_stream {
    struct thread_flow *flow; /* The flow that the stream holds, or NULL. */
    /* A flow that is tied to no thread. It is a shard's segment, or what is left here of a thread
     * that has already appeared on another stream, as happens at the end of a snapshot. */
    struct thread_flow stray;
    struct cost base;
    uint32_t losses;
    uint64_t interval;
};

struct resolver {
    struct stack_set set;
    struct fork_stacks fork_stacks;
    struct map threads;
    struct arena arena;
    struct resolver_stream streams[];
};

struct error *resolver_create(size_t stream_count, struct resolver **resolver)
{
    *resolver = calloc(1, sizeof(**resolver) + stream_count * sizeof(struct resolver_stream));
    if (!*resolver)
        return error_no_memory();
    stack_set_init(&(*resolver)->set);
    return NULL;
}

void resolver_destroy(struct resolver *resolver)
{
    if (!resolver)
        return;
    stack_set_deinit(&resolver->set);
    fork_stacks_deinit(&resolver->fork_stacks);
    map_deinit(&resolver->threads);
    arena_deinit(&resolver->arena);
    free(resolver);
}

static struct thread *find_thread(struct resolver *resolver, const struct op_context *context)
{
    struct thread *thread = traced_thread_enrol(&resolver->threads, &context->thread,
                                                &resolver->arena, sizeof(*thread));
    if (thread)
        thread->flow.owner.thread = &thread->traced;
    resolver->set.log->failed |= !thread;
    return resolver->set.log->failed ? NULL : thread;
}

struct error *resolver_restore(struct resolver *resolver, const struct known_stack *stacks,
                               size_t count)
{
    struct stack_log unused = {0};
    resolver->set.log = &unused;
    for (size_t i = 0; i < count; i++) {
        struct thread *thread =
            find_thread(resolver, &(struct op_context){.thread = stacks[i].thread});
        struct stack *stack =
            thread ? stack_set_restore(&resolver->set, &thread->traced, &stacks[i]) : NULL;
        if (stack && !stacks[i].is_parked)
            thread->flow.owner.stack = stack;
    }
    resolver->set.log = NULL;
    return unused.failed ? error_no_memory() : NULL;
}

static void let_go(struct resolver *resolver, struct resolver_stream *stream)
{
    if (stream->flow)
        stream->flow->is_held = false;
    if (stream->flow == &stream->stray) {
        stack_set_close(&resolver->set, stream->stray.owner.stack);
        stream->stray = (struct thread_flow){0};
    }
    stream->flow = NULL;
}

/* Makes the stream hold the thread's flow. Returns false if memory ran out. */
static bool take_hold(struct resolver *resolver, struct resolver_stream *stream,
                      struct thread *thread, struct cost moment)
{
    assert(!stream->flow);
    struct thread_flow *flow = &thread->flow;
    /* The other stream may be in the middle of calls not yet resolved, so it keeps the stack. */
    if (flow->is_held) {
        flow->stream->stray = *flow;
        flow->stream->flow = &flow->stream->stray;
        *flow = (struct thread_flow){0};
    }
    if (!flow->owner.stack) {
        flow->owner.thread = &thread->traced;
        flow->owner.stack = stack_set_add(&resolver->set, &thread->traced, moment);
    }
    if (!flow->owner.stack)
        return false;
    flow->is_held = true;
    stream->flow = flow;
    return true;
}

static void save_for_child(struct resolver *resolver, const struct thread *parent, uint64_t child)
{
    const struct thread_flow *flow = parent ? &parent->flow : NULL;
    if (flow && flow->owner.stack && !flow->is_held && !flow->is_lost)
        resolver->set.log->failed |=
            !fork_stacks_add(&resolver->fork_stacks, child, flow->owner.stack, flow->expected);
}

/* Saves a parent's stack for its child. After a fork either of them may be traced first. */
static void note_forks(struct resolver *resolver, struct thread *thread,
                       const struct op_context *context)
{
    if (thread->last_child != context->last_child &&
        !map_get(&resolver->threads, context->last_child))
        save_for_child(resolver, thread, context->last_child);
    thread->last_child = context->last_child;
    if (context->parent && !thread->flow.owner.stack)
        save_for_child(resolver, map_get(&resolver->threads, context->parent), thread->traced.key);
}

/* Finds the frame in which a thread goes on at a moment, after a pause or after missing trace. */
static void place_thread(struct resolver *resolver, struct resolver_stream *stream,
                         const struct stack_op *op, const struct op_context *context,
                         struct cost moment)
{
    struct stack_set *set = &resolver->set;
    struct thread_flow *flow = stream->flow;
    struct stack *stack = flow->owner.stack;
    bool is_restored = !flow->stream && stack->frames.count;
    bool is_stale = !is_restored && (!flow->stream || flow->stream->interval != flow->interval);
    /* The time that was left out between two intervals is charged to no frame. */
    if (is_stale)
        stack_set_restart(set, stack, false);
    stack->is_waiting = false;
    flow->expected = rules_give_up_jump(set, &flow->owner, op, flow->expected);
    stack_catch_up(stack, (size_t)(stream - resolver->streams), moment);

    bool is_expected = op->address == flow->expected;
    if (is_restored || fork_stacks_claim(&resolver->fork_stacks, set, &flow->owner, op->address)) {
        rules_take_up(set, &flow->owner, op);
        flow->execs = context->execs;
    } else if (is_stale ||
               (flow->execs != context->execs && !is_expected && !(op->flags & OP_TO_KERNEL))) {
        rules_start_afresh(set, &flow->owner, op);
        flow->execs = context->execs;
    } else if (flow->is_lost || flow->stream->losses != flow->losses ||
               !(op->flags & OP_BEGINS_TRACE || is_expected)) {
        rules_rejoin(set, &flow->owner, op);
    } else {
        rules_resume(set, &flow->owner, op, flow->expected);
    }
    flow->is_lost = false;
    flow->stream = stream;
    flow->losses = stream->losses;
    flow->interval = stream->interval;
}

static void arrive(struct resolver *resolver, struct resolver_stream *stream,
                   const struct stack_op *op, const struct op_context *context, struct cost moment)
{
    bool is_new_interval = stream->interval != context->interval;
    stream->interval = context->interval;
    if (op->flags & OP_BEGINS_TRACE || !stream->flow)
        stream->losses = context->losses;

    struct thread *thread = op->function ? find_thread(resolver, context) : NULL;
    const struct thread_flow *held = stream->flow;
    if (held && thread && held->owner.thread == &thread->traced && held->expected == op->address &&
        !is_new_interval && !(op->flags & OP_BEGINS_TRACE)) {
        held->owner.stack->now = cost_plus(moment, stream->base);
        /* The code at that address may have been mapped since the last batch. */
        rules_resume(&resolver->set, &stream->flow->owner, op, op->address);
        return;
    }

    let_go(resolver, stream);
    if (thread && op->flags & OP_BEGINS_TRACE)
        note_forks(resolver, thread, context);
    if (thread && take_hold(resolver, stream, thread, moment))
        place_thread(resolver, stream, op, context, moment);
}

static void note_gap(struct resolver *resolver, struct resolver_stream *stream,
                     const struct op_context *context)
{
    struct thread *thread = map_get(&resolver->threads, context->thread.key);
    struct thread_flow *flow = stream->flow;
    if (!flow && thread && !thread->flow.is_held)
        flow = &thread->flow;
    if (flow && flow->owner.stack) {
        flow->is_lost = true;
        stack_mark_gap(flow->owner.stack);
    }
    let_go(resolver, stream);
}

static void follow(struct resolver *resolver, struct resolver_stream *stream,
                   const struct stack_op *op, const struct op_context *context)
{
    struct stack_set *set = &resolver->set;
    struct thread_flow *flow = stream->flow;
    stack_log_show(set->log, flow->owner.stack);
    if (op->kind == OP_END) {
        flow->expected = op->address;
    } else if (op->kind == OP_PAUSE) {
        flow->expected = rules_pause(set, &flow->owner, op);
        let_go(resolver, stream);
    } else if (op->flags & OP_LEAVES_KERNEL && flow->execs != context->execs &&
               !rules_expect(flow->owner.stack, op)) {
        rules_start_afresh(set, &flow->owner, op);
        flow->execs = context->execs;
    } else if (!rules_catch(set, &flow->owner, op, context->throwers)) {
        rules_follow(set, &flow->owner, op);
    }
}

/* Shows the stream's stack if `is_running`, and ties that stack's moments to the stream's. */
static void rebase(struct resolver_stream *stream, struct cost moment, bool is_running,
                   struct stack_log *log)
{
    struct stack *stack = stream->flow ? stream->flow->owner.stack : NULL;
    stack_log_show(log, is_running ? stack : NULL);
    if (stack)
        stream->base = cost_minus(stack->now, moment);
}

void resolver_decide(struct resolver *resolver, size_t stream_index, const struct stack_op *op,
                     const struct op_context *context, struct cost moment, struct stack_log *log)
{
    struct resolver_stream *stream = &resolver->streams[stream_index];
    resolver->set.log = log;
    if (op->kind == OP_START) {
        arrive(resolver, stream, op, context, moment);
    } else if (op->kind == OP_GAP) {
        note_gap(resolver, stream, context);
    } else if (stream->flow && stack_top(stream->flow->owner.stack)) {
        stream->flow->owner.stack->now = cost_plus(moment, stream->base);
        follow(resolver, stream, op, context);
    }
    rebase(stream, moment, op->kind != OP_END, log);
}

struct cost resolver_base(const struct resolver *resolver, size_t stream)
{
    return resolver->streams[stream].base;
}

const struct stack *resolver_stack(const struct resolver *resolver, size_t stream)
{
    const struct thread_flow *flow = resolver->streams[stream].flow;
    return flow ? flow->owner.stack : NULL;
}

bool resolver_keeps_time(const struct resolver *resolver, size_t stream)
{
    const struct stack *stack = resolver_stack(resolver, stream);
    const struct cost *base = &resolver->streams[stream].base;
    return !stack || (stack->stream == stream && !cost_clock(*base) && !base->stamped &&
                      stack->pause_base == base->paused);
}

void resolver_begin_segment(struct resolver *resolver, size_t stream_index,
                            const struct traced_thread *thread, const struct function *function,
                            struct cost moment, struct stack_log *log)
{
    struct resolver_stream *stream = &resolver->streams[stream_index];
    struct stack_owner *owner = &stream->stray.owner;
    assert(!stream->flow);
    resolver->set.log = log;
    if (!owner->stack)
        owner->stack = stack_set_add(&resolver->set, thread, moment);
    struct stack *stack = owner->stack;
    struct live_frame stand_in = {
        .frame = {.function = function, .begin = moment, .flags = FRAME_FOUND}};
    if (!stack || !vec_push(&stack->frames, stand_in)) {
        log->failed = true;
        return;
    }
    stack->thread = owner->thread = thread;
    stack->root = stack->serial = ++resolver->set.last_root;
    stack->showings = 0;
    stack->start = stack->now = stack->hidden_at = moment;
    stack->stream = stream_index;
    stack->pause_base = 0;
    stream->flow = &stream->stray;
    rebase(stream, moment, true, log);
}

void resolver_suspend_segment(struct resolver *resolver, size_t stream_index, struct cost moment,
                              struct stack_log *log)
{
    struct resolver_stream *stream = &resolver->streams[stream_index];
    assert(stream->flow == &stream->stray);
    stream->stray.owner.stack->now = cost_plus(moment, stream->base);
    stack_log_show(log, stream->stray.owner.stack);
    stack_log_show(log, NULL);
}

void resolver_resume_segment(struct resolver *resolver, size_t stream_index, struct cost moment,
                             bool was_traced, struct stack_log *log)
{
    struct resolver_stream *stream = &resolver->streams[stream_index];
    struct stack *stack = stream->stray.owner.stack;
    assert(stream->flow == &stream->stray);
    if (was_traced)
        stack->now = cost_plus(moment, stream->base);
    stack_catch_up(stack, stream_index, moment);
    rebase(stream, moment, true, log);
}

void resolver_end_segment(struct resolver *resolver, size_t stream_index)
{
    struct resolver_stream *stream = &resolver->streams[stream_index];
    assert(stream->flow == &stream->stray);
    stream->stray.owner.stack->frames.count = 0;
    stream->flow = NULL;
}

bool resolver_repeat(struct resolver *resolver, size_t stream_index, const struct segment *segment,
                     struct stack_log *log)
{
    struct resolver_stream *stream = &resolver->streams[stream_index];
    struct stack *stack = stream->flow ? stream->flow->owner.stack : NULL;
    if (!stack || !stack_top(stack))
        return false;
    resolver->set.log = log;
    log->segment = segment->id;
    stack_report(log, stack, CALL_SEGMENT);

    struct cost start = stack->now;
    log->repeats = true;
    for (size_t i = 0; i < segment->frame_count; i++) {
        struct live_frame live = segment->frames[i];
        stack->now = cost_plus(start, live.frame.begin);
        live.frame.lineage.watch += live.frame.lineage.watch ? start.instructions : 0;
        stack_push(log, stack, live.frame, live.exit);
    }
    stack->now = cost_plus(start, segment->length);
    stack_log_show(log, NULL);
    log->repeats = false;
    stream->base = cost_minus(stack->now, segment->end);
    return true;
}

void resolver_end_stream(struct resolver *resolver, size_t stream, struct stack_log *log)
{
    resolver->set.log = log;
    let_go(resolver, &resolver->streams[stream]);
}

bool resolver_close_stack(struct resolver *resolver, struct stack_log *log)
{
    struct stack_set *set = &resolver->set;
    set->log = log;
    while (parking_take_oldest(&set->parking))
        continue;
    if (TAILQ_EMPTY(&set->stacks))
        return false;
    stack_set_close(set, TAILQ_FIRST(&set->stacks));
    return true;
}
