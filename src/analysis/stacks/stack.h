/*
 * The resolver's call stacks, and the log in which it writes what happens to them.
 *
 * A log belongs to one batch. Its entries point only to copies, so a worker can read it
 * while the resolver goes on changing the stacks. At most one stack is shown in a log at a time,
 * and every entry is about the stack that is shown.
 */
#ifndef PTSCOPE_ANALYSIS_STACKS_STACK_H
#define PTSCOPE_ANALYSIS_STACKS_STACK_H

#include <sys/queue.h>

#include "analysis/core/calls.h"

/* A transfer that went into a stub, and has not come out. */
struct held_transfer {
    bool is_held;
    bool is_call;
    uint64_t return_address;
    uint64_t stub_instructions;
    const struct function *call_scope;
};

/* The flags that say how a frame will end; a tail call passes them on. */
struct frame_exit {
    bool in_kernel : 1;
    bool resumes : 1;       /* It returns to the instruction that it interrupted. */
    bool is_trampoline : 1; /* A handler has returned to it, and sigreturn is due. */
    bool is_rebuilt : 1;    /* V8 has made it out of the frame below, and no call has. */
    /* It returns to a frame of V8's interpreter, whose address was pushed by no call. */
    bool enters_interpreter : 1;
};

struct live_frame {
    struct frame frame; /* Its `caller` is not set. */
    struct frame_exit exit;
    uint64_t landing; /* Where its last setjmp returned to. */
    struct held_transfer held;
    bool has_jumped_out; /* It has jumped to code that a filter leaves out. */
    /* A full stack drops frames above this one. These are how many, and where the lowest
     * returns. */
    uint64_t lost_frames;
    uint64_t lost_return;
    const struct frame *copy;
    uint64_t copy_log; /* The serial of the log that holds the copy. */
};

struct stack {
    TAILQ_ENTRY(stack) link;
    VEC(struct live_frame) frames;
    const struct traced_thread *thread; /* The last thread that ran on it. */
    struct stack_stay stay;             /* Change it with stack_change_stay(). */
    const struct stack_stay *stay_copy;
    uint64_t stay_log; /* The serial of the log that holds that copy. */
    uint32_t serial;
    uint32_t showings;
    uint32_t root;
    int32_t bottom_level;
    struct cost start; /* These three are moments. */
    struct cost now;
    struct cost hidden_at;
    bool is_waiting;     /* Tracing has ended on it, and should begin again where it did. */
    size_t stream;       /* The stream on which it last ran. */
    uint64_t pause_base; /* Added to the `paused` of that stream's moments, this gives its own. */
};

static inline void stack_change_stay(struct stack *stack, struct stack_stay stay)
{
    stack->stay = stay;
    stack->stay_log = 0;
}

/* Lets time pass, outside traced code, until a moment of a stream that is to run the stack. */
void stack_catch_up(struct stack *stack, size_t stream, struct cost moment);

/* Returns as much of the moment of the stack's stream as stack_catch_up() needs. */
struct cost stack_stream_moment(const struct stack *stack);

/* A call event, less what delivery can work out. A rebase is no event, but sets the base. */
struct stack_log_entry {
    uint32_t op;
    uint8_t kind; /* An enum call_event_kind. */
    bool is_rebase;
    bool is_repeat;
    struct segment_id segment;
    uint32_t stack;
    uint32_t showing;
    uint32_t root;
    uint32_t inner_root;
    const struct traced_thread *thread;
    const struct stack_stay *stay;
    const struct frame *frame;
    struct cost at;
};

struct stack_log {
    VEC(struct stack_log_entry) entries;
    struct arena copies; /* Those of frames and stays. */
    uint64_t serial;     /* It starts at 1, and changes whenever the log is cleared. */
    uint32_t op;         /* The index of the op that is being resolved. */
    struct stack *shown;
    struct cost base;
    struct segment_id segment; /* The last segment that was replayed. */
    bool repeats;
    bool failed;
};

void stack_log_clear(struct stack_log *log, uint64_t serial);
void stack_log_deinit(struct stack_log *log);

/* Shows a stack, after hiding any other that is shown. A NULL stack only hides. */
void stack_log_show(struct stack_log *log, struct stack *stack);

/* Notes that from here on, the batch's moments plus `base` are those of the stack that is shown. */
void stack_log_rebase(struct stack_log *log, struct cost base);

/* These show the stack, and log an event at its `now`. A push on a full stack drops its top. */
void stack_report(struct stack_log *log, struct stack *stack, enum call_event_kind kind);
void stack_push(struct stack_log *log, struct stack *stack, struct frame frame,
                struct frame_exit exit);
void stack_pop(struct stack_log *log, struct stack *stack, uint32_t flags);
void stack_unwind(struct stack_log *log, struct stack *stack, size_t depth, uint32_t flags);

/* Puts a frame on an empty stack, as the caller of all that it has run. */
void stack_backdate(struct stack_log *log, struct stack *stack, const struct function *function,
                    struct frame_exit exit, uint32_t new_root);

void stack_mark_gap(struct stack *stack);

/* Returns the top frame, or NULL if the stack is empty. */
static inline struct live_frame *stack_top(const struct stack *stack)
{
    return stack->frames.count ? vec_last(&stack->frames) : NULL;
}

#endif
