/*
 * A visitor that keeps the last of what each thread did, in bounded memory.
 *
 * Its stack and its calls come from the events, which are in order. Its *trail* of instructions
 * comes from the batches, which are in order only within a stream, and so is sorted.
 */
#ifndef PTSCOPE_ANALYSIS_TAIL_WATCH_H
#define PTSCOPE_ANALYSIS_TAIL_WATCH_H

#include "analysis/tail/excerpt.h"
#include "analysis/tail/tail.h"

struct trail_order {
    uint64_t horizon;
    int32_t ring;
    uint32_t position; /* in the batch */
    uint64_t view;
};

struct trail_item {
    enum {
        TRAIL_NOTHING,
        TRAIL_RUN,
        TRAIL_STOP, /* an interrupt or a fault, before the instruction at `address` */
        TRAIL_GAP,
    } kind;
    struct trail_order order;
    uint64_t time;
    uint64_t address;
    const struct space *space;
    unsigned count; /* of instructions */
    enum exec_mode mode;
    int32_t cpu;
    bool leaves_trace;
};

/* How the flow last came to where there is no code. */
struct stray {
    struct trail_item branch; /* the last run before that which is in no stub */
    struct trail_item exit;   /* the very last */
    struct trail_item stop;
};

struct watched_call {
    struct tail_call call; /* whose site has only its function and address */
    const struct space *space;
};

struct watched_frame {
    struct frame frame;        /* without its caller */
    const struct space *space; /* of its return address */
};

struct watched_thread {
    uint64_t key;
    uint64_t since; /* what came before may have holes */
    struct traced_thread thread;

    VEC(struct trail_item) trail;
    uint64_t view;      /* the last that added to the trail, */
    size_t batch_items; /* and how much */
    struct stray stray;

    VEC(struct watched_call) calls;  /* the last; there may be more than were asked for */
    const struct function *replaced; /* by the frame that is entered next */

    /* As it was at the last instruction, or at a stop after that. */
    VEC(struct watched_frame) stack;
    uint32_t stack_id;
    bool has_root;
    struct spot stray_return; /* that led to its stack, which is then a new one */
};

/* So many runs reach back through any stubs. */
enum {
    SHORTEST_TRAIL = 16
};

/* Start with the first four set, and the rest zero. */
struct watch {
    const struct excerpt *excerpt;
    struct function_table *functions;
    size_t call_limit;
    size_t trail_limit;

    VEC(struct watched_thread *) threads;
    struct map by_key;
    struct map by_index; /* of the pass's threads */
    uint64_t batch_count;
    struct arena arena;
};

void watch_deinit(struct watch *watch);

/* A visitor's two functions, with the watch as its context. It must be `in_order`. */
MUST_USE struct error *watch_batch(void *watch, unsigned worker, const struct batch_view *view);
MUST_USE struct error *watch_event(void *watch, unsigned worker, const struct call_event *event);

/* NULL if memory ran out. */
struct watched_thread *watch_thread_of(struct watch *watch, const struct batch_view *view,
                                       const struct mark *mark);

/* Sorts the trail, and keeps its end. */
void watch_settle_trail(const struct watch *watch, struct watched_thread *thread);

static inline bool step_is_stop(const struct step *step)
{
    return step->kinds & STEP_BRANCH && step->flags & FLOW_ASYNC && !(step->flags & FLOW_ABORT);
}

/* Turns what a watch has kept of a thread into its tail, with functions and source lines. */

/* What the kernel's records say of a thread. */
struct lifetime {
    bool was_created; /* as a thread of its process, with a stack of its own, during the trace */
    bool was_forked;  /* as a process, likewise */
    bool has_exited;
};

/* The thread has a trail, which has been settled. `tail` starts as zeros. */
MUST_USE struct error *portray(const struct watched_thread *thread, struct lifetime lifetime,
                               const struct tail_options *wanted, struct function_table *functions,
                               struct thread_tail *tail);

/* Tells how threads ended, from what was seen of them and from the kernel's records. */

/* What a tail does not show. An instruction that is not there has no function. */
struct last_moves {
    struct tail_instruction last;         /* that ran */
    struct tail_instruction stop;         /* that was about to run after it */
    struct tail_instruction stray_branch; /* the last that led to where there is no code, */
    uint64_t stray_target;
    bool ends_astray; /* and whether nothing ran after it */
    bool ends_in_gap;
    bool has_exited;

    /* The outermost handler that interrupted user space and is still on the stack, or 0. */
    size_t handler;
    const struct function *first_handler; /* that frame's, before any tail call */
    struct tail_instruction interrupted;
};

/* Fills in the ending. A fault is only a candidate until endings_compare(). */
void ending_judge(struct thread_tail *tail, const struct last_moves *moves);

/* Among the threads of one process, leaves a fault only to the one that most likely had it. */
void endings_compare(struct thread_tail *threads, size_t count, bool run_one_at_a_time);

/* Whether it is a crash whose stack shows none of the program's own code. */
bool ending_lacks_culprit(const struct ending *ending);

#endif
