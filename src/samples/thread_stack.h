/*
 * Each thread's calls and last branches, by perf's rules: a call pushes, and a return pops down
 * to its address if that is there. A stack starts afresh wherever the trace does, which includes a
 * move to another CPU.
 */
#ifndef PTSCOPE_SAMPLES_THREAD_STACK_H
#define PTSCOPE_SAMPLES_THREAD_STACK_H

#include "base/map.h"
#include "samples/sample.h"

/* Past this, the calls are dropped. */
enum {
    THREAD_STACK_MAX_DEPTH = 1 << 20
};

struct stack_frame {
    uint64_t return_address;
    bool ended_trace;
};

struct thread_stack {
    uint64_t segment;
    VEC(struct stack_frame) frames;
    bool follows_calls;
    size_t branch_capacity;
    uint64_t branch_count; /* ever taken; the ring holds the last ones */
    struct perf_branch_entry ring[];
};

/* Set the first three, and leave the rest zero. */
struct thread_stacks {
    bool follows_calls;
    unsigned branch_capacity;
    bool mispredicts_all;
    struct map threads;
};

void thread_stacks_deinit(struct thread_stacks *stacks);

/* NULL if memory ran out. */
struct thread_stack *thread_stacks_get(struct thread_stacks *stacks, const struct origin *origin);

struct taken_branch {
    uint64_t from;
    uint64_t to;
    uint32_t flags;
    uint8_t size;
};

/* False if memory ran out. */
MUST_USE bool thread_stack_take(const struct thread_stacks *stacks, struct thread_stack *stack,
                                uint64_t segment, const struct taken_branch *branch);

/* The same, and quicker, for a call or the return from the last. False if it did nothing. */
static inline bool thread_stack_take_plain(struct thread_stack *stack, uint64_t segment,
                                           const struct taken_branch *branch)
{
    if (unlikely(stack->segment != segment || stack->branch_capacity || !stack->follows_calls))
        return false;
    size_t depth = stack->frames.count;
    uint64_t after = branch->from + branch->size;
    if (branch->flags == (FLOW_BRANCH | FLOW_CALL) && branch->to && branch->to != after &&
        depth < MIN(stack->frames.capacity, (size_t)THREAD_STACK_MAX_DEPTH)) {
        stack->frames.items[stack->frames.count++] = (struct stack_frame){after, false};
        return true;
    }
    bool returns = branch->flags == (FLOW_BRANCH | FLOW_RETURN) && branch->from && depth &&
                   vec_last(&stack->frames)->return_address == branch->to;
    stack->frames.count -= returns;
    return returns;
}

static inline uint32_t thread_stack_depth(const struct thread_stack *stack)
{
    return (uint32_t)stack->frames.count;
}

/*
 * Each writes at most `capacity` entries and returns how many. A call chain has perf's context
 * markers among them. A recorded sample is written some time after its event, so the `late` forms
 * first take back what has run since.
 */
size_t thread_stack_call_chain(const struct thread_stack *stack, uint64_t ip, size_t capacity,
                               uint64_t *chain);
size_t thread_stack_late_call_chain(const struct thread_stack *stack, uint64_t ip, size_t capacity,
                                    uint64_t *chain);
size_t thread_stack_branches(const struct thread_stack *stack, size_t capacity,
                             struct perf_branch_entry *branches);
size_t thread_stack_late_branches(const struct thread_stack *stack, uint64_t ip, size_t capacity,
                                  struct perf_branch_entry *branches);

#endif
