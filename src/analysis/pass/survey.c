#include "analysis/pass/survey.h"

#include "analysis/pass/bounds.h"
#include "analysis/pass/errand.h"
#include "analysis/pass/lane_queue.h"
#include "analysis/stacks/journal.h"
#include "analysis/stacks/landmarks.h"
#include "perfdata/modelled.h"

/* The heap's top two levels, which hold the streams that run next. */
enum {
    WAKE_AHEAD = 3
};

struct lane {
    struct errand *errand;
    uint32_t next_move;
    uint32_t next_unpaired;
    bool decides_pairs; /* up to the next unpaired move */
    struct cost offset; /* of the piece's moments in the whole stream */
    uint64_t time;      /* of the last mark before the piece */
    uint32_t megahertz; /* likewise */
};

struct surveyor {
    const struct survey_options *options;
    const struct visitor *visitor;
    struct survey_totals *totals;
    struct decode_setup setup;
    struct pool *pool;
    struct feeds *feeds;
    struct errands errands;
    struct landmarks landmarks;
    struct resolver *resolver;
    struct journal *journal; /* in its place, if the visitor keeps one */
    struct lane *lanes;
    struct lane_queue queue;
    uint64_t trace_size;
};

static const struct mark *mark_of(const struct errand *errand, size_t index)
{
    return &errand->batch->batch.marks.items[index];
}

/* The next move that must be decided, or the number of moves. */
static uint32_t next_decision(const struct surveyor *surveyor, const struct lane *lane)
{
    const struct move_list *list = &lane->errand->list;
    if (!surveyor->visitor->event)
        return (uint32_t)list->moves.count;
    if (surveyor->visitor->in_order || lane->decides_pairs)
        return lane->next_move;
    return lane->next_unpaired < list->unpaired.count ? list->unpaired.items[lane->next_unpaired]
                                                      : (uint32_t)list->moves.count;
}

/* Nothing that the lane has yet to do comes before this. */
static struct lane_place place_of(const struct surveyor *surveyor, size_t index)
{
    const struct lane *lane = &surveyor->lanes[index];
    const struct move_list *list = &lane->errand->list;
    uint32_t move = next_decision(surveyor, lane);
    if (list->clocks.count == 0)
        return (struct lane_place){0, index};
    size_t mark = move < list->moves.count ? list->moves.items[move].mark : list->clocks.count - 1;
    return (struct lane_place){mark_of(lane->errand, mark)->horizon, index};
}

static struct error *deliver_in_order(const struct surveyor *surveyor, struct lane *lane)
{
    struct errand *errand = lane->errand;
    if (!surveyor->visitor->in_order || !surveyor->visitor->event)
        return NULL;
    TRY(deliver(&errand->delivery, 0, &errand->ledger, lane->next_move));
    errand->ledger.entries.count = 0;
    return NULL;
}

static void decide(struct surveyor *surveyor, size_t index, uint32_t move_index)
{
    struct lane *lane = &surveyor->lanes[index];
    struct errand *errand = lane->errand;
    struct move_list *list = &errand->list;
    struct move *move = &list->moves.items[move_index];
    lane->next_move = move_index + 1;
    if (move->kind == MOVE_STEP)
        return;

    struct thread_name name;
    struct setting setting = {0};
    if (move_needs_setting(move))
        setting = landmarks_setting(&surveyor->landmarks, &errand->piece,
                                    mark_of(errand, move->mark), &name);
    if (move_may_land(move))
        setting.throwers = landmarks_throwers(mark_of(errand, move->mark), move->address);
    move->flags |= MOVE_DECIDED;
    errand->ledger.move = move_index;
    struct cost moment = cost_plus(move_moment(list, move), lane->offset);
    struct cost base =
        surveyor->journal
            ? journal_decide(surveyor->journal, index, move, &setting, moment, &errand->ledger)
            : resolver_decide(surveyor->resolver, index, move, &setting, moment, &errand->ledger);
    ledger_rebase(&errand->ledger, cost_plus(base, lane->offset));

    if (lane->next_unpaired < list->unpaired.count &&
        list->unpaired.items[lane->next_unpaired] == move_index) {
        lane->next_unpaired++;
        /* Where a stack reaches its limit must not depend on which calls were paired. */
        lane->decides_pairs =
            resolver_depth(surveyor->resolver, index) + list->nesting >= MAX_STACK_DEPTH;
    }
}

void survey_totals_add(struct survey_totals *totals, const struct survey_totals *more)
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

static void start_piece(struct lane *lane)
{
    const struct errand *errand = lane->errand;
    lane->next_move = lane->next_unpaired = 0;
    lane->decides_pairs = false;
    if (errand->list.clocks.count && lane->time) {
        lane->offset.millicycles +=
            piece_millicycles(&errand->piece, mark_of(errand, 0),
                              errand->list.clocks.items[0].time - lane->time, lane->megahertz);
    }
}

/* If the piece at hand is the last that the survey wants of the stream. */
static void end_lane_if_due(struct surveyor *surveyor, size_t index)
{
    const struct lane *lane = &surveyor->lanes[index];
    struct errand *errand = lane->errand;
    size_t marks = errand->list.clocks.count;
    const struct mark *last = marks ? mark_of(errand, marks - 1) : NULL;
    if (last && last->horizon >= errand->piece.end_horizon)
        feeds_stop(surveyor->feeds, index);
    if (!feeds_have_ended(surveyor->feeds, index))
        return;
    if (surveyor->journal)
        journal_end_lane(surveyor->journal, index, lane->offset,
                         last && piece_shard_holds(&errand->piece, last));
    else
        resolver_end_lane(surveyor->resolver, index, &errand->ledger);
}

/* Sends the lane's piece on, and takes the next. After the last, the lane has no errand. */
static struct error *turn_over(struct surveyor *surveyor, size_t index)
{
    struct lane *lane = &surveyor->lanes[index];
    struct errand *done = lane->errand;
    const struct move_list *list = &done->list;
    survey_totals_add(surveyor->totals,
                      &(struct survey_totals){list->instructions, list->gaps, list->first_time,
                                              .last_time = list->last_time});
    lane->offset.instructions += list->instructions;
    if (list->clocks.count) {
        lane->offset.millicycles += vec_last(&list->clocks)->millicycles;
        lane->time = vec_last(&list->clocks)->time;
        lane->megahertz = piece_megahertz(&done->piece, mark_of(done, list->clocks.count - 1));
    }

    done->ledger.move = lane->next_move = (uint32_t)list->moves.count;
    end_lane_if_due(surveyor, index);
    ledger_show(&done->ledger, NULL);
    TRY(deliver_in_order(surveyor, lane));
    lane->errand = NULL;
    TRY(errands_send(&surveyor->errands, done));

    const struct progress *progress = &surveyor->options->progress;
    if (progress->report)
        progress->report(progress->context, feeds_progress(surveyor->feeds), surveyor->trace_size);
    TRY(errands_next(&surveyor->errands, index, &lane->errand));
    if (lane->errand)
        start_piece(lane);
    return NULL;
}

/* For as long as it is the furthest behind. */
static struct error *run_lane(struct surveyor *surveyor, size_t index)
{
    struct lane *lane = &surveyor->lanes[index];
    while (lane->errand) {
        struct lane_place place = place_of(surveyor, index);
        if (!lane_queue_yields_to(&surveyor->queue, place)) {
            if (surveyor->visitor->in_order)
                ledger_show(&lane->errand->ledger, NULL);
            TRY(deliver_in_order(surveyor, lane));
            return lane_queue_add(&surveyor->queue, place) ? NULL : error_no_memory();
        }

        uint32_t move = next_decision(surveyor, lane);
        if (move == lane->errand->list.moves.count) {
            TRY(turn_over(surveyor, index));
        } else {
            decide(surveyor, index, move);
            TRY(lane->errand->ledger.failed ? error_no_memory() : deliver_in_order(surveyor, lane));
        }
    }
    return NULL;
}

static struct error *close_stacks(struct surveyor *surveyor)
{
    struct ledger ledger = {0};
    struct error *error = NULL;
    for (bool goes_on = surveyor->visitor->event; goes_on && !error;) {
        ledger_clear(&ledger, ++surveyor->errands.last_serial);
        goes_on = resolver_close_stack(surveyor->resolver, &ledger);
        error = deliver(&(struct delivery){.visitor = surveyor->visitor}, 0, &ledger, 0);
    }
    ledger_deinit(&ledger);
    return error;
}

static struct error *run_lanes(struct surveyor *surveyor)
{
    struct lane_queue *queue = &surveyor->queue;
    while (queue->heap.count) {
        for (size_t i = 0; i < MIN(queue->heap.count, (size_t)WAKE_AHEAD); i++)
            TRY(feeds_wake(surveyor->feeds, queue->heap.items[i].lane));
        TRY(run_lane(surveyor, lane_queue_take(queue).lane));
    }
    TRY(errands_finish(&surveyor->errands));
    if (surveyor->journal)
        journal_finish(surveyor->journal);
    return close_stacks(surveyor);
}

static struct error *start_lanes(struct surveyor *surveyor)
{
    const struct recording *recording = surveyor->setup.recording;
    const struct selection *selection = surveyor->options->selection;
    const struct piece *common = &surveyor->errands.piece;
    for (size_t i = 0; i < recording->stream_count; i++) {
        const struct stream *stream = &recording->streams[i];
        if (!selection_holds_cpu(selection, stream->cpu) ||
            !selection_may_hold_threads_of(selection, &surveyor->setup, stream))
            continue;
        surveyor->totals->gaps += landmarks_count_losses(&surveyor->landmarks, common, stream);
        surveyor->trace_size += stream->size / MAX(surveyor->options->shard.count, 1U);
        uint64_t offset = shard_find_start(common, stream);
        if (offset != NO_OFFSET)
            TRY(feeds_start(surveyor->feeds, i, offset));
    }
    for (size_t i = 0; i < recording->stream_count; i++) {
        TRY(errands_next(&surveyor->errands, i, &surveyor->lanes[i].errand));
        if (surveyor->lanes[i].errand && !lane_queue_add(&surveyor->queue, place_of(surveyor, i)))
            return error_no_memory();
    }
    return NULL;
}

struct error *survey_expect_trace(const struct recording *recording)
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

struct error *survey_expect_branches(const struct recording *recording)
{
    TRY(survey_expect_trace(recording));
    if (!recording_has_every_branch(recording))
        return error_create(
            "the trace does not hold every branch: record without branch=0 or notnt");
    return NULL;
}

static struct error *set_up_decoding(struct surveyor *surveyor, const struct recording *recording)
{
    const struct survey_options *options = surveyor->options;
    TRY(surveyor->visitor->steps ? survey_expect_trace(recording)
                                 : survey_expect_branches(recording));
    struct decode_options wanted = {
        .wanted = STEP_BRANCH | STEP_INSTRUCTION | STEP_ERROR | STEP_CBR | surveyor->visitor->steps,
        .ranges = options->selection->times.items,
        .range_count = options->selection->times.count,
        .settings = options->settings,
    };
    return decode_setup_init(recording, &wanted, options->notes, &surveyor->setup);
}

static struct error *start(struct surveyor *surveyor, const struct recording *recording)
{
    const struct survey_options *options = surveyor->options;
    unsigned workers = options->replay.workers;
    TRY(set_up_decoding(surveyor, recording));
    TRY(landmarks_init(recording, &surveyor->landmarks));
    TRY(resolver_create(recording->stream_count, &surveyor->resolver));
    TRY(resolver_restore(surveyor->resolver, options->stacks, options->stack_count));
    if (surveyor->visitor->journal)
        TRY(journal_create(recording->stream_count, surveyor->visitor->journal,
                           &surveyor->journal));
    surveyor->lanes = calloc(recording->stream_count + 1, sizeof(*surveyor->lanes));
    if (!surveyor->lanes)
        return error_no_memory();

    TRY(pool_create(workers, &surveyor->pool));
    TRY(feeds_create(&surveyor->setup, surveyor->pool, workers, options->replay.chunk_size,
                     &surveyor->feeds));
    struct piece common = {&surveyor->setup, .selection = options->selection};
    TRY(shard_find_bounds(options->shard, &common));
    surveyor->errands =
        (struct errands){surveyor->visitor, common, .pool = surveyor->pool, surveyor->feeds};
    TRY(errands_init(&surveyor->errands, workers, options->functions));
    return start_lanes(surveyor);
}

static void stop(struct surveyor *surveyor)
{
    errands_cancel(&surveyor->errands);
    for (size_t i = 0; surveyor->lanes && i < surveyor->setup.recording->stream_count; i++) {
        if (surveyor->lanes[i].errand)
            feeds_release(surveyor->feeds, surveyor->lanes[i].errand->batch);
    }
    feeds_destroy(surveyor->feeds);
    pool_destroy(surveyor->pool);
    errands_deinit(&surveyor->errands);
    vec_deinit(&surveyor->queue.heap);
    free(surveyor->lanes);
    journal_destroy(surveyor->journal);
    resolver_destroy(surveyor->resolver);
    landmarks_deinit(&surveyor->landmarks);
    decode_setup_deinit(&surveyor->setup);
}

struct error *survey(const struct recording *recording, const struct survey_options *options,
                     const struct visitor *visitor, struct survey_totals *totals)
{
    struct surveyor surveyor = {.options = options, .visitor = visitor, .totals = totals};
    struct error *error = start(&surveyor, recording);
    if (!error)
        error = run_lanes(&surveyor);
    if (!error) {
        survey_totals_add(
            totals,
            &(struct survey_totals){.time_is_modelled = recording_time_is_modelled(recording->file),
                                    .counts = feeds_counts(surveyor.feeds)});
    }
    stop(&surveyor);
    function_table_settle(options->functions);
    return error;
}
