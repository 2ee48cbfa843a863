/*
 * What happens to the call stacks, as events. docs/call-stacks.md has the rules.
 *
 * A thread runs on one stack at a time, and a stack may be parked and taken up by another thread.
 * Each event has the exact stack, on whichever worker it is delivered. Every frame is entered once
 * and left once, if need be after the end of the trace.
 */
#ifndef PTSCOPE_ANALYSIS_CORE_CALLS_H
#define PTSCOPE_ANALYSIS_CORE_CALLS_H

#include "analysis/core/batch_view.h"
#include "analysis/core/function.h"

/* What running code used up. Without timestamps, only the instructions are not 0. */
struct cost {
    uint64_t instructions;
    uint64_t busy;        /* nanoseconds in traced code */
    uint64_t millicycles; /* those nanoseconds at their frequency; 0 if that is unknown */
    uint64_t time;        /* all nanoseconds: also switched out, or in code that is not traced */
};

static inline struct cost cost_plus(struct cost a, struct cost b)
{
    return (struct cost){a.instructions + b.instructions, a.busy + b.busy,
                         a.millicycles + b.millicycles, a.time + b.time};
}

static inline struct cost cost_minus(struct cost a, struct cost b)
{
    return (struct cost){a.instructions - b.instructions, a.busy - b.busy,
                         a.millicycles - b.millicycles, a.time - b.time};
}

static inline uint64_t cycles_of(struct cost cost)
{
    return cost.millicycles / 1000;
}

/* Instructions for each cycle; not finite if the cycles are unknown. */
static inline double cost_ipc(struct cost cost)
{
    return (double)cost.instructions * 1000 / (double)cost.millicycles;
}

/* Partial results hold the values. */
enum frame_flag {
    /* Its start was not seen, so it is no call: the trace began in it, or came to it by a jump. */
    FRAME_FOUND = 1 << 0,
    /* Found when the bottom frame returned to it. It has been there since the stack began. */
    FRAME_BACKDATED = 1 << 1,
    FRAME_TAIL_CALLED = 1 << 2,
    FRAME_INTERRUPTS = 1 << 3, /* a handler of a signal or an interrupt, or in the place of one */

    /* These are known only when it is left. */
    FRAME_SPANS_GAP = 1 << 4,
    FRAME_UNWOUND = 1 << 5,    /* by longjmp, an exception or the like */
    FRAME_UNFINISHED = 1 << 6, /* its end was not seen */
    FRAME_REPLACED = 1 << 7,   /* by a jump; the next event enters the frame that takes its place */

    /* Found, but it stands for a call that has a frame elsewhere, such as in a forked child's
     * parent. */
    FRAME_COPIED = 1 << 8,

    FRAME_INEXACT = FRAME_FOUND | FRAME_SPANS_GAP | FRAME_UNFINISHED,
};

enum {
    MAX_STACK_DEPTH = 1 << 16
};

/* What is remembered of the frames that one has taken the place of. All zeros if there are none. */
struct lineage {
    uint64_t watch;               /* frame_watch() of the last that was a watched call */
    const struct function *first; /* of those since the last watched one */
};

/*
 * A *moment* is a cost that has been summed over the life of a stack, and whose `time` is the
 * recording's clock. The difference between two moments of a stack is what lay between them.
 * The stack, the level and the instructions at its beginning identify a frame.
 */
struct frame {
    const struct function *function;
    const struct frame *caller; /* NULL at the bottom of what is known */
    uint64_t return_address;    /* 0 if unknown */
    struct cost begin;          /* a moment */
    int32_t level;              /* one more than its caller's; below 0 for backdated frames */
    uint32_t flags;
    struct lineage lineage;
};

/* Identifies, at its level of its stack, the watched call that a frame is or carries on; or 0. */
static inline uint64_t frame_watch(const struct frame *frame)
{
    bool begins =
        !frame->lineage.watch && frame->function->is_watched && !(frame->flags & FRAME_FOUND);
    return begins ? frame->begin.instructions + 1 : frame->lineage.watch;
}

/* Of the frame that takes its place. After lazy binding, that is entered as the stub was. */
static inline uint32_t frame_successor_flags(const struct frame *old,
                                             const struct function *function, uint32_t flags)
{
    if (unlikely(function_binds(old->function, function)) && !(old->flags & FRAME_FOUND))
        flags &= old->flags | ~(uint32_t)FRAME_TAIL_CALLED;
    return flags | (old->flags & FRAME_INTERRUPTS);
}

/* That frame, without its beginning. */
static inline struct frame frame_successor(const struct frame *old, const struct function *function,
                                           uint32_t flags)
{
    struct lineage lineage = {frame_watch(old), old->lineage.first};
    if (function->is_watched && !(flags & FRAME_FOUND))
        lineage = (struct lineage){0};
    else if (old->function->is_watched)
        lineage.first = NULL;
    else if (!lineage.first && !function_binds(old->function, function))
        lineage.first = old->function;
    return (struct frame){function,
                          old->caller,
                          old->return_address,
                          .level = old->level,
                          frame_successor_flags(old, function, flags),
                          lineage};
}

enum call_event_kind {
    CALL_ENTER, /* `frame` has been pushed */
    CALL_LEAVE, /* `frame` is about to be popped. A tail call leaves, and then enters */

    CALL_UNPARK, /* the thread changes to this stack, which may be new and empty */
    CALL_PARK,   /* the thread leaves this stack for another */

    /*
     * All that one worker is told of a stack lies between these two, with nothing of any other.
     * Where they fall depends on how the work was cut up, so nothing else may depend on it.
     */
    CALL_SHOW,
    CALL_HIDE,

    /* A step that was asked for. It may fall outside those two, and then has only its mark. */
    CALL_STEP,

    /* In a merge: the events of a shard's segment ran here, on this stack. See shard/journal.h. */
    CALL_SEGMENT,
};

struct segment_id {
    uint32_t shard;
    uint32_t root;
};

/* When a stack was last parked. All zeros if it never was. */
struct parking_ticket {
    uint64_t time;
    uint64_t serial; /* rises through the pass */
};

/* A thread's stay on one stack, from the CALL_UNPARK or from the stack's beginning. */
struct stack_turn {
    struct cost begin;           /* a moment */
    uint64_t other_instructions; /* added to a moment's, gives the thread's own count */
    bool is_over;                /* the stack has been parked since */
    struct parking_ticket parked;
};

/* A stack as an earlier pass saw it. Its frames will be left without having been entered. */
struct known_stack {
    struct traced_thread thread; /* that is on it; if it is parked, any of its process */
    bool is_parked;
    const struct frame *frames; /* from the bottom; each has a function, flags and return address */
    size_t frame_count;
};

/* What it points to is valid during the visit, and the frames for as long as they are shown. */
struct call_event {
    enum call_event_kind kind;
    const struct frame *frame; /* the top, or NULL for an empty stack */
    struct cost at;            /* a moment */
    /* Since the stack's last event, in the frame that was on top. It is 0 if there was none. */
    struct cost spent;

    const struct traced_thread *thread;
    struct stack_turn turn;
    uint32_t stack;   /* from 1 */
    uint32_t showing; /* how often the stack has been shown */
    /*
     * Stands for the callers below the bottom frame, or is 0 if there are none. When a backdated
     * frame is entered, it becomes the caller of all that had `inner_root`, and `root` is new.
     */
    uint32_t root;
    uint32_t inner_root;

    struct segment_id segment;
    /* It only brings the stack to where that segment left it, so nothing is spent. */
    bool is_repeat;

    const struct batch_view *view; /* NULL after the end of the trace */
    const struct mark *mark;       /* the one that is in force; NULL likewise */
    uint32_t position;             /* how many of the batch's instructions came before */
};

#endif
