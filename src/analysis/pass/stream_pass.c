#include "analysis/pass/stream_pass.h"

#include "perfdata/modelled.h"

struct pass {
    const struct decode_setup *setup;
    const struct survey_options *options;
    const struct stream_visitor *visitor;
    struct survey_totals *totals;
    struct feeds *feeds;
    VEC(struct piece) open; /* the streams that are being read */
    size_t next_stream;
    uint64_t *offsets; /* how far each has come */
    uint64_t done;
    uint64_t total;
};

bool stream_pass_selects(const struct piece *piece, const struct mark *mark)
{
    struct origin origin = {piece_time(piece, mark), piece->stream->cpu, mark->context->thread,
                            NULL};
    return selection_holds(piece->selection, &origin);
}

static struct error *open_streams(struct pass *pass)
{
    const struct recording *recording = pass->setup->recording;
    while (pass->open.count < pass->options->replay.workers &&
           pass->next_stream < recording->stream_count) {
        size_t index = pass->next_stream++;
        struct piece piece = {
            .setup = pass->setup,
            .stream = &recording->streams[index],
            .selection = pass->options->selection,
            .end_horizon = UINT64_MAX,
        };
        if (!selection_holds_cpu(piece.selection, piece.stream->cpu))
            continue;
        if (!vec_push(&pass->open, piece))
            return error_no_memory();
        TRY(feeds_start(pass->feeds, index, 0));
    }
    return NULL;
}

/* Only steps, and the marks of flow, are where they are however the stream is cut. */
static void note_progress(struct pass *pass, const struct piece *piece)
{
    struct survey_totals *totals = pass->totals;
    uint64_t *offset = &pass->offsets[piece_stream_index(piece)];
    const struct mark *marks = piece->batch->marks.items;
    for (size_t i = 0; i + 1 < piece->batch->marks.count; i++) {
        const struct step *step = marks[i].step;
        if (step && step->offset > *offset) {
            pass->done += step->offset - *offset;
            *offset = step->offset;
        }
        uint64_t time = piece_time(piece, &marks[i]);
        bool is_news = time > totals->last_time || time < totals->first_time;
        if (time && is_news && (step || marks[i].position < marks[i + 1].position) &&
            stream_pass_selects(piece, &marks[i])) {
            totals->first_time = totals->first_time ? MIN(totals->first_time, time) : time;
            totals->last_time = MAX(totals->last_time, time);
        }
    }
    const struct progress *progress = &pass->options->progress;
    if (progress->report)
        progress->report(progress->context, pass->done, pass->total);
}

static struct error *take_turn(struct pass *pass, size_t turn)
{
    struct piece *piece = &pass->open.items[turn];
    struct shared_batch *batch;
    TRY(feeds_next(pass->feeds, piece_stream_index(piece), &batch));
    if (!batch) {
        *piece = pass->open.items[--pass->open.count];
        return open_streams(pass);
    }
    piece->batch = &batch->batch;
    note_progress(pass, piece);
    struct error *error = pass->visitor->piece(pass->visitor->context, piece);
    feeds_release(pass->feeds, batch);
    return error;
}

static struct error *run(struct pass *pass, struct pool *pool)
{
    const struct replay_options *replay = &pass->options->replay;
    TRY(feeds_create(pass->setup, pool, replay->workers, replay->chunk_size, &pass->feeds));
    TRY(open_streams(pass));
    for (size_t turn = 0; pass->open.count; turn++)
        TRY(take_turn(pass, turn % pass->open.count));

    struct feed_counts counts = feeds_counts(pass->feeds);
    pass->totals->counts.guesses += counts.guesses;
    pass->totals->counts.redone += counts.redone;
    return NULL;
}

struct error *stream_pass(const struct decode_setup *setup, const struct survey_options *options,
                          const struct stream_visitor *visitor, struct survey_totals *totals)
{
    const struct recording *recording = setup->recording;
    struct pass pass = {.setup = setup, .options = options, .visitor = visitor, .totals = totals};
    totals->time_is_modelled |= recording_time_is_modelled(recording->file);
    for (size_t i = 0; i < recording->stream_count; i++)
        pass.total += recording->streams[i].size;

    struct pool *pool = NULL;
    pass.offsets = calloc(recording->stream_count + 1, sizeof(*pass.offsets));
    struct error *error =
        pass.offsets ? pool_create(options->replay.workers, &pool) : error_no_memory();
    if (!error)
        error = run(&pass, pool);
    feeds_destroy(pass.feeds);
    pool_destroy(pool);
    vec_deinit(&pass.open);
    free(pass.offsets);
    return error;
}
