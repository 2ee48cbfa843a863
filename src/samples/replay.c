#include "samples/replay.h"

#include <assert.h>

enum {
    JOBS_PER_WORKER = 4,
    /* A job aims at this much output, which stays in a core's cache until it is written. */
    BUFFER_OUTPUT = 256 << 10,
    LIGHTEST_BUFFER = 64,
    HEAVIEST_BUFFER = 1 << 16,
    /* A batch with nothing to show takes memory all the same, until its buffer is written. */
    BATCH_WEIGHT = HEAVIEST_BUFFER / 32,
};

struct job {
    VEC(struct slice) slices;
    size_t weight;
    struct sample_buffer buffer;
};

struct replay {
    struct sampler *sampler;
    const struct sink *sink;
    struct pipeline *pipeline;
    struct merge *merge;
    struct missing_code missing;
    bool samples_in_order; /* The calling thread makes the samples, and workers only render. */
    size_t buffer_weight;  /* The weight of slices that should give BUFFER_OUTPUT bytes. */
};

static struct error *make_samples(const struct replay *replay, struct job *job)
{
    vec_for_each (slice, &job->slices)
        TRY(sampler_add_slice(replay->sampler, slice, &job->buffer.list));
    return NULL;
}

static struct error *fill_job(void *context, void *empty_job, bool *is_filled)
{
    struct replay *replay = context;
    struct job *job = empty_job;
    const struct sink *sink = replay->sink;
    if (!job->buffer.carried && !(job->buffer.carried = calloc(1, sink->carried_size + 1)))
        return error_no_memory();
    while (job->weight < replay->buffer_weight) {
        TRY_ALLOC(vec_reserve(&job->slices, 1));
        struct slice *slice = &job->slices.items[job->slices.count];
        TRY(merge_next(replay->merge, replay->buffer_weight - job->weight, slice));
        if (slice->weight == 0)
            break;
        job->slices.count++;
        job->weight += slice->weight + (slice->batch && slice->first == 0 ? BATCH_WEIGHT : 0);
        TRY(missing_code_filter(&replay->missing, replay->sampler->setup, slice));
    }
    *is_filled = job->slices.count > 0;
    if (replay->samples_in_order)
        TRY(make_samples(replay, job));
    return sink->prepare ? sink->prepare(sink->context, &job->buffer) : NULL;
}

static struct error *render_job(void *context, unsigned worker, void *filled_job)
{
    const struct replay *replay = context;
    struct job *job = filled_job;
    if (!replay->samples_in_order)
        TRY(make_samples(replay, job));
    if (replay->sink->render)
        TRY(replay->sink->render(replay->sink->context, worker, &job->buffer));
    return job->buffer.output.failed ? error_no_memory() : NULL;
}

/* Empties the job, and sizes the next ones by how much output this one gave. */
static void release_job(void *context, void *used_job)
{
    struct replay *replay = context;
    struct job *job = used_job;
    size_t fitting = job->weight * BUFFER_OUTPUT / (job->buffer.output.size + 1);
    size_t ceiling = MIN(2 * replay->buffer_weight, HEAVIEST_BUFFER);
    replay->buffer_weight = MAX(MIN(fitting, ceiling), LIGHTEST_BUFFER);

    vec_for_each (slice, &job->slices)
        batch_source_release(pipeline_source(replay->pipeline), slice->batch);
    job->slices.count = job->weight = 0;
    job->buffer.list.samples.count = job->buffer.output.size = 0;
    arena_clear(&job->buffer.list.arena);
}

static void deinit_job(void *used_job)
{
    struct job *job = used_job;
    vec_deinit(&job->slices);
    vec_deinit(&job->buffer.list.samples);
    arena_deinit(&job->buffer.list.arena);
    text_deinit(&job->buffer.output);
    free(job->buffer.carried);
}

static struct error *start(struct replay *replay, const struct pipeline_options *options)
{
    const struct decode_setup *setup = replay->sampler->setup;
    const struct recording *recording = setup->recording;
    struct pipeline_stages stages = {
        .context = replay,
        .job_size = sizeof(struct job),
        .job_count = options->workers == 1 ? 1 : JOBS_PER_WORKER * options->workers,
        .fill = fill_job,
        .work = render_job,
        .release = release_job,
        .deinit_job = deinit_job,
    };
    TRY(pipeline_create(setup, options, &stages, &replay->pipeline));
    struct batch_source *source = pipeline_source(replay->pipeline);
    for (size_t i = 0; i < recording->stream_count; i++) {
        if (sampler_needs_stream(replay->sampler, &recording->streams[i]))
            TRY(batch_source_start(source, i, 0));
    }
    return merge_create(setup, source, &replay->merge);
}

void replay_destroy(struct replay *replay)
{
    if (!replay)
        return;
    merge_destroy(replay->merge);
    pipeline_destroy(replay->pipeline);
    missing_code_deinit(&replay->missing);
    free(replay);
}

struct error *replay_create(struct sampler *sampler, const struct pipeline_options *options,
                            const struct sink *sink, struct replay **replay)
{
    *replay = malloc(sizeof(**replay));
    TRY_ALLOC(*replay);
    **replay = (struct replay){
        .sampler = sampler,
        .sink = sink,
        .samples_in_order = sampler->is_sequential || sink->prepare,
        .buffer_weight = LIGHTEST_BUFFER,
    };
    struct error *error = start(*replay, options);
    if (error) {
        replay_destroy(*replay);
        *replay = NULL;
    }
    return error;
}

struct error *replay_next(struct replay *replay, const struct sample_buffer **buffer)
{
    void *job;
    struct error *error = pipeline_next(replay->pipeline, &job);
    *buffer = job ? &((struct job *)job)->buffer : NULL;
    return error;
}

static struct error *write_buffers(struct replay *replay)
{
    for (;;) {
        const struct sample_buffer *buffer;
        TRY(replay_next(replay, &buffer));
        if (!buffer)
            return NULL;
        TRY(replay->sink->write(replay->sink->context, buffer));
    }
}

struct error *replay(struct sampler *sampler, const struct pipeline_options *options,
                     const struct sink *sink, struct seam_counts *counts)
{
    assert(sink->write);
    struct replay *replay;
    TRY(replay_create(sampler, options, sink, &replay));
    struct error *error = write_buffers(replay);
    if (!error)
        *counts = batch_source_counts(pipeline_source(replay->pipeline));
    replay_destroy(replay);
    return error;
}
