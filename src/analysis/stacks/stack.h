/*
 * The resolver's call stacks, and the log in which it writes what happens to them.
 *
 * A log belongs to one batch. Its entries point only to copies of frames, so a worker can read
 * it while the stacks op on.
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
};

/* The flags that say how a frame will end; a tail call passes them on. */
struct frame_exit {
    bool in_kernel : 1;
    bool resumes : 1;       /* what it interrupted, at its return address */
    bool is_trampoline : 1; /* the handler has returned to it, and sigreturn is due */
};

struct live_frame {
    struct frame frame; /* without `caller` */
    struct frame_exit exit;
    uint64_t landing; /* where its last setjmp returned to */
    struct held_transfer held;
    /* At the limit of depth: the frames between it and the top, and where the lowest returns to. */
    uint64_t lost_frames;
    uint64_t lost_return;
    const struct frame *copy;
    uint64_t copy_log; /* the serial of the log that holds it */
};

struct stack {
    TAILQ_ENTRY(stack) link;
    VEC(struct live_frame) frames;
    const struct traced_thread *thread; /* the last to run on it */
    struct stack_turn turn;
    uint32_t serial;
    uint32_t showings;
    uint32_t root;
    int32_t bottom_level;
    struct cost start; /* moments */
    struct cost now;
    struct cost hidden_at;
};

/* An event without what its reader can tell. A rebase is none, but ops the batch's moments. */
struct stack_log_entry {
    uint32_t op;
    enum call_event_kind kind;
    bool is_rebase;
    bool is_repeat;
    struct segment_id segment;
    uint32_t stack;
    uint32_t showing;
    uint32_t root;
    uint32_t inner_root;
    const struct traced_thread *thread;
    struct stack_turn turn;
    const struct frame *frame;
    struct cost at;
};

struct stack_log {
    VEC(struct stack_log_entry) entries;
    struct arena frames;
    uint64_t serial; /* from 1, and new whenever it is cleared */
    uint32_t op;     /* that is being decided */
    struct stack *shown;
    struct cost base;
    struct segment_id segment; /* the last that was replayed */
    bool repeats;
    bool failed;
};

void stack_log_clear(struct stack_log *log, uint64_t serial);
void stack_log_deinit(struct stack_log *log);

/* Hides the stack that is shown, if it is another. NULL only hides. */
void stack_log_show(struct stack_log *log, struct stack *stack);

/* From here on, the batch's moments plus `base` are those of the stack that is shown. */
void stack_log_rebase(struct stack_log *log, struct cost base);

/* These happen at the stack's `now`, and show it first. A full stack loses its top to a push. */
void stack_report(struct stack_log *log, struct stack *stack, enum call_event_kind kind);
void stack_push(struct stack_log *log, struct stack *stack, struct frame frame,
                struct frame_exit exit);
void stack_pop(struct stack_log *log, struct stack *stack, uint32_t flags);
void stack_unwind(struct stack_log *log, struct stack *stack, size_t depth, uint32_t flags);

/* Puts a frame on an empty stack, as the caller of all that it has run. */
void stack_backdate(struct stack_log *log, struct stack *stack, const struct function *function,
                    struct frame_exit exit, uint32_t new_root);

void stack_mark_gap(struct stack *stack);

/* NULL if it is empty. */
static inline struct live_frame *stack_top(const struct stack *stack)
{
    return stack->frames.count ? vec_last(&stack->frames) : NULL;
}

#endif
