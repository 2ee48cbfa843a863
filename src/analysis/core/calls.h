/*
 * Call events tell a visitor what happens to the call stacks. docs/users/call-stacks.md has the
 * rules.
 *
 * A thread runs on one stack at a time, and a stack may be parked and taken up by another thread.
 * Each event has the exact stack, on whichever worker it is delivered. Every frame is entered once
 * and left once, if need be after the end of the trace.
 */
#ifndef PTSCOPE_ANALYSIS_CORE_CALLS_H
#define PTSCOPE_ANALYSIS_CORE_CALLS_H

#include "analysis/core/batch_view.h"
#include "analysis/core/function.h"

/* A cost is what running code has used up. Without timestamps, all but the instructions are 0. */
struct cost {
    uint64_t instructions;
    uint64_t busy;        /* Nanoseconds in traced code. */
    uint64_t millicycles; /* The same time in thousandths of cycles, or 0 if unknown. */
    uint64_t time;        /* Those nanoseconds, and those switched out or in untraced code. */
    uint64_t paused;      /* Further nanoseconds, which the software tracer took for itself. */
    union {
        uint64_t stamped; /* All of them by perf's rule, under which time passes only at stamps. */
        /* A tree with inlined functions has this in its place. See cost_round(). */
        uint64_t fine_time;
    };
};

static inline struct cost cost_plus(struct cost a, struct cost b)
{
    return (struct cost){a.instructions + b.instructions,
                         a.busy + b.busy,
                         a.millicycles + b.millicycles,
                         a.time + b.time,
                         a.paused + b.paused,
                         {a.stamped + b.stamped}};
}

static inline struct cost cost_minus(struct cost a, struct cost b)
{
    return (struct cost){a.instructions - b.instructions,
                         a.busy - b.busy,
                         a.millicycles - b.millicycles,
                         a.time - b.time,
                         a.paused - b.paused,
                         {a.stamped - b.stamped}};
}

/* Returns what passed on the recording's clock, which all threads share. */
static inline uint64_t cost_clock(struct cost cost)
{
    return cost.time + cost.paused;
}

enum {
    FINE_TIME_UNIT = 1 << 16
};

/*
 * An instruction takes a fraction of a nanosecond. So the time that is moved to inlined code is a
 * signed number of 1/FINE_TIME_UNIT ns until all is added up, and this then makes it busy time.
 */
static inline struct cost cost_round(struct cost cost)
{
    int64_t moved = MAX((int64_t)cost.fine_time / FINE_TIME_UNIT, -(int64_t)cost.busy);
    cost.busy += (uint64_t)moved;
    cost.time += (uint64_t)moved;
    cost.millicycles = (int64_t)cost.millicycles < 0 ? 0 : cost.millicycles;
    cost.fine_time = 0;
    return cost;
}

static inline uint64_t cycles_of(struct cost cost)
{
    return cost.millicycles / 1000;
}

/* Returns instructions per cycle, which is not finite if the cycles are unknown. */
static inline double cost_ipc(struct cost cost)
{
    return (double)cost.instructions * 1000 / (double)cost.millicycles;
}

/* Partial results store these values. */
enum frame_flag {
    /* Its start was not seen, so it is no call: the trace began in it, or came to it by a jump. */
    FRAME_FOUND = 1 << 0,
    /* It was found when the bottom frame returned to it, so it is as old as the stack. */
    FRAME_BACKDATED = 1 << 1,
    FRAME_TAIL_CALLED = 1 << 2,
    FRAME_INTERRUPTS = 1 << 3, /* It handles a signal or an interrupt. */

    /* The next four are known only when the frame is left. */
    FRAME_SPANS_GAP = 1 << 4,
    FRAME_UNWOUND = 1 << 5,    /* It was left by longjmp, an exception or the like. */
    FRAME_UNFINISHED = 1 << 6, /* Its end was not seen. */
    FRAME_REPLACED = 1 << 7,   /* A jump left it, and the next event enters its successor. */

    /* It is a found frame whose call is counted elsewhere, such as in a forked child's parent. */
    FRAME_COPIED = 1 << 8,
    /* It is unfinished, and its thread was last seen to enter the kernel or other untraced code. */
    FRAME_WAITING = 1 << 9,

    FRAME_INEXACT = FRAME_FOUND | FRAME_SPANS_GAP | FRAME_UNFINISHED,
};

enum {
    MAX_STACK_DEPTH = 1 << 16
};

/* What a frame remembers of those that it replaced by jumps. It is all zeros if there are none. */
struct lineage {
    uint64_t watch;               /* The frame_watch() of the last that was a watched call. */
    const struct function *first; /* The first function since that watched call. */
};

/*
 * A frame of a call stack. Its stack, its level and the instructions at its start identify it.
 *
 * A moment is a cost that has been summed over the life of a stack, and whose cost_clock() is the
 * recording's time. The difference between two moments of a stack is what lay between them.
 */
struct frame {
    const struct function *function;
    const struct frame *caller; /* NULL at the bottom of what is known. */
    uint64_t return_address;    /* It is 0 if unknown. */
    struct cost begin;          /* The moment at which it was entered. */
    int32_t level;              /* One more than its caller's. Below 0 for backdated frames. */
    uint32_t flags;
    struct lineage lineage;
    const struct function *call_scope; /* Where its call was inlined code, that scope. Or NULL. */
};

/* Identifies the watched call that a frame is or continues, among those at its level; or is 0. */
static inline uint64_t frame_watch(const struct frame *frame)
{
    bool begins =
        !frame->lineage.watch && frame->function->is_watched && !(frame->flags & FRAME_FOUND);
    return begins ? frame->begin.instructions + 1 : frame->lineage.watch;
}

/* Returns the flags of a frame that replaces `old`. Lazy binding does not make it a tail call. */
static inline uint32_t frame_successor_flags(const struct frame *old,
                                             const struct function *function, uint32_t flags)
{
    if (unlikely(function_binds(old->function, function)) && !(old->flags & FRAME_FOUND))
        flags &= old->flags | ~(uint32_t)FRAME_TAIL_CALLED;
    return flags | (old->flags & FRAME_INTERRUPTS);
}

/* Returns the frame that replaces `old` after a jump. The caller must set `begin`. */
static inline struct frame frame_successor(const struct frame *old, const struct function *function,
                                           uint32_t flags)
{
    struct lineage lineage = {frame_watch(old), old->lineage.first};
    /* A stay in inlined code begins and ends wherever the flow crosses its edge. */
    bool crosses_stay = unlikely(function != old->function &&
                                 function_host(function) == function_host(old->function));
    if (crosses_stay)
        flags = function->host ? 0 : FRAME_FOUND | FRAME_COPIED;
    else if (function_continues(old->function, function))
        flags = FRAME_FOUND;
    if (crosses_stay || (function->is_watched && !(flags & FRAME_FOUND)))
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
                          lineage,
                          .call_scope = old->call_scope};
}

enum call_event_kind {
    CALL_ENTER, /* `frame` has been pushed. */
    CALL_LEAVE, /* `frame` is about to be popped. A tail call leaves, and then enters. */

    CALL_UNPARK, /* The thread changes to this stack, which may be new and empty. */
    CALL_PARK,   /* The thread leaves this stack for another. */

    /* These two enclose a run of events of one stack on one worker. Where they fall depends on how
     * the work was cut up, so no result may depend on it. */
    CALL_SHOW,
    CALL_HIDE,

    /* A step that was asked for. If no stack is shown, the event has only its mark. */
    CALL_STEP,

    /* In a merge, a shard's segment ran here, on this stack. See analysis/stacks/journal.h. */
    CALL_SEGMENT,
};

struct segment_id {
    uint32_t shard;
    uint32_t root;
};

/* When a stack was last parked. It is all zeros if the stack never was. */
struct last_parking {
    uint64_t stamped; /* As in a moment. */
    uint64_t serial;  /* It rises with each parking in the pass. */
};

/* A thread's stay on one stack, from the CALL_UNPARK or from the stack's beginning. */
struct stack_stay {
    struct cost begin;           /* The moment at which it began. */
    uint64_t other_instructions; /* A moment's count plus this is the thread's own count. */
    bool is_over;                /* The stack has been parked since. */
    struct last_parking parked;
};

/* A stack as an earlier pass saw it. Its frames will be left without having been entered. */
struct known_stack {
    struct traced_thread thread; /* The thread on it or, if parked, any of its process. */
    bool is_parked;
    const struct frame *frames; /* Bottom first: function, flags, return address and scope. */
    size_t frame_count;
};

/* What an event points to is valid during the visit, and its frames while their stack is shown. */
struct call_event {
    enum call_event_kind kind;
    const struct frame *frame; /* The top frame, or NULL for an empty stack. */
    struct cost at;            /* The moment of the event. */
    /* What the top frame spent since the stack's last event. It is 0 if there was no such frame. */
    struct cost spent;

    const struct traced_thread *thread;
    struct stack_stay stay;
    uint32_t stack;   /* Stacks are numbered from 1. */
    uint32_t showing; /* How often the stack has been shown. */
    /* A root is a number that stands for the unknown callers below the bottom frame, or 0 if there
     * are none. A backdated frame is the caller of all that ran on `inner_root`, and has a new
     * root. */
    uint32_t root;
    uint32_t inner_root;

    struct segment_id segment;
    /* The event only brings the stack to where that segment left it, so nothing is spent. */
    bool is_repeat;

    const struct batch_view *view; /* NULL after the end of the trace. */
    const struct mark *mark;       /* The mark in force, or NULL after the end of the trace. */
    const struct stack_op *op;     /* The last op of the batch so far, or NULL likewise. */
};

#endif
