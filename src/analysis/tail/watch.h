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

#endif
