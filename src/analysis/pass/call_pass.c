/* The pass that follows call stacks. See pass_run() in pass.h. */
#include <assert.h>

#include "analysis/core/code_range.h"
#include "analysis/core/switches.h"
#include "analysis/pass/batch_job.h"
#include "analysis/pass/missing.h"
#include "analysis/pass/pass.h"
#include "analysis/stacks/journal.h"
#include "analysis/stacks/resolver.h"
#include "perfdata/software.h"

/* The top two levels of a heap of streams hold those that run next, and are worth waking. */
enum {
    WAKE_AHEAD = 3
};

struct pass_stream {
    struct batch_job *job;  /* The batch being resolved, or NULL. */
    uint32_t next_op;       /* An index into the batch's ops. */
    uint32_t next_unpaired; /* An index into its list of unpaired ops. */
    bool resolves_pairs;    /* The paired ops before the next unpaired one are resolved too. */
    struct cost offset;     /* Added to a moment of the batch, gives that of the whole stream. */
    struct lead_in lead_in; /* What the next batch starts in the middle of. */
};

struct pass {
    const struct pass_options *options;
    const struct visitor *visitor;
    struct pass_totals *totals;
    struct decode_setup setup;
    struct batch_view common_view; /* The fields that the views of all batches share. */
    struct pipeline *pipeline;
    struct batch_source *source;
    struct site_table *sites; /* One for each worker. */
    struct function_runs runs;
    struct record_index records;
    struct missing_trace missing;
    struct switches switches;
    struct resolver *resolver;
    struct journal *journal; /* In a shard, ops reach the resolver through this. Else NULL. */
    struct pass_stream *streams;
    struct stream_heap waiting;
    struct pass_stream
        *exhausted; /* The stream whose batch was resolved last, and needs another. */
    uint64_t last_log_serial;
    uint64_t trace_size;
};

/*
 * A thread that has a stream of its own cannot be seen elsewhere during a pause, except by a child
 * that starts on its stack. A shard's segments go on across pauses by themselves.
 */
static bool may_pair_pauses(const struct pass *pass, const struct stream *stream)
{
    return pass->visitor->pairs && !pass->journal && !pass->options->settings.no_fast_paths &&
           !pass->setup.recording->pt.per_cpu && stream->tid > 0 &&
           !record_index_has_forks_or_losses(&pass->records, stream->tid);
}

static struct error *scan_job(void *context, unsigned worker, size_t stream,
                              struct shared_batch *batch)
{
    const struct pass *pass = context;
    struct job_scan scan = {pass->common_view, .sites = &pass->sites[worker], .runs = &pass->runs,
                            .has_other_workers = pass->options->pipeline.workers > 1};
    scan.view.stream = &pass->setup.recording->streams[stream];
    scan.options =
        (struct scan_options){pass->visitor->steps, may_pair_pauses(pass, scan.view.stream)};
    return batch_job_scan(batch, &scan);
}

/* Returns the index of the next op that must be resolved, or the number of ops if none is left. */
static uint32_t next_to_resolve(const struct pass *pass, const struct pass_stream *stream)
{
    const struct op_list *list = &stream->job->list;
    if (!pass->visitor->event)
        return (uint32_t)list->ops.count;
    if (stream->resolves_pairs)
        return stream->next_op;
    return stream->next_unpaired < list->unpaired.count
               ? list->unpaired.items[stream->next_unpaired]
               : (uint32_t)list->ops.count;
}

static bool is_next_unpaired(const struct pass_stream *stream, uint32_t op)
{
    const struct op_list *list = &stream->job->list;
    return stream->next_unpaired < list->unpaired.count &&
           list->unpaired.items[stream->next_unpaired] == op;
}

/* Returns an op if it is the next unpaired one and has been placed already, or else NULL. */
static const struct placed_op *find_placed(const struct pass_stream *stream, uint32_t op)
{
    const struct batch_job *job = stream->job;
    return job->placed.count && is_next_unpaired(stream, op)
               ? &job->placed.items[stream->next_unpaired]
               : NULL;
}

/* Returns where an op of the stream's batch lies or, given the number of ops, where that ends. */
static struct stream_position position_at(const struct pass *pass, size_t index, uint32_t op)
{
    const struct batch_job *job = pass->streams[index].job;
    const struct placed_op *placed = find_placed(&pass->streams[index], op);
    if (placed)
        return (struct stream_position){placed->merge_time, index};
    if (op < job->list.ops.count)
        return (struct stream_position){op_merge_time(&job->view, &job->list.ops.items[op]), index};
    const struct mark *mark = batch_job_last_mark(job);
    return (struct stream_position){mark ? mark->merge_time : 0, index};
}

/* Returns the earliest time at which the stream still has something to resolve. */
static struct stream_position position_of(const struct pass *pass, size_t index)
{
    return position_at(pass, index, next_to_resolve(pass, &pass->streams[index]));
}

static struct error *note_holes(struct pass *pass, const struct batch_job *job)
{
    vec_for_each (mark, &job->batch->batch.marks) {
        if (mark_is_hole(mark))
            TRY(missing_trace_add_hole(&pass->missing, job->view.stream, mark->merge_time,
                                       mark->step->offset));
    }
    return NULL;
}

/* Takes the stream's next batch, if it has one, and queues the stream for resolving. */
static struct error *start_batch(struct pass *pass, size_t index)
{
    const struct visitor *visitor = pass->visitor;
    struct pass_stream *stream = &pass->streams[index];
    assert(!stream->job);
    struct shared_batch *batch;
    TRY(batch_source_next(pass->source, index, &batch));
    if (!batch)
        return NULL;

    struct batch_job *job = stream->job = batch->attachment;
    job->delivery =
        (struct delivery){.visitor = visitor, .list = &job->list, .event.view = &job->view};
    stack_log_clear(&job->log, ++pass->last_log_serial);
    stream->next_op = stream->next_unpaired = 0;
    stream->resolves_pairs = visitor->in_order;
    function_runs_mark(&pass->runs, &job->unmarked);
    if (job->has_hole)
        TRY(note_holes(pass, job));
    if (visitor->batch && !visitor->ignores_lead_in) {
        job->view.lead_in = stream->lead_in;
        stream->lead_in =
            (struct lead_in){code_range_after(&job->view),
                             batch_clock_owed_after(&job->list.clock, job->view.lead_in.owed)};
    }
    if (visitor->batch && visitor->in_order)
        TRY(visitor->batch(visitor->context, 0, &job->view));
    return stream_heap_add(&pass->waiting, position_of(pass, index)) ? NULL : error_no_memory();
}

/* Gives a visitor that wants its events in order what has been resolved since the last call. */
static struct error *deliver_in_order(const struct pass *pass, struct pass_stream *stream)
{
    struct batch_job *job = stream->job;
    if (!pass->visitor->in_order || !pass->visitor->event)
        return NULL;
    TRY(deliver(&job->delivery, 0, &job->log, stream->next_op));
    job->log.entries.count = 0;
    return NULL;
}

/* Gives each thread that ran unseen before a time a gap, on a stream after the recording's own. */
static struct error *resolve_unseen_runs(struct pass *pass, uint64_t merge_time)
{
    size_t stream = pass->setup.recording->stream_count;
    for (const struct unseen_run *run;
         (run = missing_trace_take_run(&pass->missing, merge_time));) {
        struct batch_view view = pass->common_view;
        view.stream = pass->setup.recording->streams;
        struct mark mark = {.merge_time = run->ticks,
                            .context = &(struct trace_context){.thread = run->thread}};
        if (!mark_is_in_shard(&view, &mark))
            continue;
        struct thread_name name;
        struct op_context context = {.thread = mark_thread(&view, &mark, &name)};
        struct stack_op gap = {.kind = OP_GAP};
        struct stack_log log = {0};
        if (pass->journal)
            journal_decide(pass->journal, stream, &gap, &context, (struct cost){0}, &log);
        else
            resolver_decide(pass->resolver, stream, &gap, &context, (struct cost){0}, &log);
        assert(!log.entries.count);
        if (log.failed)
            return error_no_memory();
    }
    return NULL;
}

/* Whether the stream's ops up to its next unpaired one all come before those of other streams. */
static bool runs_alone_to_unpaired(const struct pass *pass, size_t index)
{
    const struct pass_stream *stream = &pass->streams[index];
    const struct op_list *list = &stream->job->list;
    if (stream->next_unpaired == list->unpaired.count)
        return false;
    /* The last need not be the latest: an op after a step has the time of its instruction. */
    uint32_t last = list->unpaired.items[stream->next_unpaired];
    for (uint32_t op = stream->next_op; pass->waiting.positions.count && op <= last; op++) {
        if (stream_heap_has_earlier(&pass->waiting, position_at(pass, index, op)))
            return false;
    }
    return true;
}

/* Whether the resolver must see the paired ops between an unpaired op and the next. */
static bool must_resolve_pairs(const struct pass *pass, size_t index)
{
    const struct pass_stream *stream = &pass->streams[index];
    const struct op_list *list = &stream->job->list;
    /*
     * Where a stack reaches its limit must not depend on which calls were paired, so near the
     * limit the resolver sees them all. A shard does not know how deep its stacks are.
     */
    const struct stack *stack = pass->journal ? NULL : resolver_stack(pass->resolver, index);
    if ((stack ? stack->frames.count : 0) + list->nesting >= MAX_STACK_DEPTH)
        return true;
    if (list->has_paired_pauses && !resolver_keeps_time(pass->resolver, index))
        return true;
    return pass->visitor->in_order && !runs_alone_to_unpaired(pass, index);
}

static void decide(struct pass *pass, size_t index, const struct placed_op *placed)
{
    const struct pass_stream *stream = &pass->streams[index];
    struct batch_job *job = stream->job;
    const struct stack_op *op = &placed->op;
    struct thread_name name;
    struct op_context context = {0};
    if (op_needs_context(op))
        context =
            record_index_context(&pass->records, &job->view, batch_job_mark(job, op->mark), &name);
    if (op_may_land(op))
        context.throwers = find_throwers(batch_job_mark(job, op->mark), op->address);
    struct cost moment = cost_plus(placed->moment, stream->offset);
    if (pass->journal)
        journal_decide(pass->journal, index, op, &context, moment, &job->log);
    else
        resolver_decide(pass->resolver, index, op, &context, moment, &job->log);
    stack_log_rebase(&job->log, cost_plus(resolver_base(pass->resolver, index), stream->offset));
}

static void resolve_op(struct pass *pass, size_t index, uint32_t op_index)
{
    struct pass_stream *stream = &pass->streams[index];
    struct batch_job *job = stream->job;
    assert(op_index >= stream->next_op && op_index < job->list.ops.count);
    const struct placed_op *placed = find_placed(stream, op_index);
    stream->next_op = op_index + 1;
    if (!placed && job->list.ops.items[op_index].kind == OP_STEP)
        return;

    struct placed_op fresh;
    if (!placed)
        batch_job_place(job, op_index, &fresh);
    job->log.op = op_index;
    decide(pass, index, placed ?: &fresh);
    if (is_next_unpaired(stream, op_index)) {
        stream->next_unpaired++;
        stream->resolves_pairs = must_resolve_pairs(pass, index);
    }
}

/* Ends the stream if its batch is its last, or reaches the end of the shard. */
static void end_stream_if_due(struct pass *pass, size_t index)
{
    const struct pass_stream *stream = &pass->streams[index];
    struct batch_job *job = stream->job;
    const struct mark *last = batch_job_last_mark(job);
    if (last && last->merge_time >= job->view.shard_end)
        batch_source_stop(pass->source, index);
    if (!batch_source_has_ended(pass->source, index))
        return;
    if (pass->journal)
        journal_end_stream(pass->journal, index, stream->offset,
                           last && mark_is_in_shard(&job->view, last));
    else
        resolver_end_stream(pass->resolver, index, &job->log);
}

/* Adds up a batch whose ops have all been resolved, and closes its log. */
static struct error *finish_batch(struct pass *pass, size_t index)
{
    struct pass_stream *stream = &pass->streams[index];
    struct batch_job *job = stream->job;
    const struct op_list *list = &job->list;
    pass_totals_add(pass->totals, &(struct pass_totals){.instructions = list->instructions,
                                                        .gaps = list->gaps,
                                                        .first_time = list->first_time,
                                                        .last_time = list->last_time,
                                                        .paused = list->clock.offset.paused});
    stream->offset = cost_plus(stream->offset, list->clock.offset);
    stream->offset.instructions += list->instructions;

    job->log.op = stream->next_op = (uint32_t)list->ops.count;
    end_stream_if_due(pass, index);
    stack_log_show(&job->log, NULL);
    pass->exhausted = stream;
    return deliver_in_order(pass, stream);
}

/* Resolves the stream's ops until another stream is further behind, or the batch ends. */
static struct error *resolve_stream(struct pass *pass, size_t index)
{
    struct pass_stream *stream = &pass->streams[index];
    struct batch_job *job = stream->job;
    struct stream_position position;
    while (!stream_heap_has_earlier(&pass->waiting, position = position_of(pass, index))) {
        uint32_t op = next_to_resolve(pass, stream);
        if (op == job->list.ops.count)
            return finish_batch(pass, index);
        if (unlikely(pass->missing.untaken.positions.count))
            TRY(resolve_unseen_runs(pass, position.merge_time));
        resolve_op(pass, index, op);
        TRY(job->log.failed ? error_no_memory() : deliver_in_order(pass, stream));
    }
    if (pass->visitor->in_order)
        stack_log_show(&job->log, NULL);
    TRY(deliver_in_order(pass, stream));
    return stream_heap_add(&pass->waiting, position) ? NULL : error_no_memory();
}

/* Resolves all streams in order of time until one batch is complete, and puts that in `slot`. */
static struct error *fill_job(void *context, void *slot, bool *is_filled)
{
    struct pass *pass = context;
    const struct progress *progress = &pass->options->progress;
    if (pass->exhausted) {
        if (progress->report)
            progress->report(progress->context, batch_source_progress(pass->source),
                             pass->trace_size);
        TRY(interruption_check(pass->options->interruption));
        TRY(start_batch(pass, (size_t)(pass->exhausted - pass->streams)));
        pass->exhausted = NULL;
    }
    while (!pass->exhausted && pass->waiting.positions.count) {
        for (size_t i = 0; i < MIN(pass->waiting.positions.count, (size_t)WAKE_AHEAD); i++)
            TRY(batch_source_wake(pass->source, pass->waiting.positions.items[i].stream));
        TRY(resolve_stream(pass, stream_heap_take(&pass->waiting)));
    }
    if (pass->exhausted) {
        *(struct batch_job **)slot = pass->exhausted->job;
        pass->exhausted->job = NULL;
        *is_filled = true;
    }
    return NULL;
}

static unsigned home_of_job(const void *slot)
{
    return (*(struct batch_job *const *)slot)->batch->home;
}

static struct error *deliver_job(void *context, unsigned worker, void *slot)
{
    const struct visitor *visitor = ((const struct pass *)context)->visitor;
    struct batch_job *job = *(struct batch_job **)slot;
    if (visitor->batch)
        TRY(visitor->batch(visitor->context, worker, &job->view));
    return visitor->event
               ? deliver(&job->delivery, worker, &job->log, (uint32_t)job->list.ops.count)
               : NULL;
}

static void release_job(void *context, void *slot)
{
    struct batch_job **job = slot;
    if (*job)
        batch_source_release(((struct pass *)context)->source, (*job)->batch);
    *job = NULL;
}

/* Tells the visitor that the frames which are still open at the end of the trace are left. */
static struct error *close_stacks(struct pass *pass)
{
    struct stack_log log = {0};
    struct error *error = NULL;
    for (bool goes_on = pass->visitor->event; goes_on && !error;) {
        stack_log_clear(&log, ++pass->last_log_serial);
        goes_on = resolver_close_stack(pass->resolver, &log);
        error = deliver(&(struct delivery){.visitor = pass->visitor}, 0, &log, 0);
    }
    stack_log_deinit(&log);
    return error;
}

static struct error *start_streams(struct pass *pass)
{
    const struct recording *recording = pass->setup.recording;
    const struct selection *selection = pass->options->selection;
    for (size_t i = 0; i < recording->stream_count; i++) {
        const struct stream *stream = &recording->streams[i];
        if (!selection_holds_cpu(selection, stream->cpu) ||
            !selection_may_hold_threads_of(selection, &pass->setup, stream))
            continue;
        pass->totals->gaps += record_index_count_losses(&pass->records, &pass->common_view, stream);
        pass->trace_size += stream->size / MAX(pass->options->shard.count, 1U);
        uint64_t offset = shard_find_start(&pass->common_view, stream);
        if (offset != NO_OFFSET)
            TRY(batch_source_start(pass->source, i, offset));
    }
    for (size_t i = 0; i < recording->stream_count; i++)
        TRY(start_batch(pass, i));
    return NULL;
}

static struct error *set_up(struct pass *pass, const struct recording *recording)
{
    const struct pass_options *options = pass->options;
    const struct visitor *visitor = pass->visitor;
    TRY(visitor->steps ? pass_expect_trace(recording) : pass_expect_branches(recording));
    struct decode_options wanted = {
        .wanted = STEP_BRANCH | STEP_INSTRUCTION | STEP_ERROR | STEP_CBR | visitor->steps,
        .reports_all_gaps = true,
        .has_true_sources = true,
        .wants_stamps = true,
        .times_in_stamps = !visitor->reads_mark_times,
        .ranges = options->selection->times.items,
        .range_count = options->selection->times.count,
        .settings = options->settings,
    };
    TRY(decode_setup_init(recording, &wanted, options->notes, &pass->setup));
    TRY(record_index_init(recording, &pass->records));
    TRY(missing_trace_init(options->whole ?: recording, &pass->missing));
    if (options->shard.index == 0)
        TRY(missing_trace_count_gaps(&pass->missing, options->selection, &pass->totals->gaps));
    TRY(resolver_create(recording->stream_count + 1, &pass->resolver));
    TRY(resolver_restore(pass->resolver, options->stacks, options->stack_count));
    if (visitor->journal)
        TRY(journal_create(pass->resolver, recording->stream_count + 1, visitor->journal,
                           &pass->journal));

    pass->streams = calloc(recording->stream_count + 1, sizeof(*pass->streams));
    pass->sites = calloc(options->pipeline.workers, sizeof(*pass->sites));
    TRY_ALLOC(pass->streams && pass->sites);
    for (unsigned i = 0; i < options->pipeline.workers; i++)
        pass->sites[i].functions = options->functions;
    function_runs_init(options->functions, &pass->runs);
    pass->common_view = (struct batch_view){.setup = &pass->setup, .selection = options->selection};
    if (recording_is_from_tracer(recording->file)) {
        pass->common_view.switches = &pass->switches;
        TRY(switches_init(recording, &pass->switches));
    }
    TRY(shard_find_bounds(options->shard, &pass->common_view));
    pass->setup.span_breaks[0] = pass->common_view.shard_start;
    pass->setup.span_breaks[1] = pass->common_view.shard_end;
    return NULL;
}

static struct error *run(struct pass *pass)
{
    bool in_order = pass->visitor->in_order;
    unsigned workers = pass->options->pipeline.workers;
    struct pipeline_stages stages = {
        .context = pass,
        .job_size = sizeof(struct batch_job *),
        /* With a spare job, no worker waits while the calling thread delivers a long one. */
        .job_count = in_order || workers == 1 ? 1 : workers + 1,
        .scan = scan_job,
        .fill = fill_job,
        .home = home_of_job,
        .work = in_order ? NULL : deliver_job,
        .release = release_job,
        .destroy_attachment = batch_job_destroy,
    };
    TRY(pipeline_create(&pass->setup, &pass->options->pipeline, &stages, &pass->pipeline));
    pass->source = pipeline_source(pass->pipeline);
    TRY(start_streams(pass));
    TRY(pipeline_run(pass->pipeline));
    if (pass->setup.recording->stream_count)
        TRY(resolve_unseen_runs(pass, NEVER));
    if (pass->journal)
        journal_finish(pass->journal);
    TRY(close_stacks(pass));
    pass_totals_finish(pass->totals, pass->setup.recording, pass->source);
    return NULL;
}

static void pass_deinit(struct pass *pass)
{
    for (size_t i = 0; pass->streams && i < pass->setup.recording->stream_count; i++)
        release_job(pass, &pass->streams[i].job);
    pipeline_destroy(pass->pipeline);
    for (unsigned i = 0; pass->sites && i < pass->options->pipeline.workers; i++)
        site_table_deinit(&pass->sites[i]);
    free(pass->sites);
    free(pass->streams);
    vec_deinit(&pass->waiting.positions);
    journal_destroy(pass->journal);
    resolver_destroy(pass->resolver);
    record_index_deinit(&pass->records);
    missing_trace_deinit(&pass->missing);
    switches_deinit(&pass->switches);
    decode_setup_deinit(&pass->setup);
}

struct error *pass_run(const struct recording *recording, const struct pass_options *options,
                       const struct visitor *visitor, struct pass_totals *totals)
{
    struct pass pass = {.options = options, .visitor = visitor, .totals = totals};
    struct error *error = set_up(&pass, recording) ?: run(&pass);
    pass_deinit(&pass);
    error = error ?: function_runs_finish(&pass.runs);
    function_table_settle(options->functions);
    return error;
}
