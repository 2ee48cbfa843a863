#include "samples/replay.h"

#include "samples/missing_code.h"

enum {
    /* Small enough to stay in a core's cache until it is written. */
    BUFFER_OUTPUT = 256 << 10,
    LIGHTEST_BUFFER = 64,
    HEAVIEST_BUFFER = 1 << 16,
    /* A batch with nothing to show takes memory all the same, until its buffer is written. */
    BATCH_WEIGHT = HEAVIEST_BUFFER / 32,
};

struct job {
    struct task task;
    struct replay *replay;
    VEC(struct slice) slices;
    size_t weight;
    struct sample_buffer buffer;
    struct error *error;
};

struct replay {
    struct sampler *sampler;
    const struct sink *sink;
    struct pool *pool;
    struct batch_source *source;
    struct merge *merge;
    struct missing_code missing;
    bool samples_in_order;

    struct job *jobs; /* a ring */
    size_t job_count;
    size_t submitted;
    size_t retired;
    struct job *lent; /* the oldest, while the caller has its buffer */
    bool is_drained;  /* no slice is left to deal */
    size_t buffer_weight;
};

static struct error *make_samples(struct job *job)
{
    vec_for_each (slice, &job->slices)
        TRY(sampler_add_slice(job->replay->sampler, slice, &job->buffer.list));
    return NULL;
}

static void render_job(struct task *task, unsigned worker)
{
    struct job *job = (struct job *)task;
    const struct sink *sink = job->replay->sink;
    if (!job->replay->samples_in_order)
        job->error = make_samples(job);
    if (!job->error && sink->render)
        job->error = sink->render(sink->context, worker, &job->buffer);
    if (!job->error && job->buffer.output.failed)
        job->error = error_no_memory();
}

static void clear_job(struct job *job)
{
    vec_for_each (slice, &job->slices)
        batch_source_release(job->replay->source, slice->batch);
    job->slices.count = job->weight = 0;
    job->buffer.list.samples.count = job->buffer.output.size = 0;
    arena_clear(&job->buffer.list.arena);
}

/* Leaves the job without slices at the end of the recording. */
static struct error *fill_job(struct replay *replay, struct job *job)
{
    while (job->weight < replay->buffer_weight) {
        if (!vec_reserve(&job->slices, 1))
            return error_no_memory();
        struct slice *slice = &job->slices.items[job->slices.count];
        TRY(merge_next(replay->merge, replay->buffer_weight - job->weight, slice));
        if (slice->weight == 0)
            break;
        job->slices.count++;
        job->weight += slice->weight + (slice->batch && slice->first == 0 ? BATCH_WEIGHT : 0);
        TRY(missing_code_filter(&replay->missing, replay->sampler->setup, slice));
    }
    if (replay->samples_in_order)
        TRY(make_samples(job));
    return replay->sink->prepare ? replay->sink->prepare(replay->sink->context, &job->buffer)
                                 : NULL;
}

static void retire(struct replay *replay, struct job *job)
{
    size_t fitting = job->weight * BUFFER_OUTPUT / (job->buffer.output.size + 1);
    size_t ceiling = MIN(2 * replay->buffer_weight, HEAVIEST_BUFFER);
    replay->buffer_weight = MAX(MIN(fitting, ceiling), LIGHTEST_BUFFER);
    clear_job(job);
    replay->retired++;
}

static struct error *fill_ring(struct replay *replay)
{
    while (!replay->is_drained && replay->submitted - replay->retired < replay->job_count) {
        struct job *job = &replay->jobs[replay->submitted % replay->job_count];
        TRY(fill_job(replay, job));
        replay->is_drained = job->slices.count == 0;
        if (!replay->is_drained) {
            pool_submit(replay->pool, &job->task);
            replay->submitted++;
        }
    }
    return NULL;
}

struct error *replay_next(struct replay *replay, const struct sample_buffer **buffer)
{
    *buffer = NULL;
    if (replay->lent)
        retire(replay, replay->lent);
    replay->lent = NULL;
    TRY(fill_ring(replay));
    if (replay->retired == replay->submitted)
        return NULL;

    struct job *job = &replay->jobs[replay->retired % replay->job_count];
    pool_wait(replay->pool, &job->task);
    struct error *error = job->error;
    job->error = NULL;
    TRY(error);
    replay->lent = job;
    *buffer = &job->buffer;
    return NULL;
}

static struct error *create_jobs(struct replay *replay, unsigned workers)
{
    size_t count = workers == 1 ? 1 : 4 * (size_t)workers;
    replay->jobs = calloc(count, sizeof(*replay->jobs));
    if (!replay->jobs)
        return error_no_memory();
    for (; replay->job_count < count; replay->job_count++) {
        struct job *job = &replay->jobs[replay->job_count];
        *job = (struct job){.task.run = render_job, .replay = replay};
        job->buffer.carried = calloc(1, replay->sink->carried_size + 1);
        if (!job->buffer.carried)
            return error_no_memory();
    }
    return NULL;
}

static struct error *start(struct replay *replay, const struct pipeline_options *options)
{
    const struct decode_setup *setup = replay->sampler->setup;
    const struct recording *recording = setup->recording;
    TRY(pool_create(options->workers, &replay->pool));
    TRY(batch_source_create(setup, replay->pool, options->workers, options->chunk_size,
                            &replay->source));
    TRY(merge_create(setup, replay->source, &replay->merge));
    TRY(create_jobs(replay, options->workers));

    for (size_t i = 0; i < recording->stream_count; i++) {
        if (sampler_needs_stream(replay->sampler, &recording->streams[i]))
            TRY(batch_source_start(replay->source, i, 0));
    }
    for (size_t i = 0; i < recording->stream_count; i++)
        TRY(merge_add_stream(replay->merge, i));
    return NULL;
}

void replay_destroy(struct replay *replay)
{
    if (!replay)
        return;
    for (size_t i = 0; i < replay->job_count; i++) {
        struct job *job = &replay->jobs[i];
        pool_cancel(replay->pool, &job->task);
        clear_job(job);
        vec_deinit(&job->slices);
        vec_deinit(&job->buffer.list.samples);
        arena_deinit(&job->buffer.list.arena);
        text_deinit(&job->buffer.output);
        free(job->buffer.carried);
        error_destroy(job->error);
    }
    free(replay->jobs);
    missing_code_deinit(&replay->missing);
    merge_destroy(replay->merge);
    batch_source_destroy(replay->source);
    pool_destroy(replay->pool);
    free(replay);
}

struct error *replay_create(struct sampler *sampler, const struct pipeline_options *options,
                            const struct sink *sink, struct replay **replay)
{
    *replay = malloc(sizeof(**replay));
    if (!*replay)
        return error_no_memory();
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
    struct replay *replay;
    TRY(replay_create(sampler, options, sink, &replay));
    struct error *error = write_buffers(replay);
    if (!error)
        *counts = batch_source_counts(replay->source);
    replay_destroy(replay);
    return error;
}
