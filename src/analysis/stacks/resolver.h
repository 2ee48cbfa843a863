/*
 * Decides the ops that a scan could not pair, in order of time, and so follows every stack.
 *
 * A stream is one stream. It holds a thread from the moment that the thread's flow appears there
 * until that pauses or another's appears, and so a stack follows its thread from CPU to CPU.
 */
#ifndef PTSCOPE_ANALYSIS_STACKS_RESOLVER_H
#define PTSCOPE_ANALYSIS_STACKS_RESOLVER_H

#include "analysis/stacks/stack.h"
#include "analysis/stacks/stack_op.h"

/* What the recording says of an op, beside what the scan does. */
struct op_context {
    struct traced_thread thread; /* without an index */
    uint32_t execs;              /* that the thread has made */
    uint32_t losses;             /* of trace, that the kernel has reported for the stream */
    uint64_t interval;           /* changes where the stream leaves some time out */
    uint64_t parent;             /* the key of the thread that forked it as a process, or 0 */
    uint64_t last_child;         /* that of the last process that it has forked, or 0 */
    struct call_sites throwers;  /* if op_may_land(): the addresses that throw to where it goes */
};

struct resolver;

MUST_USE struct error *resolver_create(size_t stream_count, struct resolver **resolver);

/* Accepts NULL. */
void resolver_destroy(struct resolver *resolver);

/* Before the first op. Those that are parked come in the order in which they were. */
MUST_USE struct error *resolver_restore(struct resolver *resolver, const struct known_stack *stacks,
                                        size_t count);

/* Whether resolver_decide() needs the op's setting. */
static inline bool op_needs_context(const struct stack_op *op)
{
    return op->kind == OP_START || op->kind == OP_GAP || op->flags & OP_LEAVES_KERNEL;
}

static inline bool op_may_land(const struct stack_op *op)
{
    return op->kind == OP_JUMP && op->flags & OP_INDIRECT;
}

/* Applies an op to the stream's stack. `moment` is where the op lies in the whole stream. */
void resolver_decide(struct resolver *resolver, size_t stream, const struct stack_op *op,
                     const struct op_context *context, struct cost moment, struct stack_log *log);

/* Returns what must be added to the stream's moments, from here on, to get those of its stack. */
struct cost resolver_base(const struct resolver *resolver, size_t stream);

/* Returns the stack that the stream is running, or NULL. */
const struct stack *resolver_stack(const struct resolver *resolver, size_t stream);

/*
 * A shard does not know the stack that a thread is on, so it runs the thread in segments (see
 * journal.h). A segment starts on a stack with a root of its own and one frame of `function`, which
 * stands for the real top. That frame is neither entered nor left.
 */
void resolver_begin_segment(struct resolver *resolver, size_t stream,
                            const struct traced_thread *thread, const struct function *function,
                            struct cost moment, struct stack_log *log);

/* Brings the segment up to `moment` and hides it. It must then be resumed or ended. */
void resolver_suspend_segment(struct resolver *resolver, size_t stream, struct cost moment,
                              struct stack_log *log);

/* If tracing was off since the segment was suspended, that time does not count as busy. */
void resolver_resume_segment(struct resolver *resolver, size_t stream, struct cost moment,
                             bool was_traced, struct stack_log *log);

/* Drops the segment's frames without leaving them. */
void resolver_end_segment(struct resolver *resolver, size_t stream);

/* What a shard has followed by itself. Its frames' moments count from its beginning. */
struct segment {
    struct segment_id id;
    struct cost length;
    struct cost end;                 /* in the whole of its stream */
    const struct live_frame *frames; /* that it leaves open */
    size_t frame_count;
};

/* False if the stream is running nothing that the segment could be on. */
bool resolver_repeat(struct resolver *resolver, size_t stream, const struct segment *segment,
                     struct stack_log *log);

/* The stream has no more ops. */
void resolver_end_stream(struct resolver *resolver, size_t stream, struct stack_log *log);

/* After every stream has ended. Leaves the frames of one stack; false if none was left. */
bool resolver_close_stack(struct resolver *resolver, struct stack_log *log);

/* The records that change what an op means: execs, forks, and reports of lost trace. */

struct indexed_record {
    int32_t owner; /* a tid, or a CPU */
    uint32_t epoch;
    uint64_t other_thread; /* for a fork: the key of the other thread */
};

/* All are sorted. */
struct record_index {
    VEC(struct indexed_record) execs;
    VEC(struct indexed_record) forks;  /* by the parent */
    VEC(struct indexed_record) births; /* the same, by the child */
    VEC(struct indexed_record) losses;
};

MUST_USE struct error *record_index_init(const struct recording *recording,
                                         struct record_index *records);

/* Also after a failure. */
void record_index_deinit(struct record_index *records);

/* How many of the stream's losses fall in the times that the batch selects. */
uint64_t record_index_count_losses(const struct record_index *records,
                                   const struct batch_view *view, const struct stream *stream);

/* The thread's name may lie in `name`. */
struct op_context record_index_context(const struct record_index *records,
                                       const struct batch_view *view, const struct mark *mark,
                                       struct thread_name *name);

/* The same as dso_find_call_sites(), in addresses. */
struct call_sites find_throwers(const struct mark *mark, uint64_t landing_pad);

#endif
