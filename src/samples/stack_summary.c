#include "samples/stack_summary.h"

#include <assert.h>

struct kept_branch {
    struct taken_branch branch;
    uint64_t segment;
};

struct thread_summary {
    struct origin origin; /* Only its thread and its CPU count. */

    /* Those from `first_open` on are plain calls, which a return may yet remove. */
    VEC(struct kept_branch) branches;
    size_t first_open;
    size_t most_branches;

    /* The stack before the job. Its frames are the innermost ones, from the inside out. */
    VEC(struct stack_frame) frames;
    size_t depth;
    uint64_t segment;
};

void stack_summary_deinit(struct stack_summary *summary)
{
    vec_for_each (thread, &summary->threads) {
        vec_deinit(&(*thread)->branches);
        vec_deinit(&(*thread)->frames);
        free(*thread);
    }
    vec_deinit(&summary->threads);
    map_deinit(&summary->by_key);
}

/* Returns NULL if memory ran out. */
static struct thread_summary *thread_of(struct stack_summary *summary, const struct origin *origin)
{
    uint64_t key = thread_stack_key(origin);
    struct thread_summary *thread = map_get(&summary->by_key, key);
    if (thread)
        return thread;
    if (summary->used == summary->threads.count) {
        if (!vec_reserve(&summary->threads, 1) || !(thread = calloc(1, sizeof(*thread))))
            return NULL;
        summary->threads.items[summary->threads.count++] = thread;
    }
    thread = summary->threads.items[summary->used++];
    thread->origin = *origin;
    thread->branches.count = thread->first_open = thread->most_branches = 0;
    return map_put(&summary->by_key, key, thread) ? thread : NULL;
}

/* Returns false if memory ran out. */
static ALWAYS_INLINE bool add_branch(struct thread_summary *thread, uint64_t segment,
                                     struct taken_branch branch)
{
    size_t count = thread->branches.count;
    const struct kept_branch *last = count ? vec_last(&thread->branches) : NULL;
    bool has_open_call = count > thread->first_open;
    /* A branch in a new segment may empty the stack, whatever else it does. */
    bool is_plain = likely(last && last->segment == segment);
    if (is_plain && branch_leaves_stack(&branch))
        return true;
    if (is_plain && has_open_call && branch_returns_to(&branch, return_address_of(&last->branch))) {
        thread->branches.count--;
        return true;
    }
    if (!is_plain || !branch_is_plain_call(&branch))
        thread->first_open = count + 1;
    thread->most_branches = MAX(thread->most_branches, count + 1);
    return vec_push(&thread->branches, (struct kept_branch){branch, segment});
}

static bool add_span(struct thread_summary *thread, const struct decode_setup *setup,
                     const struct batch *batch, const struct mark *mark)
{
    const struct trace_context context = *mark->context;
    if (mark->step && mark->step->kinds & STEP_BRANCH &&
        !add_branch(thread, context.segment, branch_of_step(mark->step)))
        return false;
    struct flow_cursor flow = flow_of_span(setup->blocks, batch, mark);
    for (struct flow_run run; flow_next(&flow, &run);) {
        if (run.taken && !add_branch(thread, context.segment, branch_of_run(&run, context.flags)))
            return false;
    }
    return true;
}

static bool add_slice(struct stack_summary *summary, const struct decode_setup *setup,
                      const struct slice *slice)
{
    const struct batch *batch = &slice->batch->batch;
    const struct trace_context *context = NULL;
    struct thread_summary *thread = NULL;
    for (uint32_t i = slice->first; i < slice->end; i++) {
        const struct mark *mark = &batch->marks.items[i];
        if (span_is_empty(mark))
            continue;
        if (!thread || mark->context != context) {
            context = mark->context;
            struct origin origin = origin_of_context(setup->recording, slice->stream, context, 0);
            thread = thread_of(summary, &origin);
        }
        if (!thread || !add_span(thread, setup, batch, mark))
            return false;
    }
    return true;
}

struct error *stack_summary_make(struct stack_summary *summary, const struct decode_setup *setup,
                                 const struct slice_list *slices)
{
    map_deinit(&summary->by_key);
    summary->used = 0;
    vec_for_each (slice, &slices->slices) {
        if (slice->batch)
            TRY_ALLOC(add_slice(summary, setup, slice));
    }
    return NULL;
}

/* Copies more of the stack's old frames, which a return has left in place. */
static bool keep_visible_frames(struct thread_summary *thread, const struct thread_stack *stack,
                                size_t visible)
{
    size_t lowest = stack->frames.count - MIN(stack->frames.count, visible);
    while (thread->depth - thread->frames.count > lowest) {
        struct stack_frame frame = stack->frames.items[thread->depth - thread->frames.count - 1];
        frame.is_indexed = false;
        if (!vec_push(&thread->frames, frame))
            return false;
    }
    return true;
}

static bool apply_thread(struct thread_summary *thread, struct thread_stacks *stacks,
                         size_t visible)
{
    struct thread_stack *stack = thread_stacks_get(stacks, &thread->origin);
    thread->frames.count = 0;
    thread->depth = stack->frames.count;
    thread->segment = stack->segment;
    bool has_old_frames = true;
    if (!keep_visible_frames(thread, stack, visible))
        return false;
    vec_for_each (kept, &thread->branches) {
        has_old_frames &= !thread_stack_starts_afresh(stack, kept->segment);
        if (!thread_stack_take(stacks, stack, kept->segment, &kept->branch) ||
            (has_old_frames && !keep_visible_frames(thread, stack, visible)))
            return false;
    }
    return true;
}

struct error *stack_summary_apply(struct stack_summary *summary, struct thread_stacks *stacks,
                                  size_t visible, bool *is_applied)
{
    assert(stacks->branch_capacity == 0);
    *is_applied = false;
    for (size_t i = 0; i < summary->used; i++) {
        const struct thread_summary *thread = summary->threads.items[i];
        const struct thread_stack *stack = thread_stacks_get(stacks, &thread->origin);
        TRY_ALLOC(stack);
        if (stack->frames.count + thread->most_branches > THREAD_STACK_MAX_DEPTH)
            return NULL;
    }
    *is_applied = true;
    for (size_t i = 0; i < summary->used; i++)
        TRY_ALLOC(apply_thread(summary->threads.items[i], stacks, visible));
    return NULL;
}

struct error *stack_summary_restore(const struct stack_summary *summary,
                                    struct thread_stacks *copies)
{
    for (size_t i = 0; i < summary->used; i++) {
        const struct thread_summary *thread = summary->threads.items[i];
        struct thread_stack *stack = thread_stacks_get(copies, &thread->origin);
        size_t count = thread->frames.count;
        TRY_ALLOC(stack && vec_reserve(&stack->frames, count));
        stack->segment = thread->segment;
        stack->omitted = thread->depth - count;
        while (count > 0)
            stack->frames.items[stack->frames.count++] = thread->frames.items[--count];
    }
    return NULL;
}
