#include "samples/replay.h"

#include <assert.h>

#include "samples/stack_summary.h"

enum {
    JOBS_PER_WORKER = 2,
    SPARE_JOBS = 4,
    SPARE_SUMMARIZED_JOBS = 12, /* Half of all such jobs only wait for their summaries. */
    /* A job aims at this much output, which stays in a core's cache until it is written. */
    BUFFER_OUTPUT = 256 << 10,
    LIGHTEST_BUFFER = 64,
    HEAVIEST_BUFFER = 1 << 16,
    /* With fewer workers, the calling thread keeps up with the stacks, and summaries only cost. */
    WORKERS_FOR_SUMMARIES = 3,
    /* Last branches gain from two workers, unless a job must copy those of more CPUs than this. */
    FEW_CPUS = 32,
};

/* Where a job's samples are made. */
enum sampling_place {
    ON_CALLING_THREAD,
    ON_ANY_WORKER,
    AFTER_SUMMARY, /* On any worker, with copies of the stacks. */
};

struct job {
    struct slice_list slices;
    enum sampling_place place;
    struct stack_summary summary;
    struct sample_buffer buffer;
    size_t samples_size; /* That of their details. */
};

struct replay {
    struct sampler *sampler;
    const struct sink *sink;
    struct pipeline *pipeline;
    struct merge *merge;
    struct missing_code missing;
    enum sampling_place place;
    size_t buffer_weight; /* The weight of slices that should give BUFFER_OUTPUT bytes. */
    unsigned workers;
    struct sample_list lists[]; /* One for each worker. */
};

static struct error *make_samples(const struct replay *replay, struct job *job,
                                  struct thread_stacks *stacks)
{
    job->buffer.list.samples.count = job->buffer.list.arena_size = 0;
    arena_clear(&job->buffer.list.arena);
    vec_for_each (slice, &job->slices.slices)
        TRY(sampler_add_slice(replay->sampler, stacks, slice, &job->buffer.list));
    return NULL;
}

static struct error *scan_batch(void *context, unsigned worker, size_t stream,
                                struct shared_batch *batch)
{
    (void)worker;
    (void)stream;
    const struct replay *replay = context;
    return missing_code_scan(replay->sampler->setup, batch);
}

static struct error *fill_job(void *context, void *empty_job, bool *is_filled)
{
    struct replay *replay = context;
    struct job *job = empty_job;
    const struct sink *sink = replay->sink;
    struct sampler *sampler = replay->sampler;
    const struct decode_setup *setup = sampler->setup;
    if (!job->buffer.carried && !(job->buffer.carried = calloc(1, sink->carried_size + 1)))
        return error_no_memory();
    TRY(merge_next(replay->merge, replay->buffer_weight, &job->slices));
    if (missing_code_is_filtered(setup))
        TRY(missing_code_filter(&replay->missing, setup, &job->slices));
    if (sampler->checks_order && sampler->follows_stacks)
        TRY(order_check_stacks(&sampler->order, setup->recording, &job->slices));
    *is_filled = job->slices.weight > 0 && !sampler->order.has_mattered;
    job->place = replay->place;
    if (job->place == ON_CALLING_THREAD)
        TRY(make_samples(replay, job, &sampler->stacks));
    return sink->prepare ? sink->prepare(sink->context, &job->buffer) : NULL;
}

static unsigned home_of_job(const void *filled_job)
{
    const struct job *job = filled_job;
    if (job->place == ON_CALLING_THREAD || !job->slices.batches.count)
        return NO_HOME;
    return job->slices.batches.items[job->slices.batches.count / 2].batch->home;
}

static struct error *summarize_job(void *context, unsigned worker, void *filled_job)
{
    (void)worker;
    const struct replay *replay = context;
    struct job *job = filled_job;
    return stack_summary_make(&job->summary, replay->sampler, &job->slices);
}

static struct error *carry_stacks(void *context, void *summarized_job)
{
    const struct replay *replay = context;
    struct job *job = summarized_job;
    struct thread_stacks *stacks = &replay->sampler->stacks;
    bool is_applied;
    TRY(stack_summary_apply(&job->summary, stacks, sampler_visible_frames(replay->sampler),
                            &is_applied));
    if (is_applied)
        return NULL;
    job->place = ON_CALLING_THREAD;
    return make_samples(replay, job, stacks);
}

static struct error *sample_on_copies(const struct replay *replay, struct job *job)
{
    /* The calling thread goes on changing the stacks themselves, so only the settings are read. */
    const struct thread_stacks *stacks = &replay->sampler->stacks;
    struct thread_stacks copies = {.follows_calls = stacks->follows_calls,
                                   .branch_capacity = stacks->branch_capacity,
                                   .mispredicts_all = stacks->mispredicts_all};
    struct error *error = stack_summary_restore(&job->summary, &copies);
    if (!error)
        error = make_samples(replay, job, &copies);
    thread_stacks_deinit(&copies);
    return error;
}

static struct error *sample_and_render(const struct replay *replay, unsigned worker,
                                       struct job *job)
{
    if (job->place == ON_ANY_WORKER)
        TRY(make_samples(replay, job, NULL));
    else if (job->place == AFTER_SUMMARY)
        TRY(sample_on_copies(replay, job));
    if (replay->sink->render)
        TRY(replay->sink->render(replay->sink->context, worker, &job->buffer));
    job->samples_size = job->buffer.list.arena_size;
    return job->buffer.output.failed ? error_no_memory() : NULL;
}

static void swap_lists(struct sample_list *a, struct sample_list *b)
{
    struct sample_list first = *a;
    *a = *b;
    *b = first;
}

/* Samples that are needed only here are made in the worker's own list, which is in its cache. */
static struct error *render_job(void *context, unsigned worker, void *filled_job)
{
    struct replay *replay = context;
    struct job *job = filled_job;
    if (!replay->sink->writes_only_output || job->place == ON_CALLING_THREAD)
        return sample_and_render(replay, worker, job);
    swap_lists(&job->buffer.list, &replay->lists[worker]);
    struct error *error = sample_and_render(replay, worker, job);
    swap_lists(&job->buffer.list, &replay->lists[worker]);
    return error;
}

/* Empties the job, and sizes the next ones by this one's output or, if larger, its details. */
static void release_job(void *context, void *used_job)
{
    struct replay *replay = context;
    struct job *job = used_job;
    size_t size = MAX(job->buffer.output.size, job->samples_size / 2);
    size_t fitting = job->slices.weight * BUFFER_OUTPUT / (size + 1);
    size_t ceiling = MIN(2 * replay->buffer_weight, HEAVIEST_BUFFER);
    replay->buffer_weight = MAX(MIN(fitting, ceiling), LIGHTEST_BUFFER);

    slice_list_clear(&job->slices, pipeline_source(replay->pipeline));
    job->buffer.output.size = 0;
}

static void deinit_list(struct sample_list *list)
{
    vec_deinit(&list->samples);
    arena_deinit(&list->arena);
}

static void deinit_job(void *used_job)
{
    struct job *job = used_job;
    slice_list_deinit(&job->slices);
    stack_summary_deinit(&job->summary);
    deinit_list(&job->buffer.list);
    text_deinit(&job->buffer.output);
    free(job->buffer.carried);
}

static struct error *start(struct replay *replay, const struct pipeline_options *options)
{
    const struct decode_setup *setup = replay->sampler->setup;
    const struct recording *recording = setup->recording;
    unsigned spares = replay->place == AFTER_SUMMARY ? SPARE_SUMMARIZED_JOBS : SPARE_JOBS;
    struct pipeline_stages stages = {
        .context = replay,
        .job_size = sizeof(struct job),
        .job_count = options->workers == 1 ? 1 : JOBS_PER_WORKER * options->workers + spares,
        .scan = missing_code_is_filtered(setup) ? scan_batch : NULL,
        .fill = fill_job,
        .home = home_of_job,
        .summarize = replay->place == AFTER_SUMMARY ? summarize_job : NULL,
        .carry = replay->place == AFTER_SUMMARY ? carry_stacks : NULL,
        .work = render_job,
        .release = release_job,
        .deinit_job = deinit_job,
        .destroy_attachment = missing_code_destroy_attachment,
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
    for (unsigned i = 0; i < replay->workers; i++)
        deinit_list(&replay->lists[i]);
    free(replay);
}

static enum sampling_place choose_place(const struct sampler *sampler, const struct sink *sink,
                                        unsigned workers)
{
    if (sink->prepare)
        return ON_CALLING_THREAD;
    const struct recording *recording = sampler->setup->recording;
    bool has_many_cpus = recording->stream_count > FEW_CPUS && recording->streams->cpu != -1;
    unsigned fewest = sampler->stacks.branch_capacity && !has_many_cpus ? 2 : WORKERS_FOR_SUMMARIES;
    if (sampler->needs_only_stacks && workers >= fewest)
        return AFTER_SUMMARY;
    return sampler->is_sequential ? ON_CALLING_THREAD : ON_ANY_WORKER;
}

struct error *replay_create(struct sampler *sampler, const struct pipeline_options *options,
                            const struct sink *sink, struct replay **replay)
{
    *replay = calloc(1, sizeof(**replay) + options->workers * sizeof(struct sample_list));
    TRY_ALLOC(*replay);
    **replay = (struct replay){
        .sampler = sampler,
        .sink = sink,
        .missing.order = sampler->checks_order ? &sampler->order : NULL,
        .place = choose_place(sampler, sink, options->workers),
        .buffer_weight = LIGHTEST_BUFFER,
        .workers = options->workers,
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
