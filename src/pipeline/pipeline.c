#include "pipeline/pipeline.h"

#include <assert.h>

enum {
    RING_PARTS = 8
};

/* A place in the ring of jobs. */
struct slot {
    struct task task;
    const struct pipeline_stages *stages;
    void *job;
    struct error *error; /* What its last stage on a worker returned. */
};

struct pipeline {
    struct pipeline_stages stages;
    struct pool *pool;
    struct batch_source *source;
    size_t filled; /* These count jobs. Those that are filled but not released are under way. */
    size_t carried;
    size_t released;
    bool is_lent;    /* The caller of pipeline_next() has the oldest job. */
    bool is_drained; /* The `fill` stage has nothing more. */
    struct slot slots[];
};

static void summarize(struct task *task, unsigned worker)
{
    struct slot *slot = (struct slot *)task;
    slot->error = slot->stages->summarize(slot->stages->context, worker, slot->job);
}

static void work(struct task *task, unsigned worker)
{
    struct slot *slot = (struct slot *)task;
    slot->error = slot->stages->work(slot->stages->context, worker, slot->job);
}

static struct error *start(struct pipeline *pipeline, const struct decode_setup *setup,
                           const struct pipeline_options *options)
{
    const struct pipeline_stages *stages = &pipeline->stages;
    TRY(pool_create(options->workers, &pipeline->pool));
    TRY(batch_source_create(setup, pipeline->pool, options, stages, &pipeline->source));
    for (struct slot *slot = pipeline->slots; slot < pipeline->slots + stages->job_count; slot++) {
        *slot = (struct slot){.stages = stages, .job = calloc(1, stages->job_size)};
        TRY_ALLOC(slot->job);
    }
    return NULL;
}

struct error *pipeline_create(const struct decode_setup *setup,
                              const struct pipeline_options *options,
                              const struct pipeline_stages *stages, struct pipeline **pipeline)
{
    assert(options->workers > 0 && stages->job_count > 0 && stages->job_size > 0);
    assert(!stages->summarize == !stages->carry);
    *pipeline = calloc(1, sizeof(**pipeline) + stages->job_count * sizeof(struct slot));
    TRY_ALLOC(*pipeline);
    (*pipeline)->stages = *stages;
    struct error *error = start(*pipeline, setup, options);
    if (error) {
        pipeline_destroy(*pipeline);
        *pipeline = NULL;
    }
    return error;
}

void pipeline_destroy(struct pipeline *pipeline)
{
    if (!pipeline)
        return;
    const struct pipeline_stages *stages = &pipeline->stages;
    for (size_t i = 0; i < stages->job_count && pipeline->slots[i].job; i++) {
        struct slot *slot = &pipeline->slots[i];
        pool_cancel(pipeline->pool, &slot->task);
        stages->release(stages->context, slot->job);
        if (stages->deinit_job)
            stages->deinit_job(slot->job);
        free(slot->job);
        error_destroy(slot->error);
    }
    batch_source_destroy(pipeline->source);
    pool_destroy(pipeline->pool);
    free(pipeline);
}

struct batch_source *pipeline_source(const struct pipeline *pipeline)
{
    return pipeline->source;
}

static struct slot *slot_of(struct pipeline *pipeline, size_t number)
{
    return &pipeline->slots[number % pipeline->stages.job_count];
}

static void submit(struct pipeline *pipeline, struct slot *slot,
                   void (*run)(struct task *, unsigned))
{
    slot->task.run = run;
    const struct pipeline_stages *stages = &pipeline->stages;
    pool_submit_to(pipeline->pool, &slot->task, stages->home ? stages->home(slot->job) : NO_HOME);
}

static struct error *finish(struct pipeline *pipeline, struct slot *slot)
{
    pool_wait(pipeline->pool, &slot->task);
    struct error *error = slot->error;
    slot->error = NULL;
    return error;
}

/* Starts the work of jobs. With summaries it leaves half the ring to those, so none is awaited. */
static struct error *start_work(struct pipeline *pipeline)
{
    const struct pipeline_stages *stages = &pipeline->stages;
    size_t lag = stages->carry && !pipeline->is_drained ? stages->job_count / 2 : 0;
    while (pipeline->filled - pipeline->carried > lag) {
        struct slot *slot = slot_of(pipeline, pipeline->carried++);
        if (stages->carry) {
            TRY(finish(pipeline, slot));
            TRY(stages->carry(stages->context, slot->job));
        }
        if (stages->work)
            submit(pipeline, slot, work);
    }
    return NULL;
}

static struct error *fill_ring(struct pipeline *pipeline)
{
    const struct pipeline_stages *stages = &pipeline->stages;
    while (!pipeline->is_drained && pipeline->filled - pipeline->released < stages->job_count) {
        struct slot *slot = slot_of(pipeline, pipeline->filled);
        assert(!slot->error);
        bool is_filled = false;
        TRY(stages->fill(stages->context, slot->job, &is_filled));
        pipeline->is_drained = !is_filled;
        pipeline->filled += is_filled;
        if (is_filled && stages->summarize)
            submit(pipeline, slot, summarize);
        TRY(start_work(pipeline));
    }
    return NULL;
}

struct error *pipeline_next(struct pipeline *pipeline, void **job)
{
    const struct pipeline_stages *stages = &pipeline->stages;
    *job = NULL;
    if (pipeline->is_lent)
        stages->release(stages->context, slot_of(pipeline, pipeline->released++)->job);
    pipeline->is_lent = false;
    /* A long ring is filled and waited for in parts, so that threads are woken less often. */
    size_t part = MAX(stages->job_count / RING_PARTS, 1U);
    if (pipeline->filled - pipeline->released + part <= stages->job_count) {
        TRY(fill_ring(pipeline));
        if (pipeline->carried - pipeline->released >= part)
            pool_wait(pipeline->pool, &slot_of(pipeline, pipeline->released + part - 1)->task);
    }
    if (pipeline->released == pipeline->filled)
        return NULL;

    assert(pipeline->released < pipeline->carried);
    struct slot *oldest = slot_of(pipeline, pipeline->released);
    TRY(finish(pipeline, oldest));
    pipeline->is_lent = true;
    *job = oldest->job;
    return NULL;
}

struct error *pipeline_run(struct pipeline *pipeline)
{
    void *job;
    do
        TRY(pipeline_next(pipeline, &job));
    while (job);
    return NULL;
}
