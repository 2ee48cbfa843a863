#include "samples/thread_stack.h"

void thread_stacks_deinit(struct thread_stacks *stacks)
{
    for (size_t i = 0; i < stacks->threads.capacity; i++) {
        struct thread_stack *stack = stacks->threads.slots[i].value;
        if (stack)
            vec_deinit(&stack->frames);
        free(stack);
    }
    map_deinit(&stacks->threads);
}

struct thread_stack *thread_stacks_get(struct thread_stacks *stacks, const struct origin *origin)
{
    /* The idle task is one thread by its id, but really one for each CPU. */
    const struct thread_view *thread = &origin->thread;
    uint32_t instance = (uint32_t)(thread->tid == 0 ? origin->cpu : thread->tid);
    uint64_t key = (uint64_t)thread->serial << 32 | instance;

    struct thread_stack *stack = map_get(&stacks->threads, key);
    if (stack)
        return stack;
    /* perf keeps nothing for an unknown thread, and the idle task's branches only with its calls.
     */
    bool is_kept = thread->tid != -1 && (thread->tid != 0 || stacks->follows_calls);
    size_t capacity = is_kept ? stacks->branch_capacity : 0;
    stack = calloc(1, sizeof(*stack) + capacity * sizeof(stack->ring[0]));
    if (!stack || !map_put(&stacks->threads, key, stack)) {
        free(stack);
        return NULL;
    }
    stack->branch_capacity = capacity;
    stack->follows_calls = is_kept && stacks->follows_calls;
    return stack;
}

static void return_to(struct thread_stack *stack, uint64_t address)
{
    for (size_t depth = stack->frames.count; depth-- > 0;) {
        if (stack->frames.items[depth].return_address == address) {
            stack->frames.count = depth;
            return;
        }
    }
}

static bool follow_call(struct thread_stack *stack, const struct taken_branch *branch)
{
    if (branch->flags & FLOW_CALL) {
        struct stack_frame frame = {branch->from + branch->size, branch->flags & FLOW_TRACE_END};
        if (stack->frames.count == THREAD_STACK_MAX_DEPTH)
            stack->frames.count = 0;
        return !branch->to || branch->to == frame.return_address || vec_push(&stack->frames, frame);
    }
    if (branch->flags & FLOW_TRACE_BEGIN) {
        /* A call that left the trace has returned unseen, or never will. */
        return_to(stack, branch->to);
        while (stack->frames.count && vec_last(&stack->frames)->ended_trace)
            stack->frames.count--;
    } else if (branch->flags & FLOW_RETURN && branch->from) {
        return_to(stack, branch->to);
    }
    return true;
}

bool thread_stack_take(const struct thread_stacks *stacks, struct thread_stack *stack,
                       uint64_t segment, const struct taken_branch *branch)
{
    if (unlikely(stack->segment != segment)) {
        if (stack->segment)
            stack->frames.count = stack->branch_count = 0;
        stack->segment = segment;
    }
    if (stack->branch_capacity) {
        stack->ring[stack->branch_count++ % stack->branch_capacity] = (struct perf_branch_entry){
            .from = branch->from,
            .to = branch->to,
            .mispred = stacks->mispredicts_all,
            .in_tx = (branch->flags & FLOW_IN_TRANSACTION) != 0,
            .abort = (branch->flags & FLOW_ABORT) != 0,
        };
    }
    return !stack->follows_calls || follow_call(stack, branch);
}

static uint64_t context_of(uint64_t address)
{
    return (uint64_t)(is_kernel_address(address) ? PERF_CONTEXT_KERNEL : PERF_CONTEXT_USER);
}

/* Appends the lowest `depth` frames, innermost first. `context` is the chain's latest marker. */
static size_t add_frames(const struct thread_stack *stack, size_t depth, uint64_t context,
                         size_t size, size_t capacity, uint64_t *chain)
{
    while (depth-- > 0) {
        uint64_t address = stack->frames.items[depth].return_address;
        bool needs_marker = context_of(address) != context;
        if (size + needs_marker >= capacity)
            break;
        if (needs_marker)
            chain[size++] = context = context_of(address);
        chain[size++] = address;
    }
    return size;
}

size_t thread_stack_call_chain(const struct thread_stack *stack, uint64_t ip, size_t capacity,
                               uint64_t *chain)
{
    if (capacity < 2)
        return 0;
    chain[0] = context_of(ip);
    chain[1] = ip;
    return add_frames(stack, stack->frames.count, chain[0], 2, capacity, chain);
}

size_t thread_stack_late_call_chain(const struct thread_stack *stack, uint64_t ip, size_t capacity,
                                    uint64_t *chain)
{
    /* The kernel's frames for the sampling interrupt lie above the one that it returns to. */
    size_t depth = stack->frames.count;
    for (; depth > 0; depth--) {
        uint64_t address = stack->frames.items[depth - 1].return_address;
        if (address == ip || !is_kernel_address(address))
            break;
    }
    size_t size = add_frames(stack, depth, 0, 0, capacity, chain);
    return size ? size : thread_stack_call_chain(stack, ip, MIN(capacity, 2U), chain);
}

static size_t branches_held(const struct thread_stack *stack)
{
    return MIN(stack->branch_count, stack->branch_capacity);
}

static const struct perf_branch_entry *branch_at(const struct thread_stack *stack, size_t age)
{
    return &stack->ring[(stack->branch_count - 1 - age) % stack->branch_capacity];
}

static size_t copy_branches(const struct thread_stack *stack, size_t age, size_t capacity,
                            struct perf_branch_entry *branches)
{
    size_t count = MIN(branches_held(stack) - age, capacity);
    for (size_t i = 0; i < count; i++)
        branches[i] = *branch_at(stack, age + i);
    return count;
}

size_t thread_stack_branches(const struct thread_stack *stack, size_t capacity,
                             struct perf_branch_entry *branches)
{
    return copy_branches(stack, 0, capacity, branches);
}

static bool precedes_sample(const struct thread_stack *stack, size_t age, uint64_t ip)
{
    const struct perf_branch_entry *branch = branch_at(stack, age);
    if (branch->to && !is_kernel_address(branch->to))
        return true;
    if (!is_kernel_address(ip))
        return false;
    return !is_kernel_address(branch->from) ||
           (age > 0 && branch->to <= ip && ip <= branch_at(stack, age - 1)->from);
}

size_t thread_stack_late_branches(const struct thread_stack *stack, uint64_t ip, size_t capacity,
                                  struct perf_branch_entry *branches)
{
    size_t age = 0;
    while (age < branches_held(stack) && !precedes_sample(stack, age, ip))
        age++;
    return copy_branches(stack, age, capacity, branches);
}
