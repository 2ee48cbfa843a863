#include "analysis/stacks/journal.h"

#include <assert.h>

#include "analysis/stacks/rules.h"

struct known_thread {
    struct traced_thread traced;
    struct journal_stream *stream; /* The stream on which the thread last appeared. */
    uint64_t last_child;
};

struct journal_stream {
    const struct traced_thread *thread;
    struct cost end; /* The stream's moment at which its segment was suspended. */
    struct cost length;
    uint64_t interval;
    uint32_t losses;
    bool knows_losses;
    bool is_waiting; /* The segment is suspended, in case the flow goes on from `last`. */
    struct stack_op last;
};

struct journal {
    struct text *out;
    struct resolver *resolver;
    struct map threads;
    struct arena arena;
    size_t stream_count;
    struct journal_stream streams[];
};

struct error *journal_create(struct resolver *resolver, size_t stream_count, struct text *out,
                             struct journal **journal)
{
    *journal = calloc(1, sizeof(**journal) + stream_count * sizeof(struct journal_stream));
    TRY_ALLOC(*journal);
    (*journal)->out = out;
    (*journal)->stream_count = stream_count;
    (*journal)->resolver = resolver;
    wire_put(out, stream_count);
    return NULL;
}

void journal_destroy(struct journal *journal)
{
    if (!journal)
        return;
    map_deinit(&journal->threads);
    arena_deinit(&journal->arena);
    free(journal);
}

static size_t index_of(const struct journal *journal, const struct journal_stream *stream)
{
    return (size_t)(stream - journal->streams);
}

/* Returns the stack of the segment that the stream is in, or NULL between segments. */
static const struct stack *segment_of(const struct journal *journal,
                                      const struct journal_stream *stream)
{
    return resolver_stack(journal->resolver, index_of(journal, stream));
}

static void begin_entry(const struct journal *journal, enum journal_entry entry,
                        const struct journal_stream *stream)
{
    wire_put(journal->out, entry);
    wire_put(journal->out, index_of(journal, stream));
}

static void put_moment(struct text *out, struct cost moment)
{
    wire_put(out, moment.instructions);
    wire_put(out, moment.millicycles);
    wire_put(out, moment.time);
    wire_put(out, moment.time - moment.busy);
    wire_put(out, moment.paused);
    wire_put(out, cost_clock(moment) - moment.stamped);
}

static void write_op(const struct journal *journal, const struct journal_stream *stream,
                     const struct stack_op *op, const struct op_context *context,
                     struct cost moment)
{
    struct text *out = journal->out;
    begin_entry(journal, JOURNAL_OP, stream);
    wire_put(out, op->kind);
    wire_put(out, op->flags);
    wire_put_function(out, op->function);
    wire_put(out, op->address);
    wire_put(out, op->stub_instructions);
    wire_put_function(out, op->call_scope);
    put_moment(out, moment);
    if (context && op_needs_context(op)) {
        wire_put_thread(out, &context->thread);
        wire_put(out, context->execs);
        wire_put(out, context->losses);
        wire_put(out, context->interval);
        wire_put(out, context->parent);
        wire_put(out, context->last_child);
    }
    if (context && op_may_land(op)) {
        wire_put(out, context->throwers.start);
        wire_put(out, context->throwers.end);
    }
}

static void write_frame(struct text *out, const struct live_frame *live, struct cost start)
{
    const struct frame *frame = &live->frame;
    wire_put_function(out, frame->function);
    wire_put(out, frame->return_address);
    wire_put(out, frame->flags);
    wire_put(out, (live->exit.in_kernel ? JOURNAL_IN_KERNEL : 0U) |
                      (live->exit.resumes ? JOURNAL_RESUMES : 0U));
    wire_put_cost(out, cost_minus(frame->begin, start));
    wire_put(out, frame->lineage.watch ? frame->lineage.watch - start.instructions : 0);
    wire_put_function(out, frame->lineage.first);
    wire_put_function(out, frame->call_scope);
}

/* Writes the stream's segment, if any, and the op that it waited on. Its stack must be hidden. */
static void end_segment(const struct journal *journal, struct journal_stream *stream)
{
    struct text *out = journal->out;
    const struct stack *stack = segment_of(journal, stream);
    if (!stack)
        return;
    struct cost length = cost_minus(stack->now, stack->start);
    if (length.instructions || cost_clock(length) || length.stamped || stack->frames.count > 1) {
        begin_entry(journal, JOURNAL_SEGMENT, stream);
        wire_put(out, stack->root);
        wire_put_cost(out, length);
        put_moment(out, stream->end);
        wire_put(out, stack->frames.count - 1);
        for (size_t i = 1; i < stack->frames.count; i++)
            write_frame(out, &stack->frames.items[i], stack->start);
    }
    resolver_end_segment(journal->resolver, index_of(journal, stream));

    if (stream->is_waiting)
        write_op(journal, stream, &stream->last, NULL, stream->end);
    stream->is_waiting = false;
}

/* Whether the op would do the same whatever unknown frames lie below the segment's own. */
static bool is_local(const struct stack *stack, const struct stack_op *op)
{
    const struct live_frame *top = stack_top(stack);
    bool is_own = stack->frames.count > 1;
    /* These leave a note on a frame, which a segment does not carry. */
    if (op->function &&
        (op->function->role == ROLE_SETS_JUMP || op->function->role == ROLE_ENTERS_INTERPRETER))
        return false;
    switch (op->kind) {
    case OP_CALL:
    case OP_INTERRUPT:
        return top->frame.function->role != ROLE_YIELDS && stack->frames.count < MAX_STACK_DEPTH;
    case OP_TAIL_CALL:
        return is_own;
    case OP_JUMP:
        return is_own && !(op->flags & OP_INDIRECT);
    case OP_RETURN:
        return is_own && rules_expect(stack, op) && top[-1].frame.function == op->function &&
               top->frame.function->role != ROLE_SWITCHES;
    default:
        return false;
    }
}

/* Takes an op that comes while the stream is in a segment. */
static void follow(struct journal *journal, struct journal_stream *stream,
                   const struct stack_op *op, const struct op_context *context, struct cost moment,
                   struct stack_log *log)
{
    size_t index = index_of(journal, stream);
    const struct stack *stack = segment_of(journal, stream);
    assert(!stream->is_waiting);
    if (is_local(stack, op)) {
        resolver_decide(journal->resolver, index, op, context, moment, log);
        return;
    }

    /* Only the merge can tell which function pays for the instructions of a stub. */
    stream->end = cost_minus(moment, (struct cost){.instructions = op->stub_instructions});
    resolver_suspend_segment(journal->resolver, index, stream->end, log);
    if (op->kind == OP_END || (op->kind == OP_PAUSE && !(op->flags & OP_BY_RETURN))) {
        stream->is_waiting = true;
        stream->last = *op;
        return;
    }
    const struct function *function = op->function ?: stack_top(stack)->frame.function;
    end_segment(journal, stream);
    write_op(journal, stream, op, context, moment);
    if (op->kind != OP_PAUSE)
        resolver_begin_segment(journal->resolver, index, stream->thread, function, moment, log);
}

/* Ends a segment in which another stream last saw the thread, to keep the journal in order. */
static void catch_up(const struct journal *journal, const struct journal_stream *stream,
                     const struct known_thread *thread)
{
    if (thread && thread->stream && thread->stream != stream && thread->stream->is_waiting)
        end_segment(journal, thread->stream);
}

static struct known_thread *meet_thread(struct journal *journal, struct journal_stream *stream,
                                        const struct op_context *context)
{
    struct known_thread *thread =
        traced_thread_enrol(&journal->threads, &context->thread, &journal->arena, sizeof(*thread));
    if (!thread)
        return NULL;
    /* A child begins on the stack that its parent has paused on. */
    catch_up(journal, stream,
             thread->stream || !context->parent ? thread
                                                : map_get(&journal->threads, context->parent));
    return thread;
}

static bool goes_on(const struct journal *journal, const struct journal_stream *stream,
                    const struct known_thread *thread, const struct stack_op *op,
                    const struct op_context *context)
{
    if (!stream->is_waiting || !op->function || stream->thread != &thread->traced || !op->address ||
        op->address != stream->last.address || context->interval != stream->interval)
        return false;
    if (stack_top(segment_of(journal, stream))->frame.function != op->function)
        return false;
    if (!(op->flags & OP_BEGINS_TRACE))
        return stream->last.kind == OP_END;
    return stream->last.kind == OP_PAUSE && stream->knows_losses &&
           context->losses == stream->losses && context->last_child == thread->last_child;
}

/* Takes an OP_START or an OP_GAP. */
static void appear(struct journal *journal, struct journal_stream *stream,
                   const struct stack_op *op, const struct op_context *context, struct cost moment,
                   struct stack_log *log)
{
    size_t index = index_of(journal, stream);
    struct known_thread *thread = meet_thread(journal, stream, context);
    if (!thread) {
        log->failed = true;
        return;
    }
    if (op->kind == OP_START)
        thread->stream = stream;
    if (goes_on(journal, stream, thread, op, context)) {
        resolver_resume_segment(journal->resolver, index, moment, stream->last.kind == OP_END, log);
        stream->is_waiting = false;
        return;
    }

    end_segment(journal, stream);
    write_op(journal, stream, op, context, moment);
    if (op->kind == OP_GAP)
        return;
    stream->interval = context->interval;
    if (op->flags & OP_BEGINS_TRACE) {
        stream->losses = context->losses;
        stream->knows_losses = true;
        thread->last_child = context->last_child;
    }
    stream->thread = &thread->traced;
    if (op->function)
        resolver_begin_segment(journal->resolver, index, stream->thread, op->function, moment, log);
}

void journal_decide(struct journal *journal, size_t stream_index, const struct stack_op *op,
                    const struct op_context *context, struct cost moment, struct stack_log *log)
{
    struct journal_stream *stream = &journal->streams[stream_index];
    if (op->kind == OP_START || op->kind == OP_GAP)
        appear(journal, stream, op, context, moment, log);
    else if (segment_of(journal, stream))
        follow(journal, stream, op, context, moment, log);
}

void journal_end_stream(struct journal *journal, size_t stream_index, struct cost length,
                        bool ends_stream)
{
    struct journal_stream *stream = &journal->streams[stream_index];
    end_segment(journal, stream);
    stream->length = length;
    if (ends_stream)
        begin_entry(journal, JOURNAL_STREAM_END, stream);
}

void journal_finish(struct journal *journal)
{
    wire_put(journal->out, JOURNAL_END);
    for (size_t i = 0; i < journal->stream_count; i++) {
        struct cost length = journal->streams[i].length;
        wire_put(journal->out, length.instructions);
        wire_put(journal->out, length.millicycles);
        wire_put(journal->out, length.time - length.busy);
        wire_put(journal->out, length.paused);
    }
}
