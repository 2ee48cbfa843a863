/*
 * The resolver follows every call stack. It takes the ops that a scan could not pair, from all
 * streams in order of time, applies the rules to them, and writes what happens to a log.
 *
 * A stream holds a thread from the moment that the thread's flow appears there until it pauses or
 * another thread appears. The stack belongs to the thread, and so follows it from CPU to CPU.
 */
#ifndef PTSCOPE_ANALYSIS_STACKS_RESOLVER_H
#define PTSCOPE_ANALYSIS_STACKS_RESOLVER_H

#include "analysis/stacks/stack.h"
#include "analysis/stacks/stack_op.h"

/* What the recording's sideband says about an op, which the scan cannot know. */
struct op_context {
    struct traced_thread thread; /* Its `index` is not set. */
    uint32_t execs;              /* How many execs the thread has made. */
    uint32_t losses;             /* How many losses the kernel has reported for the stream. */
    uint64_t interval;           /* Changes wherever the stream leaves some time out. */
    uint64_t parent;             /* The key of the thread that forked this process, or 0. */
    uint64_t last_child;         /* The key of the last process that it has forked, or 0. */
    struct call_sites throwers;  /* If op_may_land(), the calls that throw to its target. */
};

struct resolver;

MUST_USE struct error *resolver_create(size_t stream_count, struct resolver **resolver);

void resolver_destroy(struct resolver *resolver);

/* Starts from stacks that an earlier pass saw. Parked ones come in the order of their parking. */
MUST_USE struct error *resolver_restore(struct resolver *resolver, const struct known_stack *stacks,
                                        size_t count);

/* Whether resolver_decide() needs the op's context to be filled in. */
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

/*
 * Whether a pause would move the clock of the stream's stack just as far as the stream's. That is
 * not so for a stack that comes from another stream, whose clock was further on.
 */
bool resolver_keeps_time(const struct resolver *resolver, size_t stream);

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

/* A run of ops that a shard resolved by itself. Its frames' moments count from its beginning. */
struct segment {
    struct segment_id id;
    struct cost length;
    struct cost end;                 /* A moment of the whole stream. */
    const struct live_frame *frames; /* The frames that it leaves open. */
    size_t frame_count;
};

/* Replays a segment on the stream's stack. Returns false if the stream is not running any. */
bool resolver_repeat(struct resolver *resolver, size_t stream, const struct segment *segment,
                     struct stack_log *log);

/* Tells the resolver that the stream has no more ops. */
void resolver_end_stream(struct resolver *resolver, size_t stream, struct stack_log *log);

/* Once every stream has ended, leaves the frames of one stack. Returns false if none remains. */
bool resolver_close_stack(struct resolver *resolver, struct stack_log *log);

/* A record index finds the records that change what an op means: execs, forks and lost trace. */

struct indexed_record {
    int32_t owner; /* A thread's id or a CPU's number. */
    uint32_t epoch;
    uint64_t other_thread; /* For a fork, the key of the other thread. */
};

/* Each list is sorted by owner, and then by epoch. */
struct record_index {
    VEC(struct indexed_record) execs;
    VEC(struct indexed_record) forks;  /* Owned by the parent. */
    VEC(struct indexed_record) births; /* The same forks, owned by the child. */
    VEC(struct indexed_record) losses;
};

MUST_USE struct error *record_index_init(const struct recording *recording,
                                         struct record_index *records);

void record_index_deinit(struct record_index *records);

/* Whether a thread that has a stream of its own ever forks a process, or loses trace. */
bool record_index_has_forks_or_losses(const struct record_index *records, int32_t tid);

/* Returns how many of the stream's losses fall in the times that the view selects. */
uint64_t record_index_count_losses(const struct record_index *records,
                                   const struct batch_view *view, const struct stream *stream);

/* Returns the context of an op at the mark. `name` is storage for the thread's name. */
struct op_context record_index_context(const struct record_index *records,
                                       const struct batch_view *view, const struct mark *mark,
                                       struct thread_name *name);

/* Returns the range of addresses whose calls throw to a landing pad, or all zeros. */
struct call_sites find_throwers(const struct mark *mark, uint64_t landing_pad);

#endif
