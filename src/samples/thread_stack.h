/* Each thread's open calls and last branches, as perf shows them. */
#ifndef PTSCOPE_SAMPLES_THREAD_STACK_H
#define PTSCOPE_SAMPLES_THREAD_STACK_H

#include "base/map.h"
#include "samples/last_branches.h"

/* A thread keeps at most this many open calls. */
enum {
    THREAD_STACK_MAX_DEPTH = 1 << 20
};

/* A call that has not returned yet. */
struct stack_frame {
    uint64_t return_address;
    bool ended_tracing; /* its callee is not traced, so its return may not be seen */
    bool is_indexed;    /* see `depths` */
};

/* It starts as zeros, but for `follows_calls` and `branches`. */
struct thread_stack {
    VEC(struct stack_frame) frames; /* one for each open call */
    size_t omitted;     /* in a copy, the outer frames that it lacks and will not return to */
    struct map depths;  /* from an indexed frame's return address to its least depth */
    bool follows_calls; /* if false, no calls are kept */
    uint64_t segment;   /* that of the thread's last branch */
    struct last_branches branches;
};

/* The stacks of all threads. The owner sets the three options, and `threads` starts as zeros. */
struct thread_stacks {
    bool follows_calls;
    unsigned branch_capacity;
    bool mispredicts_all;
    struct map threads;
};

void thread_stacks_deinit(struct thread_stacks *stacks);

/* The idle task is one thread by its id, but really one for each CPU. */
static inline uint64_t thread_stack_key(const struct origin *origin)
{
    const struct thread_view *thread = &origin->thread;
    return (uint64_t)thread->serial << 32 |
           (uint32_t)(thread->tid == 0 ? origin->cpu : thread->tid);
}

/* Returns a thread's stack, or NULL if memory ran out. */
struct thread_stack *thread_stacks_get(struct thread_stacks *stacks, const struct origin *origin);

static inline uint64_t return_address_of(const struct taken_branch *call)
{
    return call->from + call->size;
}

/* The next three tell the common branches, which do no more to a stack than their names say. */

static inline bool branch_leaves_stack(const struct taken_branch *branch)
{
    return !(branch->flags & (FLOW_CALL | FLOW_RETURN | FLOW_TRACE_BEGIN));
}

static inline bool branch_is_plain_call(const struct taken_branch *branch)
{
    return (branch->flags & (FLOW_CALL | FLOW_TRACE_END)) == FLOW_CALL && branch->to &&
           branch->to != return_address_of(branch);
}

static inline bool branch_returns_to(const struct taken_branch *branch, uint64_t address)
{
    return (branch->flags & (FLOW_CALL | FLOW_RETURN | FLOW_TRACE_BEGIN)) == FLOW_RETURN &&
           branch->to == address;
}

/* Whether the next branch, which is in this segment, finds the stack empty. */
static inline bool thread_stack_starts_afresh(const struct thread_stack *stack, uint64_t segment)
{
    return stack->segment && stack->segment != segment;
}

/* Call this before a branch that is in this segment. */
static inline void thread_stack_enter_segment(struct thread_stack *stack, uint64_t segment)
{
    if (thread_stack_starts_afresh(stack, segment))
        stack->frames.count = stack->omitted = stack->branches.count = 0;
    stack->segment = segment;
}

/*
 * Applies one of the thread's branches. `segment` identifies the run of trace without a gap that
 * the branch is in, and is 0 after --time has skipped into a later AUX record. Returns false if
 * memory ran out.
 */
MUST_USE bool thread_stack_take(struct thread_stack *stack, uint64_t segment,
                                const struct taken_branch *branch);

/*
 * Does what thread_stack_take() would for a common call or return, without allocating. For any
 * other branch it does nothing and returns false.
 */
static inline bool thread_stack_take_plain(struct thread_stack *stack, uint64_t segment,
                                           const struct taken_branch *branch)
{
    if (segment != stack->segment || stack->branches.capacity || !stack->follows_calls)
        return false;
    size_t depth = stack->frames.count;
    if (branch_is_plain_call(branch)) {
        if (depth == MIN(stack->frames.capacity, (size_t)THREAD_STACK_MAX_DEPTH))
            return false;
        stack->frames.items[stack->frames.count++] =
            (struct stack_frame){.return_address = return_address_of(branch)};
        return true;
    }
    if (depth && branch_returns_to(branch, stack->frames.items[depth - 1].return_address)) {
        stack->frames.count--;
        return true;
    }
    return branch_leaves_stack(branch);
}

static inline uint32_t thread_stack_depth(const struct thread_stack *stack)
{
    return (uint32_t)(stack->omitted + stack->frames.count);
}

/* Each of these writes at most `capacity` entries, and returns how many it wrote. */

/* Gives the chain of a sample at `ip` (gN), with PERF_CONTEXT_* markers, in N + 1 entries. */
size_t thread_stack_call_chain(const struct thread_stack *stack, uint64_t ip, size_t capacity,
                               uint64_t *entries);

/* Gives the chain of a recorded sample at `ip` (GN), in the same form. */
size_t thread_stack_late_call_chain(const struct thread_stack *stack, uint64_t ip, size_t capacity,
                                    uint64_t *entries);

#endif
