#include "analysis/pass/pass.h"

#include "analysis/pass/bounds.h"
#include "analysis/pass/errand.h"
#include "analysis/pass/stream_heap.h"
#include "analysis/stacks/journal.h"
#include "analysis/stacks/record_index.h"
#include "perfdata/modelled.h"

/* The heap's top two levels, which hold the streams that run next. */
enum {
    WAKE_AHEAD = 3
};

struct lane {
    struct errand *errand;
    uint32_t next_op;
    uint32_t next_unpaired;
    bool decides_pairs; /* up to the next unpaired op */
    struct cost offset; /* of the batch's moments in the whole stream */
    uint64_t time;      /* of the last mark before the batch */
    uint32_t megahertz; /* likewise */
};

struct pass {
    const struct pass_options *options;
    const struct visitor *visitor;
    struct pass_totals *totals;
    struct decode_setup setup;
    struct pool *pool;
    struct batch_source *source;
    struct errands errands;
    struct record_index records;
    struct resolver *resolver;
    struct journal *journal; /* in its place, if the visitor keeps one */
    struct lane *streams;
    struct lane_queue queue;
    uint64_t trace_size;
};

static const struct mark *mark_of(const struct errand *errand, size_t index)
{
    return &errand->batch->batch.marks.items[index];
}

/* The next op that must be decided, or the number of ops. */
static uint32_t next_decision(const struct pass *pass, const struct lane *lane)
{
    const struct op_list *list = &lane->errand->list;
    if (!pass->visitor->event)
        return (uint32_t)list->ops.count;
    if (pass->visitor->in_order || lane->decides_pairs)
        return lane->next_op;
    return lane->next_unpaired < list->unpaired.count ? list->unpaired.items[lane->next_unpaired]
                                                      : (uint32_t)list->ops.count;
}

/* Nothing that the stream has yet to do comes before this. */
static struct lane_place place_of(const struct pass *pass, size_t index)
{
    const struct lane *lane = &pass->streams[index];
    const struct op_list *list = &lane->errand->list;
    uint32_t op = next_decision(pass, lane);
    if (list->clocks.count == 0)
        return (struct lane_place){0, index};
    size_t mark = op < list->ops.count ? list->ops.items[op].mark : list->clocks.count - 1;
    return (struct lane_place){mark_of(lane->errand, mark)->horizon, index};
}

static struct error *deliver_in_order(const struct pass *pass, struct lane *lane)
{
    struct errand *errand = lane->errand;
    if (!pass->visitor->in_order || !pass->visitor->event)
        return NULL;
    TRY(deliver(&errand->delivery, 0, &errand->log, lane->next_op));
    errand->log.entries.count = 0;
    return NULL;
}

static void decide(struct pass *pass, size_t index, uint32_t op_index)
{
    struct lane *lane = &pass->streams[index];
    struct errand *errand = lane->errand;
    struct op_list *list = &errand->list;
    struct stack_op *op = &list->ops.items[op_index];
    lane->next_op = op_index + 1;
    if (op->kind == OP_STEP)
        return;

    struct thread_name name;
    struct op_context context = {0};
    if (op_needs_context(op))
        context =
            record_index_context(&pass->records, &errand->view, mark_of(errand, op->mark), &name);
    if (op_may_land(op))
        context.throwers = find_throwers(mark_of(errand, op->mark), op->address);
    op->flags |= OP_DECIDED;
    errand->log.op = op_index;
    struct cost moment = cost_plus(op_moment(list, op), lane->offset);
    struct cost base =
        pass->journal ? journal_decide(pass->journal, index, op, &context, moment, &errand->log)
                      : resolver_decide(pass->resolver, index, op, &context, moment, &errand->log);
    stack_log_rebase(&errand->log, cost_plus(base, lane->offset));

    if (lane->next_unpaired < list->unpaired.count &&
        list->unpaired.items[lane->next_unpaired] == op_index) {
        lane->next_unpaired++;
        /* Where a stack reaches its limit must not depend on which calls were paired. */
        lane->decides_pairs =
            resolver_depth(pass->resolver, index) + list->nesting >= MAX_STACK_DEPTH;
    }
}

void pass_totals_add(struct pass_totals *totals, const struct pass_totals *more)
{
    totals->instructions += more->instructions;
    totals->gaps += more->gaps;
    if (more->first_time && (!totals->first_time || more->first_time < totals->first_time))
        totals->first_time = more->first_time;
    totals->last_time = MAX(totals->last_time, more->last_time);
    totals->time_is_modelled |= more->time_is_modelled;
    totals->counts.guesses += more->counts.guesses;
    totals->counts.redone += more->counts.redone;
}

static void start_batch(struct lane *lane)
{
    const struct errand *errand = lane->errand;
    lane->next_op = lane->next_unpaired = 0;
    lane->decides_pairs = false;
    if (errand->list.clocks.count && lane->time) {
        lane->offset.millicycles +=
            mark_millicycles(&errand->view, mark_of(errand, 0),
                             errand->list.clocks.items[0].time - lane->time, lane->megahertz);
    }
}

/* If the batch at hand is the last that the pass wants of the stream. */
static void end_lane_if_due(struct pass *pass, size_t index)
{
    const struct lane *lane = &pass->streams[index];
    struct errand *errand = lane->errand;
    size_t marks = errand->list.clocks.count;
    const struct mark *last = marks ? mark_of(errand, marks - 1) : NULL;
    if (last && last->horizon >= errand->view.end_horizon)
        batch_source_stop(pass->source, index);
    if (!batch_source_has_ended(pass->source, index))
        return;
    if (pass->journal)
        journal_end_stream(pass->journal, index, lane->offset,
                           last && mark_is_in_shard(&errand->view, last));
    else
        resolver_end_stream(pass->resolver, index, &errand->log);
}

/* Sends the stream's batch on, and takes the next. After the last, the stream has no errand. */
static struct error *turn_over(struct pass *pass, size_t index)
{
    struct lane *lane = &pass->streams[index];
    struct errand *done = lane->errand;
    const struct op_list *list = &done->list;
    pass_totals_add(pass->totals,
                    &(struct pass_totals){list->instructions, list->gaps, list->first_time,
                                          .last_time = list->last_time});
    lane->offset.instructions += list->instructions;
    if (list->clocks.count) {
        lane->offset.millicycles += vec_last(&list->clocks)->millicycles;
        lane->time = vec_last(&list->clocks)->time;
        lane->megahertz = mark_megahertz(&done->view, mark_of(done, list->clocks.count - 1));
    }

    done->log.op = lane->next_op = (uint32_t)list->ops.count;
    end_lane_if_due(pass, index);
    stack_log_show(&done->log, NULL);
    TRY(deliver_in_order(pass, lane));
    lane->errand = NULL;
    TRY(errands_send(&pass->errands, done));

    const struct progress *progress = &pass->options->progress;
    if (progress->report)
        progress->report(progress->context, batch_source_progress(pass->source), pass->trace_size);
    TRY(errands_next(&pass->errands, index, &lane->errand));
    if (lane->errand)
        start_batch(lane);
    return NULL;
}

/* For as long as it is the furthest behind. */
static struct error *run_lane(struct pass *pass, size_t index)
{
    struct lane *lane = &pass->streams[index];
    while (lane->errand) {
        struct lane_place place = place_of(pass, index);
        if (!lane_queue_yields_to(&pass->queue, place)) {
            if (pass->visitor->in_order)
                stack_log_show(&lane->errand->log, NULL);
            TRY(deliver_in_order(pass, lane));
            return lane_queue_add(&pass->queue, place) ? NULL : error_no_memory();
        }

        uint32_t op = next_decision(pass, lane);
        if (op == lane->errand->list.ops.count) {
            TRY(turn_over(pass, index));
        } else {
            decide(pass, index, op);
            TRY(lane->errand->log.failed ? error_no_memory() : deliver_in_order(pass, lane));
        }
    }
    return NULL;
}

static struct error *close_stacks(struct pass *pass)
{
    struct stack_log log = {0};
    struct error *error = NULL;
    for (bool goes_on = pass->visitor->event; goes_on && !error;) {
        stack_log_clear(&log, ++pass->errands.last_serial);
        goes_on = resolver_close_stack(pass->resolver, &log);
        error = deliver(&(struct delivery){.visitor = pass->visitor}, 0, &log, 0);
    }
    stack_log_deinit(&log);
    return error;
}

static struct error *run_lanes(struct pass *pass)
{
    struct lane_queue *queue = &pass->queue;
    while (queue->heap.count) {
        for (size_t i = 0; i < MIN(queue->heap.count, (size_t)WAKE_AHEAD); i++)
            TRY(batch_source_wake(pass->source, queue->heap.items[i].lane));
        TRY(run_lane(pass, lane_queue_take(queue).lane));
    }
    TRY(errands_finish(&pass->errands));
    if (pass->journal)
        journal_finish(pass->journal);
    return close_stacks(pass);
}

static struct error *start_lanes(struct pass *pass)
{
    const struct recording *recording = pass->setup.recording;
    const struct selection *selection = pass->options->selection;
    const struct batch_view *common = &pass->errands.view;
    for (size_t i = 0; i < recording->stream_count; i++) {
        const struct stream *stream = &recording->streams[i];
        if (!selection_holds_cpu(selection, stream->cpu) ||
            !selection_may_hold_threads_of(selection, &pass->setup, stream))
            continue;
        pass->totals->gaps += record_index_count_losses(&pass->records, common, stream);
        pass->trace_size += stream->size / MAX(pass->options->shard.count, 1U);
        uint64_t offset = shard_find_start(common, stream);
        if (offset != NO_OFFSET)
            TRY(batch_source_start(pass->source, i, offset));
    }
    for (size_t i = 0; i < recording->stream_count; i++) {
        TRY(errands_next(&pass->errands, i, &pass->streams[i].errand));
        if (pass->streams[i].errand && !lane_queue_add(&pass->queue, place_of(pass, i)))
            return error_no_memory();
    }
    return NULL;
}

struct error *pass_expect_trace(const struct recording *recording)
{
    if (!recording->pt_event) {
        return error_create("the recording has no Intel PT trace: make one with `ptscope record`, "
                            "or see its samples with `ptscope report`");
    }
    return NULL;
}

bool recording_has_every_branch(const struct recording *recording)
{
    uint64_t config = recording->pt_event->attr.config;
    return pt_config_has_branches(config) && !(config & PT_CONFIG_NO_TNT);
}

struct error *pass_expect_branches(const struct recording *recording)
{
    TRY(pass_expect_trace(recording));
    if (!recording_has_every_branch(recording))
        return error_create(
            "the trace does not hold every branch: record without branch=0 or notnt");
    return NULL;
}

static struct error *set_up_decoding(struct pass *pass, const struct recording *recording)
{
    const struct pass_options *options = pass->options;
    TRY(pass->visitor->steps ? pass_expect_trace(recording) : pass_expect_branches(recording));
    struct decode_options wanted = {
        .wanted = STEP_BRANCH | STEP_INSTRUCTION | STEP_ERROR | STEP_CBR | pass->visitor->steps,
        .ranges = options->selection->times.items,
        .range_count = options->selection->times.count,
        .settings = options->settings,
    };
    return decode_setup_init(recording, &wanted, options->notes, &pass->setup);
}

static struct error *start(struct pass *pass, const struct recording *recording)
{
    const struct pass_options *options = pass->options;
    unsigned workers = options->pipeline.workers;
    TRY(set_up_decoding(pass, recording));
    TRY(record_index_init(recording, &pass->records));
    TRY(resolver_create(recording->stream_count, &pass->resolver));
    TRY(resolver_restore(pass->resolver, options->stacks, options->stack_count));
    if (pass->visitor->journal)
        TRY(journal_create(recording->stream_count, pass->visitor->journal, &pass->journal));
    pass->streams = calloc(recording->stream_count + 1, sizeof(*pass->streams));
    if (!pass->streams)
        return error_no_memory();

    TRY(pool_create(workers, &pass->pool));
    TRY(batch_source_create(&pass->setup, pass->pool, workers, options->pipeline.chunk_size,
                            &pass->source));
    struct batch_view common = {&pass->setup, .selection = options->selection};
    TRY(shard_find_bounds(options->shard, &common));
    pass->errands = (struct errands){pass->visitor, common, .pool = pass->pool, pass->source};
    TRY(errands_init(&pass->errands, workers, options->functions));
    return start_lanes(pass);
}

static void stop(struct pass *pass)
{
    errands_cancel(&pass->errands);
    for (size_t i = 0; pass->streams && i < pass->setup.recording->stream_count; i++) {
        if (pass->streams[i].errand)
            batch_source_release(pass->source, pass->streams[i].errand->batch);
    }
    batch_source_destroy(pass->source);
    pool_destroy(pass->pool);
    errands_deinit(&pass->errands);
    vec_deinit(&pass->queue.heap);
    free(pass->streams);
    journal_destroy(pass->journal);
    resolver_destroy(pass->resolver);
    record_index_deinit(&pass->records);
    decode_setup_deinit(&pass->setup);
}

struct error *pass_run(const struct recording *recording, const struct pass_options *options,
                       const struct visitor *visitor, struct pass_totals *totals)
{
    struct pass pass = {.options = options, .visitor = visitor, .totals = totals};
    struct error *error = start(&pass, recording);
    if (!error)
        error = run_lanes(&pass);
    if (!error) {
        pass_totals_add(totals, &(struct pass_totals){
                                    .time_is_modelled = recording_time_is_modelled(recording->file),
                                    .counts = batch_source_counts(pass.source)});
    }
    stop(&pass);
    function_table_settle(options->functions);
    return error;
}
