#include "analysis/pass/stream_pass.h"

#include "perfdata/modelled.h"

struct pass {
    const struct decode_setup *setup;
    const struct pass_options *options;
    const struct stream_visitor *visitor;
    struct pass_totals *totals;
    struct batch_source *source;
    VEC(struct batch_view) open; /* the streams that are being read */
    size_t next_stream;
    uint64_t *offsets; /* how far each has come */
    uint64_t done;
    uint64_t total;
};

bool stream_pass_selects(const struct batch_view *view, const struct mark *mark)
{
    struct origin origin = {mark_time(view, mark), view->stream->cpu, mark->context->thread, NULL};
    return selection_holds(view->selection, &origin);
}

static struct error *open_streams(struct pass *pass)
{
    const struct recording *recording = pass->setup->recording;
    while (pass->open.count < pass->options->pipeline.workers &&
           pass->next_stream < recording->stream_count) {
        size_t index = pass->next_stream++;
        struct batch_view view = {
            .setup = pass->setup,
            .stream = &recording->streams[index],
            .selection = pass->options->selection,
            .end_horizon = UINT64_MAX,
        };
        if (!selection_holds_cpu(view.selection, view.stream->cpu))
            continue;
        if (!vec_push(&pass->open, view))
            return error_no_memory();
        TRY(batch_source_start(pass->source, index, 0));
    }
    return NULL;
}

/* Only steps, and the marks of flow, are where they are however the stream is cut. */
static void note_progress(struct pass *pass, const struct batch_view *view)
{
    struct pass_totals *totals = pass->totals;
    uint64_t *offset = &pass->offsets[batch_stream_index(view)];
    const struct mark *marks = view->batch->marks.items;
    for (size_t i = 0; i + 1 < view->batch->marks.count; i++) {
        const struct step *step = marks[i].step;
        if (step && step->offset > *offset) {
            pass->done += step->offset - *offset;
            *offset = step->offset;
        }
        uint64_t time = mark_time(view, &marks[i]);
        bool is_news = time > totals->last_time || time < totals->first_time;
        if (time && is_news && (step || marks[i].position < marks[i + 1].position) &&
            stream_pass_selects(view, &marks[i])) {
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
    struct batch_view *view = &pass->open.items[turn];
    struct shared_batch *batch;
    TRY(batch_source_next(pass->source, batch_stream_index(view), &batch));
    if (!batch) {
        *view = pass->open.items[--pass->open.count];
        return open_streams(pass);
    }
    view->batch = &batch->batch;
    note_progress(pass, view);
    struct error *error = pass->visitor->batch(pass->visitor->context, view);
    batch_source_release(pass->source, batch);
    return error;
}

static struct error *run(struct pass *pass, struct pool *pool)
{
    const struct pipeline_options *replay = &pass->options->pipeline;
    TRY(batch_source_create(pass->setup, pool, replay->workers, replay->chunk_size, &pass->source));
    TRY(open_streams(pass));
    for (size_t turn = 0; pass->open.count; turn++)
        TRY(take_turn(pass, turn % pass->open.count));

    struct seam_counts counts = batch_source_counts(pass->source);
    pass->totals->counts.guesses += counts.guesses;
    pass->totals->counts.redone += counts.redone;
    return NULL;
}

struct error *stream_pass(const struct decode_setup *setup, const struct pass_options *options,
                          const struct stream_visitor *visitor, struct pass_totals *totals)
{
    const struct recording *recording = setup->recording;
    struct pass pass = {.setup = setup, .options = options, .visitor = visitor, .totals = totals};
    totals->time_is_modelled |= recording_time_is_modelled(recording->file);
    for (size_t i = 0; i < recording->stream_count; i++)
        pass.total += recording->streams[i].size;

    struct pool *pool = NULL;
    pass.offsets = calloc(recording->stream_count + 1, sizeof(*pass.offsets));
    struct error *error =
        pass.offsets ? pool_create(options->pipeline.workers, &pool) : error_no_memory();
    if (!error)
        error = run(&pass, pool);
    batch_source_destroy(pass.source);
    pool_destroy(pool);
    vec_deinit(&pass.open);
    free(pass.offsets);
    return error;
}
