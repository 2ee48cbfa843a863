#include "samples/replay.h"

#include "samples/missing_code.h"

enum {
    /* Small enough to stay in a core's cache until it is written. */
    PARCEL_OUTPUT = 256 << 10,
    LIGHTEST_PARCEL = 64,
    HEAVIEST_PARCEL = 1 << 16,
    /* A batch with nothing to show takes memory all the same, until its parcel is written. */
    BATCH_WEIGHT = HEAVIEST_PARCEL / 32,
};

struct job {
    struct task task;
    struct replay *replay;
    VEC(struct slice) slices;
    size_t weight;
    struct parcel parcel;
    struct error *error;
};

struct replay {
    struct sampler *sampler;
    const struct sink *sink;
    struct pool *pool;
    struct feeds *feeds;
    struct merge *merge;
    struct missing_code missing;
    bool samples_in_order;

    struct job *jobs; /* a ring */
    size_t job_count;
    size_t submitted;
    size_t retired;
    struct job *lent; /* the oldest, while the caller has its parcel */
    bool is_drained;  /* no slice is left to deal */
    size_t parcel_weight;
};

static struct error *make_samples(struct job *job)
{
    vec_for_each (slice, &job->slices)
        TRY(sampler_add_slice(job->replay->sampler, slice, &job->parcel.list));
    return NULL;
}

static void render_job(struct task *task, unsigned worker)
{
    struct job *job = (struct job *)task;
    const struct sink *sink = job->replay->sink;
    if (!job->replay->samples_in_order)
        job->error = make_samples(job);
    if (!job->error && sink->render)
        job->error = sink->render(sink->context, worker, &job->parcel);
    if (!job->error && job->parcel.output.failed)
        job->error = error_no_memory();
}

static void clear_job(struct job *job)
{
    vec_for_each (slice, &job->slices)
        feeds_release(job->replay->feeds, slice->batch);
    job->slices.count = job->weight = 0;
    job->parcel.list.samples.count = job->parcel.output.size = 0;
    arena_clear(&job->parcel.list.arena);
}

/* Leaves the job without slices at the end of the recording. */
static struct error *fill_job(struct replay *replay, struct job *job)
{
    while (job->weight < replay->parcel_weight) {
        if (!vec_reserve(&job->slices, 1))
            return error_no_memory();
        struct slice *slice = &job->slices.items[job->slices.count];
        TRY(merge_next(replay->merge, replay->parcel_weight - job->weight, slice));
        if (slice->weight == 0)
            break;
        job->slices.count++;
        job->weight += slice->weight + (slice->batch && slice->first == 0 ? BATCH_WEIGHT : 0);
        TRY(missing_code_filter(&replay->missing, replay->sampler->setup, slice));
    }
    if (replay->samples_in_order)
        TRY(make_samples(job));
    return replay->sink->prepare ? replay->sink->prepare(replay->sink->context, &job->parcel)
                                 : NULL;
}

static void retire(struct replay *replay, struct job *job)
{
    size_t fitting = job->weight * PARCEL_OUTPUT / (job->parcel.output.size + 1);
    size_t ceiling = MIN(2 * replay->parcel_weight, HEAVIEST_PARCEL);
    replay->parcel_weight = MAX(MIN(fitting, ceiling), LIGHTEST_PARCEL);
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

struct error *replay_next(struct replay *replay, const struct parcel **parcel)
{
    *parcel = NULL;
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
    *parcel = &job->parcel;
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
        job->parcel.carried = calloc(1, replay->sink->carried_size + 1);
        if (!job->parcel.carried)
            return error_no_memory();
    }
    return NULL;
}

static struct error *start(struct replay *replay, const struct replay_options *options)
{
    const struct decode_setup *setup = replay->sampler->setup;
    const struct recording *recording = setup->recording;
    TRY(pool_create(options->workers, &replay->pool));
    TRY(feeds_create(setup, replay->pool, options->workers, options->chunk_size, &replay->feeds));
    TRY(merge_create(setup, replay->feeds, &replay->merge));
    TRY(create_jobs(replay, options->workers));

    for (size_t i = 0; i < recording->stream_count; i++) {
        if (sampler_needs_stream(replay->sampler, &recording->streams[i]))
            TRY(feeds_start(replay->feeds, i, 0));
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
        vec_deinit(&job->parcel.list.samples);
        arena_deinit(&job->parcel.list.arena);
        text_deinit(&job->parcel.output);
        free(job->parcel.carried);
        error_destroy(job->error);
    }
    free(replay->jobs);
    missing_code_deinit(&replay->missing);
    merge_destroy(replay->merge);
    feeds_destroy(replay->feeds);
    pool_destroy(replay->pool);
    free(replay);
}

struct error *replay_create(struct sampler *sampler, const struct replay_options *options,
                            const struct sink *sink, struct replay **replay)
{
    *replay = malloc(sizeof(**replay));
    if (!*replay)
        return error_no_memory();
    **replay = (struct replay){
        .sampler = sampler,
        .sink = sink,
        .samples_in_order = sampler->is_sequential || sink->prepare,
        .parcel_weight = LIGHTEST_PARCEL,
    };
    struct error *error = start(*replay, options);
    if (error) {
        replay_destroy(*replay);
        *replay = NULL;
    }
    return error;
}

static struct error *write_parcels(struct replay *replay)
{
    for (;;) {
        const struct parcel *parcel;
        TRY(replay_next(replay, &parcel));
        if (!parcel)
            return NULL;
        TRY(replay->sink->write(replay->sink->context, parcel));
    }
}

struct error *replay(struct sampler *sampler, const struct replay_options *options,
                     const struct sink *sink, struct feed_counts *counts)
{
    struct replay *replay;
    TRY(replay_create(sampler, options, sink, &replay));
    struct error *error = write_parcels(replay);
    if (!error)
        *counts = feeds_counts(replay->feeds);
    replay_destroy(replay);
    return error;
}
