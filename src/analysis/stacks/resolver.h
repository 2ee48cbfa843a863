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

/*
 * `moment` is where the op lies in the whole of its stream. Returns what must be added to such
 * moments, from here on, for those of the stream's stack.
 */
struct cost resolver_decide(struct resolver *resolver, size_t stream, const struct stack_op *op,
                            const struct op_context *context, struct cost moment,
                            struct stack_log *log);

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

/* Of the stack that the stream is running. */
size_t resolver_depth(const struct resolver *resolver, size_t stream);

/* The stream has no more ops. */
void resolver_end_stream(struct resolver *resolver, size_t stream, struct stack_log *log);

/* After every stream has ended. Leaves the frames of one stack; false if none was left. */
bool resolver_close_stack(struct resolver *resolver, struct stack_log *log);

#endif
