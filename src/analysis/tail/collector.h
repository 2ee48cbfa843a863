/*
 * The inside of `tail`. A collector is a visitor that keeps the last of what each thread did, in
 * bounded memory. The stack and the calls come from the events, which are in order. The history of
 * instructions comes from the batches, which are in order only within a stream, so it is sorted.
 */
#ifndef PTSCOPE_ANALYSIS_TAIL_COLLECTOR_H
#define PTSCOPE_ANALYSIS_TAIL_COLLECTOR_H

#include "analysis/tail/tail.h"
#include "samples/selection.h"

/*
 * An excerpt is a recording whose streams keep only the last bytes of each thread, from a PSB on.
 *
 * A timeslice is one stay of a thread in one stream. A thread's own stream is one timeslice. A
 * CPU's is cut by the switch records, so a thread that last ran long ago is found by its time. Each
 * thread has a budget of bytes, which is spent on its timeslices from the last one backwards.
 */

/* Returns a thread's key. Each stream's idle or unknown task is a thread of its own. */
static inline uint64_t tail_key(const struct stream *stream, int32_t tid)
{
    return (tid > 0 ? 0 : (uint64_t)(uint32_t)stream->ring << 32) | (uint32_t)tid;
}

struct timeslice {
    uint64_t key;
    const struct stream *stream;
    uint64_t begin; /* In ticks. The values 0 and NEVER leave an end open. */
    uint64_t end;
};

struct thread_budget {
    uint64_t key;
    const struct timeslice *timeslices; /* The latest comes first. */
    size_t timeslice_count;
    uint64_t budget;
    bool is_enough; /* The caller notes here that it needs no more. */

    bool is_whole;  /* The excerpt has all of the thread. */
    uint64_t since; /* Otherwise it has all from this time on, in nanoseconds. */
};

struct excerpt {
    const struct decode_setup *setup; /* That of the whole recording. */
    VEC(struct timeslice) timeslices;
    VEC(struct thread_budget) budgets; /* Sorted by key. */
    bool is_whole;

    struct recording recording;
    uint64_t size;
    VEC(struct stream) streams;
    VEC(struct stream_buffer) buffers;
};

/* The caller must deinitialise the result even if this fails. */
MUST_USE struct error *excerpt_init(const struct decode_setup *setup,
                                    const struct selection *selection, bool is_whole,
                                    struct excerpt *excerpt);

void excerpt_deinit(struct excerpt *excerpt);

/* Makes the excerpt's `recording` anew from the budgets. */
MUST_USE struct error *excerpt_cut(struct excerpt *excerpt);

/* Returns a thread's budget, or NULL if it has no timeslice. */
struct thread_budget *excerpt_find(const struct excerpt *excerpt, uint64_t key);

struct history_order {
    uint64_t merge_time;
    int32_t ring;
    uint32_t position; /* Its position in the batch. */
    uint64_t batch;
};

struct history_item {
    enum {
        HISTORY_NOTHING,
        HISTORY_RUN,
        HISTORY_STOP, /* An interrupt or a fault before the instruction at `address`. */
        HISTORY_GAP,
    } kind;
    struct history_order order;
    uint64_t time;
    uint64_t address;
    const struct space *space;
    unsigned count; /* The number of instructions. */
    enum exec_mode mode;
    int32_t cpu;
    bool leaves_trace;
    uint64_t obstacle; /* For a gap, why the software source let the thread go; or 0. */
};

/* How the flow last came to where there is no code. */
struct stray {
    struct history_item branch; /* The last run before that which is in no stub. */
    struct history_item exit;   /* The very last run. */
    struct history_item stop;
};

struct collected_call {
    struct tail_call call; /* Its site has only a function and an address. */
    const struct space *space;
};

struct collected_frame {
    struct frame frame;        /* Its `caller` is not set. */
    const struct space *space; /* The space of its return address. */
};

struct collected_thread {
    uint64_t key;
    uint64_t since; /* What came before this time may have holes. */
    struct traced_thread thread;

    VEC(struct history_item) history;
    uint64_t last_batch; /* The last batch that added to the history. */
    size_t batch_items;  /* How many items that batch added. */
    struct stray stray;

    VEC(struct collected_call) calls; /* The last calls, perhaps more than were asked for. */
    const struct function *replaced;  /* The function that the next frame replaces. */

    /* The stack as it was at the last instruction, or at a stop after that. */
    VEC(struct collected_frame) stack;
    uint32_t stack_id;
    bool has_root;
    struct location stray_return; /* The return that led to this stack, if it is a new one. */
    struct location stray_owner;  /* What find_frame_owner() says of it. */

    struct process_end end; /* What the software source's marks in its trace say. */
    bool awaits_handler;    /* It has had a fault, whose handler comes next. */
    bool has_caught_fault;  /* The last handler at `fault_level` was for a fault. */
    int32_t fault_level;
};

/* A history of so many runs reaches back through any stubs. */
enum {
    SHORTEST_HISTORY = 16
};

/* Start with the excerpt, the functions and the three options set, and the rest as zeros. */
struct tail_collector {
    const struct excerpt *excerpt;
    struct function_table *functions;
    size_t call_limit;
    size_t history_limit;
    bool reads_marks; /* The trace's MNT packets are the software source's. */

    VEC(struct collected_thread *) threads;
    struct map by_key;
    struct map by_index; /* Keyed by the index that the pass gives a thread. */
    uint64_t batch_count;
    struct arena arena;
};

void tail_collector_deinit(struct tail_collector *collector);

/* These serve as a visitor that is `in_order`, with the collector as its context. */
MUST_USE struct error *collect_batch(void *collector, unsigned worker,
                                     const struct batch_view *view);
MUST_USE struct error *collect_event(void *collector, unsigned worker,
                                     const struct call_event *event);

/* Finds or adds the mark's thread. Returns NULL if memory ran out. */
struct collected_thread *tail_collector_thread(struct tail_collector *collector,
                                               const struct batch_view *view,
                                               const struct mark *mark);

/* Sorts the history, and keeps its end. */
void settle_history(const struct tail_collector *collector, struct collected_thread *thread);

static inline bool step_is_stop(const struct step *step)
{
    return step->kinds & STEP_BRANCH && step->flags & FLOW_ASYNC && !(step->flags & FLOW_ABORT);
}

/* What the kernel's records say of a thread. */
struct lifetime {
    bool was_created; /* It began during the trace, as a thread with a new stack. */
    bool was_forked;  /* It began during the trace, as a process. */
    bool has_exited;  /* It did so within the selection. */
    uint64_t exit_time;
    uint64_t last_break; /* The last time before that at which its trace broke off, or 0. */
};

/* Finds the lifetime of each thread, keyed by tid. The map and the arena start empty. */
MUST_USE struct error *lifetimes_find(const struct recording *recording,
                                      const struct selection *selection, struct map *lifetimes,
                                      struct arena *arena);

/* Returns the function that overwrote a frame's return address, or nowhere if that is the one that
 * returned. */
struct location find_frame_owner(const struct collected_thread *thread, const struct frame *frame,
                                 const struct function *returner);

/* Turns what was collected of a thread into its tail, which starts as zeros, and adds functions and
 * source lines. The thread must have a history, which has been settled. */
MUST_USE struct error *thread_tail_fill(const struct collected_thread *thread,
                                        struct lifetime lifetime, const struct tail_options *wanted,
                                        struct function_table *functions, struct thread_tail *tail);

/* What decides how a thread ended. An instruction that is absent has no function. */
struct last_flow {
    struct tail_instruction last;         /* The last instruction that ran. */
    struct tail_instruction stop;         /* The one that was about to run after it. */
    struct tail_instruction stray_branch; /* The last branch to where there is no code. */
    uint64_t stray_target;
    bool ends_astray; /* Nothing ran after that branch. */
    bool ends_in_gap;
    uint64_t obstacle; /* That of the gap. */
    bool has_exited;

    /* The depth of the outermost handler on the stack that interrupted user space, or 0. */
    size_t handler;
    const struct function *first_handler; /* That frame's function, before any tail call. */
    struct tail_instruction interrupted;
};

/* Says what the flow looks like. The verdict is left to endings_conclude(). */
void ending_judge(struct thread_tail *tail, const struct collected_thread *thread,
                  const struct last_flow *flow);

/* Weighs the endings of one process's threads against each other, and against its known end. */
void endings_conclude(struct thread_tail *threads, size_t count, const struct perf_file *file);

/* Whether it is in the kernel, a stub or a run-time library, and so not the program's own code. */
bool location_is_runtime(const struct location *location);

/* Whether it may be a crash, and its stack shows none of the program's own code. */
bool ending_lacks_culprit(const struct ending *ending);

#endif
