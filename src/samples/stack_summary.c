#include "samples/stack_summary.h"

struct kept_branch {
    struct taken_branch branch;
    uint64_t segment;
};

struct kept_span {
    const struct batch *batch;
    const struct mark *mark;
};

struct thread_summary {
    struct origin origin; /* Only its thread and its CPU count. */

    /* Those from `first_open` on are plain calls, which a return may yet remove. */
    VEC(struct kept_branch) branches;
    size_t first_open;
    size_t most_branches;

    /* The last spans of the job, newest first, as far back as the last branches reach. */
    VEC(struct kept_span) tail;
    size_t tail_branches;
    struct thread_stack after_tail; /* What they make of an empty stack, without its calls. */
    uint64_t first_tail_segment;
    bool tail_starts_afresh; /* A branch of theirs is in another segment than the one before. */

    /* The stack before the job. Its frames are the innermost ones, from the inside out. */
    VEC(struct stack_frame) frames;
    size_t depth;
    uint64_t segment;
    struct last_branches last_branches;
};

void stack_summary_deinit(struct stack_summary *summary)
{
    vec_for_each (thread, &summary->threads) {
        vec_deinit(&(*thread)->branches);
        vec_deinit(&(*thread)->tail);
        last_branches_deinit(&(*thread)->after_tail.branches);
        vec_deinit(&(*thread)->frames);
        last_branches_deinit(&(*thread)->last_branches);
        free(*thread);
    }
    vec_deinit(&summary->threads);
    map_deinit(&summary->by_key);
}

/* Returns NULL if memory ran out. */
static struct thread_summary *thread_of(struct stack_summary *summary,
                                        const struct sampler *sampler, uint32_t stream,
                                        const struct trace_context *context)
{
    const struct thread_stacks *stacks = &sampler->stacks;
    struct origin origin = origin_of_context(sampler->setup->recording, stream, context, 0);
    uint64_t key = thread_stack_key(&origin);
    struct thread_summary *thread = map_get(&summary->by_key, key);
    if (thread)
        return thread;
    if (summary->used == summary->threads.count) {
        if (!vec_reserve(&summary->threads, 1) || !(thread = calloc(1, sizeof(*thread))))
            return NULL;
        summary->threads.items[summary->threads.count++] = thread;
        if (!last_branches_init(&thread->after_tail.branches, stacks->branch_capacity,
                                stacks->mispredicts_all) ||
            !last_branches_init(&thread->last_branches, stacks->branch_capacity, false))
            return NULL;
    }
    thread = summary->threads.items[summary->used++];
    thread->origin = origin;
    thread->tail.count = thread->tail_branches = 0;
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

static bool has_branch_step(const struct mark *mark)
{
    return mark->step && mark->step->kinds & STEP_BRANCH;
}

static bool add_span(struct thread_summary *thread, const struct decode_setup *setup,
                     const struct batch *batch, const struct mark *mark)
{
    const struct trace_context context = *mark->context;
    if (has_branch_step(mark) && !add_branch(thread, context.segment, branch_of_step(mark->step)))
        return false;
    struct flow_cursor flow = flow_of_span(setup->blocks, batch, mark);
    for (struct flow_run run; flow_next(&flow, &run);) {
        if (run.taken && !add_branch(thread, context.segment, branch_of_run(&run, context.flags)))
            return false;
    }
    return true;
}

/* Most spans of a slice have the context of the one beside them. It starts as zeros. */
struct recent_thread {
    const struct trace_context *context;
    struct thread_summary *thread;
};

/* Returns NULL if memory ran out. */
static ALWAYS_INLINE struct thread_summary *thread_of_span(struct stack_summary *summary,
                                                           const struct sampler *sampler,
                                                           uint32_t stream, const struct mark *mark,
                                                           struct recent_thread *recent)
{
    if (!recent->thread || mark->context != recent->context)
        *recent = (struct recent_thread){mark->context,
                                         thread_of(summary, sampler, stream, mark->context)};
    return recent->thread;
}

static bool add_calls(struct stack_summary *summary, const struct sampler *sampler,
                      const struct slice *slice)
{
    const struct batch *batch = &slice->batch->batch;
    struct recent_thread recent = {0};
    for (uint32_t i = slice->first; i < slice->end; i++) {
        const struct mark *mark = &batch->marks.items[i];
        if (span_is_empty(mark))
            continue;
        struct thread_summary *thread =
            thread_of_span(summary, sampler, slice->stream, mark, &recent);
        if (!thread || !add_span(thread, sampler->setup, batch, mark))
            return false;
    }
    return true;
}

/* Returns how many branches a span takes, or `most` if that is fewer. */
static size_t count_branches(const struct decode_setup *setup, struct kept_span span, size_t most)
{
    size_t count = has_branch_step(span.mark);
    struct flow_cursor flow = flow_of_span(setup->blocks, span.batch, span.mark);
    if (setup->options.only_addresses)
        return MIN(count + (size_t)(flow.end - flow.next) / BRANCH_ENDS_WORDS, most);
    for (struct flow_run run; count < most && flow_next(&flow, &run);)
        count += run.taken;
    return count;
}

/* Adds a slice's spans to the tails that are still too short. Returns false if memory ran out. */
static bool extend_tails(struct stack_summary *summary, const struct sampler *sampler,
                         const struct slice *slice)
{
    const struct batch *batch = &slice->batch->batch;
    struct recent_thread recent = {0};
    for (uint32_t i = slice->end; i-- > slice->first;) {
        struct kept_span span = {batch, &batch->marks.items[i]};
        if (span_is_empty(span.mark))
            continue;
        struct thread_summary *thread =
            thread_of_span(summary, sampler, slice->stream, span.mark, &recent);
        if (!thread)
            return false;
        size_t missing = sampler->stacks.branch_capacity - thread->tail_branches;
        size_t count = missing ? count_branches(sampler->setup, span, missing) : 0;
        thread->tail_branches += count;
        if (count && !vec_push(&thread->tail, span))
            return false;
    }
    return true;
}

static void follow_tail(struct thread_summary *thread, const struct decode_setup *setup)
{
    struct thread_stack *stack = &thread->after_tail;
    stack->branches.count = 0;
    thread->tail_starts_afresh = false;
    if (thread->tail.count)
        thread->first_tail_segment = stack->segment =
            vec_last(&thread->tail)->mark->context->segment;
    for (size_t i = thread->tail.count; i--;) {
        const struct kept_span *span = &thread->tail.items[i];
        const struct trace_context *context = span->mark->context;
        thread->tail_starts_afresh |= thread_stack_starts_afresh(stack, context->segment);
        thread_stack_enter_segment(stack, context->segment);
        if (has_branch_step(span->mark)) {
            struct taken_branch branch = branch_of_step(span->mark->step);
            last_branches_add(&stack->branches, &branch);
        }
        last_branches_add_flow(&stack->branches, setup, span->batch, span->mark);
    }
}

struct error *stack_summary_make(struct stack_summary *summary, const struct sampler *sampler,
                                 const struct slice_list *slices)
{
    map_deinit(&summary->by_key);
    summary->used = 0;
    vec_for_each (slice, &slices->slices) {
        if (slice->batch && sampler->stacks.follows_calls)
            TRY_ALLOC(add_calls(summary, sampler, slice));
    }
    if (!sampler->stacks.branch_capacity)
        return NULL;
    for (size_t i = slices->slices.count; i--;) {
        if (slices->slices.items[i].batch)
            TRY_ALLOC(extend_tails(summary, sampler, &slices->slices.items[i]));
    }
    for (size_t i = 0; i < summary->used; i++)
        follow_tail(summary->threads.items[i], sampler->setup);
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

static bool apply_calls(struct thread_summary *thread, struct thread_stack *stack, size_t visible)
{
    bool has_old_frames = true;
    if (!keep_visible_frames(thread, stack, visible))
        return false;
    vec_for_each (kept, &thread->branches) {
        has_old_frames &= !thread_stack_starts_afresh(stack, kept->segment);
        if (!thread_stack_take(stack, kept->segment, &kept->branch) ||
            (has_old_frames && !keep_visible_frames(thread, stack, visible)))
            return false;
    }
    return true;
}

static bool apply_thread(struct thread_summary *thread, struct thread_stacks *stacks,
                         size_t visible)
{
    struct thread_stack *stack = thread_stacks_get(stacks, &thread->origin);
    thread->frames.count = thread->last_branches.count = 0;
    thread->depth = stack->frames.count;
    thread->segment = stack->segment;
    if (stack->branches.capacity)
        last_branches_add_all(&thread->last_branches, &stack->branches);
    if (!stack->branches.capacity || !thread->tail.count)
        return apply_calls(thread, stack, visible);

    bool starts_afresh =
        thread->tail_starts_afresh || thread_stack_starts_afresh(stack, thread->first_tail_segment);
    if (!apply_calls(thread, stack, visible))
        return false;
    /* That has added only some of the job's branches. */
    stack->branches.count = 0;
    if (!starts_afresh)
        last_branches_add_all(&stack->branches, &thread->last_branches);
    last_branches_add_all(&stack->branches, &thread->after_tail.branches);
    stack->segment = thread->after_tail.segment;
    return true;
}

struct error *stack_summary_apply(struct stack_summary *summary, struct thread_stacks *stacks,
                                  size_t visible, bool *is_applied)
{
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
        if (stack->branches.capacity)
            last_branches_add_all(&stack->branches, &thread->last_branches);
        while (count > 0)
            stack->frames.items[stack->frames.count++] = thread->frames.items[--count];
    }
    return NULL;
}
