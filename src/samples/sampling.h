/* What the sampler's parts share: the place in a slice that is being sampled. */
#ifndef PTSCOPE_SAMPLES_SAMPLING_H
#define PTSCOPE_SAMPLES_SAMPLING_H

#include "samples/sampler.h"

struct sampling {
    struct sampler *sampler;
    const struct itrace *itrace;
    struct sample_list *list;
    struct thread_stacks *stacks;
    uint32_t stream;
    const struct trace_context *context;
    const struct origin *origin;
    bool is_selected;
    struct thread_stack *stack; /* NULL unless stacks are followed. */
};

/* These are in sampler.c. If memory runs out they mark the list, and return NULL or false. */
bool sampling_move_to(struct sampling *sampling, struct origin origin);
struct sample_detail *sampling_detail(struct sampling *sampling, const struct step *step);
void sampling_add_call_chain(struct sampling *sampling, uint64_t ip, size_t capacity, bool is_late,
                             struct perf_sample *fields);
void sampling_add_branches(struct sampling *sampling, uint64_t ip, bool is_late,
                           struct perf_sample *fields);
void sampling_add_stacks(struct sampling *sampling, uint64_t ip, struct sample_detail *detail);

/* This is in flow_samples.c. It may go on to spans before `end`, and returns the last it took. */
const struct mark *sample_flow(struct sampling *sampling, const struct batch *batch,
                               const struct mark *mark, const struct mark *end);

/* These are in step_samples.c and record_samples.c. */
void sample_step(struct sampling *sampling, const struct step *step);

MUST_USE struct error *sample_record(struct sampling *sampling, uint32_t epoch);

static inline uint64_t time_of_mark(const struct decode_setup *setup, const struct mark *mark)
{
    return setup->is_timed ? ticks_to_time(&setup->conversion, mark->time) : 0;
}

/* Gives the sampling a new origin that starts as a copy of `old`, and returns it. */
static inline struct origin *sampling_renew_origin(struct sampling *sampling,
                                                   const struct origin *old)
{
    struct origin *origin = sample_list_reserve(sampling->list, sizeof(*origin));
    if (origin) {
        *origin = *old;
        sampling->origin = origin;
    }
    return origin;
}

/* Changes only the origin's time. Returns false if memory ran out. */
static inline bool sampling_move_in_time(struct sampling *sampling, uint64_t time)
{
    struct origin *origin = sampling_renew_origin(sampling, sampling->origin);
    if (origin)
        origin->time = time;
    return origin != NULL;
}

/* Adds a sample field by field, since copying a struct so soon after its parts would stall. */
static ALWAYS_INLINE void sampling_push(struct sampling *sampling, struct sample sample)
{
    struct sample_list *list = sampling->list;
    if (unlikely(!vec_reserve(&list->samples, 1))) {
        list->failed = true;
        return;
    }
    struct sample *added = &list->samples.items[list->samples.count++];
    added->kind = sample.kind;
    added->first = sample.first;
    added->count = sample.count;
    added->flags = sample.flags;
    added->depth = sample.depth;
    added->ip = sample.ip;
    added->addr = sample.addr;
    added->origin = sampling->origin;
    added->block = sample.block;
    added->detail = sample.detail;
}

static inline uint32_t sampling_depth(const struct sampling *sampling)
{
    return sampling->stack ? thread_stack_depth(sampling->stack) : 0;
}

/* Applies a branch to the thread's stack, if that is followed, and returns the new depth. */
static inline uint32_t sampling_follow_branch(struct sampling *sampling,
                                              const struct taken_branch *branch)
{
    if (!sampling->stack)
        return 0;
    if (!thread_stack_take(sampling->stack, sampling->context->segment, branch))
        sampling->list->failed = true;
    return thread_stack_depth(sampling->stack);
}

static inline bool sampling_wants_branch(const struct sampling *sampling, uint32_t flags)
{
    uint32_t filter = sampling->sampler->branch_filter;
    return sampling->itrace->branches && (!filter || flags & filter);
}

#endif
