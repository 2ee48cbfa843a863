#include "samples/thread_stack.h"

enum {
    FEWEST_INDEXED = 64 /* Fewer frames are quicker to search than to index. */
};

void thread_stacks_deinit(struct thread_stacks *stacks)
{
    for (size_t i = 0; i < stacks->threads.capacity; i++) {
        struct thread_stack *stack = stacks->threads.slots[i].value;
        if (stack) {
            vec_deinit(&stack->frames);
            map_deinit(&stack->depths);
            last_branches_deinit(&stack->branches);
        }
        free(stack);
    }
    map_deinit(&stacks->threads);
}

struct thread_stack *thread_stacks_get(struct thread_stacks *stacks, const struct origin *origin)
{
    const struct thread_view *thread = &origin->thread;
    uint64_t key = thread_stack_key(origin);
    struct thread_stack *stack = map_get(&stacks->threads, key);
    if (stack)
        return stack;
    /* perf keeps nothing for an unknown thread, and the idle task's branches only with its calls.
     */
    bool is_kept = thread->tid != -1 && (thread->tid != 0 || stacks->follows_calls);
    size_t capacity = is_kept ? stacks->branch_capacity : 0;
    stack = calloc(1, sizeof(*stack));
    if (!stack || !last_branches_init(&stack->branches, capacity, stacks->mispredicts_all) ||
        !map_put(&stacks->threads, key, stack)) {
        if (stack)
            last_branches_deinit(&stack->branches);
        free(stack);
        return NULL;
    }
    stack->follows_calls = is_kept && stacks->follows_calls;
    return stack;
}

static bool open_call(struct thread_stack *stack, const struct taken_branch *call)
{
    uint64_t return_address = return_address_of(call);
    if (!call->to || call->to == return_address)
        return true;
    if (stack->frames.count == THREAD_STACK_MAX_DEPTH)
        stack->frames.count = 0;
    return vec_push(
        &stack->frames,
        (struct stack_frame){return_address, .ended_tracing = call->flags & FLOW_TRACE_END});
}

/* The index is not told when a frame is left, so each of its entries is checked before use. */
static bool index_has(const struct thread_stack *stack, uint64_t address)
{
    size_t depth = (uintptr_t)map_get(&stack->depths, address);
    return depth && depth <= stack->frames.count && stack->frames.items[depth - 1].is_indexed &&
           stack->frames.items[depth - 1].return_address == address;
}

/* Indexes the frames from `first` on. Returns false if memory ran out. */
static bool index_frames(struct thread_stack *stack, size_t first)
{
    for (size_t i = first; i < stack->frames.count; i++) {
        struct stack_frame *frame = &stack->frames.items[i];
        if (!index_has(stack, frame->return_address) &&
            /* NOLINTNEXTLINE(performance-no-int-to-ptr): a number, never followed */
            !map_put(&stack->depths, frame->return_address, (void *)(i + 1)))
            return false;
        frame->is_indexed = true;
    }
    return true;
}

/*
 * Closes the innermost call that returns to `address`, if there is one, and all calls inside it.
 * Often there is none, as after each system call. So that a deep stack is not searched in vain
 * again and again, the frames that a search has passed are indexed. Returns false if memory ran
 * out.
 */
static bool close_calls_to(struct thread_stack *stack, uint64_t address)
{
    bool is_in_index = index_has(stack, address);
    size_t depth = stack->frames.count;
    for (; depth > 0 && (is_in_index || !stack->frames.items[depth - 1].is_indexed); depth--) {
        if (stack->frames.items[depth - 1].return_address == address) {
            stack->frames.count = depth - 1;
            return true;
        }
    }
    return stack->frames.count - depth < FEWEST_INDEXED || index_frames(stack, depth);
}

bool thread_stack_take(struct thread_stack *stack, uint64_t segment,
                       const struct taken_branch *branch)
{
    thread_stack_enter_segment(stack, segment);
    if (stack->branches.capacity)
        last_branches_add(&stack->branches, branch);
    if (!stack->follows_calls)
        return true;

    if (branch->flags & FLOW_CALL)
        return open_call(stack, branch);
    if (branch->flags & (FLOW_RETURN | FLOW_TRACE_BEGIN) && !close_calls_to(stack, branch->to))
        return false;
    while (branch->flags & FLOW_TRACE_BEGIN && stack->frames.count &&
           vec_last(&stack->frames)->ended_tracing)
        stack->frames.count--;
    return true;
}

/* A call chain that is being written. */
struct chain {
    uint64_t *entries;
    size_t count;
    size_t capacity;
};

/* Adds an address, after a marker if it changes sides. Returns false if that does not fit. */
static bool chain_add(struct chain *chain, uint64_t address)
{
    bool in_kernel = is_kernel_address(address);
    bool needs_marker =
        chain->count == 0 || in_kernel != is_kernel_address(chain->entries[chain->count - 1]);
    if (chain->count + needs_marker >= chain->capacity)
        return false;
    if (needs_marker)
        chain->entries[chain->count++] = in_kernel ? PERF_CONTEXT_KERNEL : PERF_CONTEXT_USER;
    chain->entries[chain->count++] = address;
    return true;
}

/* Adds as many of the outermost `depth` calls as fit, from the inside out. */
static size_t chain_finish(struct chain *chain, const struct thread_stack *stack, size_t depth)
{
    while (depth > 0 && chain_add(chain, stack->frames.items[depth - 1].return_address))
        depth--;
    return chain->count;
}

size_t thread_stack_call_chain(const struct thread_stack *stack, uint64_t ip, size_t capacity,
                               uint64_t *entries)
{
    struct chain chain = {.entries = entries, .capacity = capacity};
    chain_add(&chain, ip);
    return chain_finish(&chain, stack, stack->frames.count);
}

size_t thread_stack_late_call_chain(const struct thread_stack *stack, uint64_t ip, size_t capacity,
                                    uint64_t *entries)
{
    /* The trace has run on into the interrupt that took the sample, whose frames are left out. */
    size_t depth = stack->frames.count;
    for (; depth > 0; depth--) {
        uint64_t address = stack->frames.items[depth - 1].return_address;
        if (address == ip || !is_kernel_address(address))
            break;
    }
    struct chain chain = {.entries = entries, .capacity = capacity};
    if (depth == 0)
        chain_add(&chain, ip);
    return chain_finish(&chain, stack, depth);
}
