/*
 * The samples of a span's flow. sample_any_flow() has the rules. sample_one_kind() and
 * sample_on_stack() give the same samples for the commonest options.
 */
#include "samples/sampling.h"

/* Fills a sample field by field, since copying a struct so soon after its parts would stall. */
static ALWAYS_INLINE void describe(const struct flow_run *run, enum sample_kind kind,
                                   const struct origin *origin, uint32_t flags,
                                   struct sample *sample)
{
    bool is_branch = kind == SAMPLE_BRANCH;
    sample->kind = (uint8_t)kind;
    sample->first = is_branch ? 0 : (uint8_t)run->first;
    sample->count = is_branch ? 0 : (uint8_t)run->count;
    sample->flags = (uint16_t)(flags | (is_branch ? flow_flags_of(run->block->kind) : 0));
    sample->depth = 0;
    sample->ip = is_branch ? run->end - run->block->last_size : run->ip;
    sample->addr = is_branch ? run->next : run->next & -(uint64_t)run->taken;
    sample->origin = origin;
    sample->block = run->block;
    sample->detail = NULL;
}

/* Makes one sample for each instruction, since a call chain starts with its sample's address. */
static void sample_with_stacks(struct sampling *sampling, struct sample sample)
{
    const uint8_t *sizes = block_source(sampling->sampler->setup->blocks, sample.block)->sizes;
    unsigned end = sample.first + sample.count;
    for (sample.count = 1; sample.first < end; sample.ip += sizes[sample.first++]) {
        struct sample_detail *detail = sampling_detail(sampling, NULL);
        if (!detail)
            return;
        sampling_add_stacks(sampling, sample.ip, detail);
        sample.detail = detail;
        sampling_push(sampling, sample);
    }
}

static ALWAYS_INLINE void take_branch(struct sampling *sampling, const struct flow_run *run)
{
    struct sample_list *list = sampling->list;
    if (!vec_reserve(&list->samples, 1)) {
        list->failed = true;
        return;
    }
    struct sample *sample = &list->samples.items[list->samples.count];
    describe(run, SAMPLE_BRANCH, sampling->origin, sampling->context->flags, sample);
    list->samples.count += sampling->is_selected && sampling_wants_branch(sampling, sample->flags);
    struct taken_branch branch = {sample->ip, sample->addr, sample->flags, run->block->last_size};
    sample->depth = sampling_follow_branch(sampling, &branch);
}

static ALWAYS_INLINE void sample_any_flow(struct sampling *sampling, struct flow_cursor flow,
                                          bool instructions)
{
    const struct itrace *itrace = sampling->itrace;
    bool has_stacks = itrace->call_chains || itrace->branch_stacks;
    bool branches = itrace->branches || sampling->stack;
    for (struct flow_run run; flow_next(&flow, &run);) {
        if (instructions) {
            struct sample sample;
            describe(&run, SAMPLE_INSTRUCTION, sampling->origin, sampling->context->flags, &sample);
            sample.depth = sampling_depth(sampling);
            if (has_stacks)
                sample_with_stacks(sampling, sample);
            else
                sampling_push(sampling, sample);
        }
        if (branches && run.taken)
            take_branch(sampling, &run);
    }
}

/* Samples every instruction or every branch. A branch that is not taken is written over. */
static ALWAYS_INLINE void sample_one_kind(struct sampling *sampling, struct flow_cursor flow,
                                          enum sample_kind kind)
{
    const struct origin *origin = sampling->origin;
    uint32_t flags = sampling->context->flags;
    struct sample_list *list = sampling->list;
    if (!vec_reserve(&list->samples, (size_t)(flow.end - flow.next))) {
        list->failed = true;
        return;
    }
    struct sample *next = list->samples.items + list->samples.count;
    for (struct flow_run run; flow_next(&flow, &run);
         next += kind == SAMPLE_INSTRUCTION || run.taken)
        describe(&run, kind, origin, flags, next);
    list->samples.count = (size_t)(next - list->samples.items);
}

/* Samples branches alone, while following a stack. A sample that is not wanted is written over. */
static void sample_on_stack(struct sampling *sampling, struct flow_cursor flow)
{
    const struct origin *origin = sampling->origin;
    const struct trace_context context = *sampling->context;
    struct thread_stack *stack = sampling->stack;
    struct sample_list *list = sampling->list;
    uint32_t wanted = sampling->is_selected && sampling->itrace->branches
                          ? sampling->sampler->branch_filter ?: FLOW_BRANCH
                          : 0;
    if (!vec_reserve(&list->samples, (size_t)(flow.end - flow.next))) {
        list->failed = true;
        return;
    }
    struct sample *next = list->samples.items + list->samples.count;
    for (struct flow_run run; flow_next(&flow, &run);) {
        if (!run.taken)
            continue;
        describe(&run, SAMPLE_BRANCH, origin, context.flags, next);
        struct taken_branch branch = {next->ip, next->addr, next->flags, run.block->last_size};
        if (unlikely(!thread_stack_take_plain(stack, context.segment, &branch)))
            sampling_follow_branch(sampling, &branch);
        next->depth = thread_stack_depth(stack);
        next += (branch.flags & wanted) != 0;
    }
    list->samples.count = (size_t)(next - list->samples.items);
}

static void keep_flow(struct sampling *sampling, struct flow_cursor flow)
{
    struct flow_cursor *kept = sample_list_alloc(sampling->list, sizeof(flow));
    if (kept && sampling->is_selected) {
        *kept = flow;
        sampling_push(sampling, (struct sample){SAMPLE_FLOW, .flow = kept,
                                                .flags = (uint16_t)sampling->context->flags});
    }
}

void sample_flow(struct sampling *sampling, const struct batch *batch, const struct mark *mark)
{
    const struct sampler *sampler = sampling->sampler;
    struct flow_cursor flow = flow_of_span(sampler->setup->blocks, batch, mark);
    bool instructions = sampler->setup->every_instruction && sampling->is_selected;
    bool branches = sampling->itrace->branches && sampling->is_selected;
    if (sampler->options->wants_whole_flow)
        keep_flow(sampling, flow);
    else if (instructions && !branches && !sampling->stack)
        sample_one_kind(sampling, flow, SAMPLE_INSTRUCTION);
    else if (branches && !instructions && !sampling->stack && !sampler->branch_filter)
        sample_one_kind(sampling, flow, SAMPLE_BRANCH);
    else if (instructions)
        sample_any_flow(sampling, flow, true);
    else if (sampling->stack)
        sample_on_stack(sampling, flow);
    else
        sample_any_flow(sampling, flow, false);
}
