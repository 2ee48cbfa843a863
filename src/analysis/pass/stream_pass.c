/* The pass that visits streams without call stacks. See pass_run_streams() in pass.h. */
#include "analysis/pass/pass.h"

struct pass {
    const struct decode_setup *setup;
    const struct pass_options *options;
    const struct stream_visitor *visitor;
    struct pass_totals *totals;
    struct batch_source *source;
    VEC(struct batch_view) open; /* The streams being read, at most one for each worker. */
    size_t next_stream;          /* The first that has not been opened. */
    size_t turn;                 /* Counts round the open streams. */
    uint64_t trace_size;
};

bool stream_pass_selects(const struct batch_view *view, const struct mark *mark)
{
    if (!selection_limits_origins(view->selection))
        return true;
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
            .shard_end = UINT64_MAX,
        };
        if (!selection_holds_cpu(view.selection, view.stream->cpu))
            continue;
        TRY_ALLOC(vec_push(&pass->open, view));
        TRY(batch_source_start(pass->source, index, 0));
    }
    return NULL;
}

/* Only marks with a step or with flow count, since the others depend on how the stream is cut. */
static void note_times(struct pass_totals *totals, const struct batch_view *view)
{
    const struct mark *marks = view->batch->marks.items;
    const struct mark *first = NULL, *last = NULL;
    for (size_t i = 0; i + 1 < view->batch->marks.count; i++) {
        if (!span_is_empty(&marks[i]) && mark_time(view, &marks[i]) &&
            stream_pass_selects(view, &marks[i])) {
            first = first ?: &marks[i];
            last = &marks[i];
        }
    }
    if (!first)
        return;
    totals->first_time = MIN(totals->first_time ?: UINT64_MAX, mark_time(view, first));
    totals->last_time = MAX(totals->last_time, mark_last_time(view, last));
}

/* Takes a batch from the open stream whose turn it is, and visits it. The job only holds it. */
static struct error *visit_next_batch(void *context, void *job, bool *is_filled)
{
    struct pass *pass = context;
    struct shared_batch **batch = job;
    struct batch_view *view;
    do {
        TRY(open_streams(pass));
        if (pass->open.count == 0)
            return NULL;
        view = &pass->open.items[pass->turn++ % pass->open.count];
        TRY(batch_source_next(pass->source, batch_stream_index(view), batch));
        if (!*batch)
            *view = pass->open.items[--pass->open.count];
    } while (!*batch);

    *is_filled = true;
    view->batch = &(*batch)->batch;
    note_times(pass->totals, view);
    const struct progress *progress = &pass->options->progress;
    if (progress->report)
        progress->report(progress->context, batch_source_progress(pass->source), pass->trace_size);
    TRY(interruption_check(pass->options->interruption));
    return pass->visitor->batch(pass->visitor->context, view);
}

static void release_batch(void *context, void *job)
{
    struct shared_batch **batch = job;
    if (*batch)
        batch_source_release(((struct pass *)context)->source, *batch);
    *batch = NULL;
}

struct error *pass_run_streams(const struct decode_setup *setup, const struct pass_options *options,
                               const struct stream_visitor *visitor, struct pass_totals *totals)
{
    const struct recording *recording = setup->recording;
    struct pass pass = {.setup = setup, .options = options, .visitor = visitor, .totals = totals};
    for (size_t i = 0; i < recording->stream_count; i++)
        pass.trace_size += recording->streams[i].size;

    struct pipeline_stages stages = {
        .context = &pass,
        .job_size = sizeof(struct shared_batch *),
        .job_count = 1,
        .fill = visit_next_batch,
        .release = release_batch,
    };
    struct pipeline *pipeline;
    TRY(pipeline_create(setup, &options->pipeline, &stages, &pipeline));
    pass.source = pipeline_source(pipeline);
    struct error *error = pipeline_run(pipeline);
    pass_totals_finish(totals, recording, pass.source);
    pipeline_destroy(pipeline);
    vec_deinit(&pass.open);
    return error;
}
