/*
 * The samples of a span's flow. sample_any_flow() has the rules. sample_one_kind() and
 * sample_on_stack() give the same samples sooner, for the commonest options.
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
    struct taken_branch branch = branch_of_run(run, sampling->context->flags);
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

/* Samples the branches of one span that have a wanted flag, while following a stack. */
static ALWAYS_INLINE void sample_span_on_stack(struct sampling *sampling, const struct batch *batch,
                                               const struct mark *mark, uint32_t wanted)
{
    const struct decode_setup *setup = sampling->sampler->setup;
    const struct trace_context *context = sampling->context;
    struct thread_stack *stack = sampling->stack;
    struct sample_list *list = sampling->list;
    struct flow_cursor flow = flow_of_span(setup->blocks, batch, mark);
    bool is_dated = false;
    for (struct flow_run run; flow_next(&flow, &run);) {
        if (!run.taken)
            continue;
        struct taken_branch branch = branch_of_run(&run, context->flags);
        if (unlikely(!thread_stack_take_plain(stack, context->segment, &branch))) {
            struct taken_branch copy = branch; /* which lets the other stay in registers */
            sampling_follow_branch(sampling, &copy);
        }
        if (!(branch.flags & wanted))
            continue;
        if (!is_dated) {
            uint64_t time = time_of_mark(setup, mark);
            is_dated = time == sampling->origin->time || sampling_move_in_time(sampling, time);
        }
        struct sample *sample = &list->samples.items[list->samples.count++];
        describe(&run, SAMPLE_BRANCH, sampling->origin, context->flags, sample);
        sample->depth = thread_stack_depth(stack);
    }
}

/* Samples branches alone, and goes on through the spans that differ only in their times. */
static const struct mark *sample_on_stack(struct sampling *sampling, const struct batch *batch,
                                          const struct mark *mark, const struct mark *end)
{
    const struct sampler *sampler = sampling->sampler;
    struct sample_list *list = sampling->list;
    uint32_t wanted = sampling->is_selected && sampling->itrace->branches
                          ? sampler->branch_filter ?: FLOW_BRANCH
                          : 0;
    if (sampler->options->selection.times.count)
        end = mark + 1;
    if (wanted && !vec_reserve(&list->samples, end->position - mark->position)) {
        list->failed = true;
        return mark;
    }
    do
        sample_span_on_stack(sampling, batch, mark++, wanted);
    while (mark < end && !mark->step && mark->context == sampling->context);
    return mark - 1;
}

/* Takes a flow that is wanted only for the last branches. It has at least one. */
static void remember_branches(struct sampling *sampling, const struct batch *batch,
                              const struct mark *mark)
{
    struct thread_stack *stack = sampling->stack;
    thread_stack_enter_segment(stack, sampling->context->segment);
    if (stack->branches.capacity)
        last_branches_add_flow(&stack->branches, sampling->sampler->setup, batch, mark);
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

const struct mark *sample_flow(struct sampling *sampling, const struct batch *batch,
                               const struct mark *mark, const struct mark *end)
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
    else if (sampler->setup->options.only_addresses)
        remember_branches(sampling, batch, mark);
    else if (sampling->stack)
        return sample_on_stack(sampling, batch, mark, end);
    else
        sample_any_flow(sampling, flow, false);
    return mark;
}
