#include "analysis/pass/batch_job.h"

/* An op's time is in another cache line, which the resolver's CPU would have to fetch. */
static struct error *place_unpaired(struct batch_job *job)
{
    TRY_ALLOC(vec_reserve(&job->placed, job->list.unpaired.count));
    vec_for_each (index, &job->list.unpaired)
        batch_job_place(job, *index, &job->placed.items[job->placed.count++]);
    return NULL;
}

struct error *batch_job_scan(struct shared_batch *batch, const struct job_scan *scan)
{
    if (!batch->attachment && !(batch->attachment = calloc(1, sizeof(struct batch_job))))
        return error_no_memory();
    struct batch_job *job = batch->attachment;
    job->batch = batch;
    job->view = scan->view;
    job->view.batch = &batch->batch;
    job->view.ops = &job->list;
    job->has_hole = false;
    if (stream_follows_cpu(job->view.setup, job->view.stream) && job->view.setup->is_timed) {
        vec_for_each (mark, &batch->batch.marks)
            job->has_hole |= mark_is_hole(mark);
    }
    TRY(scan_batch(&job->view, scan->options, scan->sites, &job->list));
    TRY(function_runs_list(scan->runs, &job->list, &job->unmarked));

    job->placed.count = 0;
    if (shared_batch_is_small(batch)) {
        op_list_trim(&job->list);
        vec_deinit(&job->placed);
        stack_log_deinit(&job->log);
        return NULL;
    }
    return scan->has_other_workers ? place_unpaired(job) : NULL;
}

void batch_job_destroy(void *attachment)
{
    struct batch_job *job = attachment;
    op_list_deinit(&job->list);
    vec_deinit(&job->placed);
    vec_deinit(&job->unmarked);
    stack_log_deinit(&job->log);
    free(job);
}
