#include "samples/sampling.h"

/* This many branches, the kernel's included, can lie between an event and its sample. */
enum {
    LATE_KERNEL_BRANCHES = 1024
};

static bool follows_calls(const struct sample_options *options)
{
    return options->wants_depth || options->itrace.call_chains || options->itrace.add_call_chains;
}

static bool follows_branches(const struct itrace *itrace)
{
    return itrace->branch_stacks || itrace->add_branch_stacks;
}

static bool ignores_jumps(const struct sample_options *options)
{
    const struct itrace *itrace = &options->itrace;
    return (!itrace->branches || itrace->only_calls || itrace->only_returns) &&
           !follows_branches(itrace) && !options->wants_whole_flow;
}

struct decode_options sampler_needs(const struct sample_options *options)
{
    const struct itrace *itrace = &options->itrace;
    bool needs_branches = itrace->branches || follows_calls(options) || follows_branches(itrace);
    uint32_t wanted =
        (needs_branches ? STEP_BRANCH : 0U) |
        (itrace->instructions || itrace->cycles ? STEP_INSTRUCTION : 0U) |
        (itrace->transactions ? STEP_TRANSACTION : 0U) | (itrace->ptwrites ? STEP_PTWRITE : 0U) |
        (itrace->power ? STEP_POWER : 0U) | (itrace->pebs ? STEP_PEBS : 0U) |
        (itrace->events ? STEP_EVENT | STEP_IFLAG : 0U) | (itrace->errors ? STEP_ERROR : 0U) |
        (options->wants_pauses ? STEP_MAINTENANCE : 0U);
    return (struct decode_options){
        .wanted = wanted,
        .period = itrace->period,
        .period_unit = itrace->period_unit,
        .depth = MIN(itrace->quick, (unsigned)DECODE_PSBS),
        .only_calls = ignores_jumps(options),
        .only_addresses = follows_branches(itrace) && !itrace->branches &&
                          !follows_calls(options) && !options->wants_whole_flow,
        .undated_flow = !itrace->branches,
        /* Skipping always depends on the order. For stacks and errors, see order_check.h. */
        .any_order = options->ignores_order && !itrace->skip,
        .steps_only = itrace->skip || itrace->log,
        .count_cycles = options->wants_ipc || itrace->cycles,
        .approximate_cycles = itrace->approximate_cycles,
        .ignore_time = itrace->ignore_time,
        .ticks_are_time = itrace->ticks_are_time,
        .ranges = options->selection.times.items,
        .range_count = options->selection.times.count,
    };
}

static unsigned branch_capacity(const struct recording *recording, const struct itrace *itrace)
{
    if (!follows_branches(itrace))
        return 0;
    if (!itrace->add_branch_stacks)
        return itrace->branch_stack_size;
    return itrace->branch_stack_size +
           (recording->pt_event->attr.exclude_kernel ? 1 : LATE_KERNEL_BRANCHES);
}

/* A stream that is not shown still counts for skipping, and breaks ties between those that are. */
static bool can_skip_streams(const struct decode_setup *setup, const struct sample_options *options)
{
    size_t shown = 0;
    for (size_t i = 0; i < setup->recording->stream_count && shown < 2; i++) {
        const struct stream *stream = &setup->recording->streams[i];
        shown += selection_holds_cpu(&options->selection, stream->cpu) &&
                 selection_may_hold_threads_of(&options->selection, setup, stream);
    }
    return !options->itrace.skip && (shown < 2 || !setup->is_timed);
}

struct error *sampler_init(const struct decode_setup *setup, const struct sample_options *options,
                           struct sampler *sampler)
{
    const struct recording *recording = setup->recording;
    const struct itrace *itrace = &options->itrace;
    *sampler = (struct sampler){.setup = setup, .options = options};
    sampler->branch_filter = (itrace->only_calls ? FLOW_CALL | FLOW_ASYNC | FLOW_TRACE_END : 0U) |
                             (itrace->only_returns ? FLOW_RETURN | FLOW_TRACE_BEGIN : 0U);

    if (recording->pt_event) {
        sampler->checks_order = setup->options.any_order && recording->stream_count > 1;
        sampler->skips_streams = can_skip_streams(setup, options);
        sampler->stacks.follows_calls = follows_calls(options);
        sampler->stacks.branch_capacity = branch_capacity(recording, itrace);
        sampler->stacks.mispredicts_all = setup->options.settings.mispredict_all;
        sampler->follows_stacks = sampler->stacks.follows_calls || sampler->stacks.branch_capacity;
        bool counts = itrace->skip || setup->options.count_cycles;
        sampler->is_sequential = sampler->follows_stacks || counts;
        sampler->needs_only_stacks = sampler->follows_stacks && !counts &&
                                     !perf_file_find_record(recording->file, PERF_RECORD_SAMPLE);
    }
    for (size_t i = 0; i < recording->file->event_count; i++)
        sampler->is_sequential |=
            (recording->file->events[i].attr.sample_type & PERF_SAMPLE_READ) != 0;

    sampler->streams =
        arena_alloc(&sampler->arena, recording->stream_count * sizeof(*sampler->streams));
    return sampler->streams ? NULL : error_no_memory();
}

void sampler_deinit(struct sampler *sampler)
{
    order_check_deinit(&sampler->order);
    thread_stacks_deinit(&sampler->stacks);
    map_deinit(&sampler->counter_values);
    arena_deinit(&sampler->arena);
}

size_t sampler_visible_frames(const struct sampler *sampler)
{
    const struct itrace *itrace = &sampler->options->itrace;
    return itrace->call_chains ? itrace->call_chain_size : 0;
}

bool sampler_needs_stream(const struct sampler *sampler, const struct stream *stream)
{
    const struct itrace *itrace = &sampler->options->itrace;
    const struct selection *selection = &sampler->options->selection;
    if (itrace->is_off || !selection_holds_cpu(selection, stream->cpu))
        return false;
    return !sampler->skips_streams || sampler->options->selects_later ||
           selection_may_hold_threads_of(selection, sampler->setup, stream);
}

static bool is_selected(const struct sampling *sampling)
{
    const struct sample_options *options = sampling->sampler->options;
    return options->selects_later || selection_holds(&options->selection, sampling->origin);
}

bool sampling_move_to(struct sampling *sampling, struct origin origin)
{
    struct sampler *sampler = sampling->sampler;
    if (!sampling_renew_origin(sampling, &origin))
        return false;
    sampling->is_selected = is_selected(sampling);
    if (sampler->follows_stacks) {
        sampling->stack = thread_stacks_get(sampling->stacks, sampling->origin);
        sampling->list->failed |= !sampling->stack;
    }
    return !sampling->list->failed;
}

struct sample_detail *sampling_detail(struct sampling *sampling, const struct step *step)
{
    struct sample_detail *detail = sample_list_alloc(sampling->list, sizeof(*detail));
    if (detail) {
        detail->fields.period = 1;
        detail->step = step;
        detail->stream = sampling->stream;
    }
    return detail;
}

void sampling_add_call_chain(struct sampling *sampling, uint64_t ip, size_t capacity, bool is_late,
                             struct perf_sample *fields)
{
    /* Each frame may need a marker. */
    capacity = MIN(capacity, 2 * (thread_stack_depth(sampling->stack) + (size_t)1));
    uint64_t *chain = sample_list_alloc(sampling->list, capacity * sizeof(*chain));
    if (!chain)
        return;
    size_t count = is_late ? thread_stack_late_call_chain(sampling->stack, ip, capacity, chain)
                           : thread_stack_call_chain(sampling->stack, ip, capacity, chain);
    fields->callchain = (struct perf_array){(const uint8_t *)chain, count};
}

void sampling_add_branches(struct sampling *sampling, uint64_t ip, bool is_late,
                           struct perf_sample *fields)
{
    const struct last_branches *last = &sampling->stack->branches;
    size_t capacity = MIN((size_t)sampling->itrace->branch_stack_size, last->count);
    struct perf_branch_entry *branches =
        sample_list_reserve(sampling->list, capacity * sizeof(*branches));
    if (!branches)
        return;
    size_t count = is_late ? last_branches_get_late(last, ip, capacity, branches)
                           : last_branches_get(last, capacity, branches);
    fields->branches = (struct perf_array){(const uint8_t *)branches, count};
}

void sampling_add_stacks(struct sampling *sampling, uint64_t ip, struct sample_detail *detail)
{
    const struct itrace *itrace = sampling->itrace;
    if (itrace->call_chains)
        sampling_add_call_chain(sampling, ip, itrace->call_chain_size + 1U, false, &detail->fields);
    if (itrace->branch_stacks)
        sampling_add_branches(sampling, ip, false, &detail->fields);
}

/* Gives the sampling the origin of a span. Returns false if memory ran out. */
static bool enter_span(struct sampling *sampling, const struct mark *mark)
{
    const struct sampler *sampler = sampling->sampler;
    uint64_t time = time_of_mark(sampler->setup, mark);
    if (!sampling->origin || mark->context != sampling->context) {
        sampling->context = mark->context;
        return sampling_move_to(sampling, origin_of_context(sampler->setup->recording,
                                                            sampling->stream, mark->context, time));
    }
    if (time == sampling->origin->time)
        return true;
    if (!sampling_move_in_time(sampling, time))
        return false;
    if (sampler->options->selection.times.count)
        sampling->is_selected = is_selected(sampling);
    return true;
}

static void sample_spans(struct sampling *sampling, const struct slice *slice)
{
    const struct batch *batch = &slice->batch->batch;
    const struct mark *end = batch->marks.items + slice->end;
    for (const struct mark *mark = batch->marks.items + slice->first;
         mark < end && !sampling->list->failed; mark++) {
        if (span_is_empty(mark) || !enter_span(sampling, mark))
            continue;
        if (mark->step)
            sample_step(sampling, mark->step);
        if (mark->position != mark[1].position)
            mark = sample_flow(sampling, batch, mark, end);
    }
}

/* Keeps each part of a run that is in a selected place. */
static void keep_selected_instructions(struct sampling *sampling, struct sample run)
{
    const struct selection *selection = &sampling->sampler->options->selection;
    const uint8_t *sizes = block_source(sampling->sampler->setup->blocks, run.block)->sizes;
    const struct space *space = sample_space(&run);
    while (run.count) {
        struct sample kept = run;
        while (run.count && selection_holds_place(selection, space, run.ip))
            sample_run_take(&run, sizes);
        kept.count -= run.count;
        if (kept.count)
            sampling->list->failed |= !vec_push(&sampling->list->samples, kept);
        if (run.count)
            sample_run_take(&run, sizes);
    }
}

/* Filters the samples from `first` on. A run may split, so the kept ones gather at the end
 * first. */
static void keep_selected_places(struct sampling *sampling, size_t first)
{
    const struct selection *selection = &sampling->sampler->options->selection;
    struct sample_list *list = sampling->list;
    size_t end = list->samples.count;
    for (size_t i = first; i < end; i++) {
        struct sample sample = list->samples.items[i];
        if (sample.count)
            keep_selected_instructions(sampling, sample);
        else if (sample.kind > SAMPLE_RECORDED ||
                 selection_holds_place(selection, sample_space(&sample), sample.ip))
            list->failed |= !vec_push(&list->samples, sample);
    }
    size_t kept = list->samples.count - end;
    if (kept)
        memmove(&list->samples.items[first], &list->samples.items[end],
                kept * sizeof(struct sample));
    list->samples.count = first + kept;
}

struct error *sampler_add_slice(struct sampler *sampler, struct thread_stacks *stacks,
                                const struct slice *slice, struct sample_list *list)
{
    struct sampling sampling = {sampler, &sampler->options->itrace, list, stacks,
                                .stream = slice->stream};
    size_t first_sample = list->samples.count;
    if (slice->batch)
        sample_spans(&sampling, slice);
    for (uint32_t i = slice->first; !slice->batch && i < slice->end && !list->failed; i++)
        TRY(sample_record(&sampling, i));
    if (!sampler->options->selects_later && selection_limits_places(&sampler->options->selection))
        keep_selected_places(&sampling, first_sample);
    return list->failed ? error_no_memory() : NULL;
}
