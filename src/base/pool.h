/*
 * A pool of threads that run tasks in the order given.
 *
 * A task may have a home: the worker that has its data in its cache. Where CPUs share no cache, to
 * fetch that data can take longer than the task itself. So a worker runs the tasks at its own home
 * first, then those without a home, and another worker's only if it would otherwise be idle.
 *
 * One thread owns the pool: only it submits, waits and cancels. It counts as worker 0, and in a
 * small pool runs tasks while it waits, so a pool of one worker starts no thread at all.
 */
#ifndef PTSCOPE_BASE_POOL_H
#define PTSCOPE_BASE_POOL_H

#include <limits.h>
#include <stddef.h>

#include "base/error.h"

struct pool;

#define NO_HOME UINT_MAX

/* The caller embeds a task in its own struct and sets `run`. The rest starts as zeros. */
struct task {
    void (*run)(struct task *task, unsigned worker);
    enum {
        TASK_IDLE,
        TASK_QUEUED,
        TASK_RUNNING
    } state;
    unsigned home;
    struct task *previous;
    struct task *next;
};

/* Makes do with fewer threads if the system refuses some. */
MUST_USE struct error *pool_create(unsigned workers, struct pool **pool);

/* Every task must have been waited for or cancelled. Accepts NULL. */
void pool_destroy(struct pool *pool);

/* `home` is a worker that has run a task of this pool, or NO_HOME. */
void pool_submit_to(struct pool *pool, struct task *task, unsigned home);

static inline void pool_submit(struct pool *pool, struct task *task)
{
    pool_submit_to(pool, task, NO_HOME);
}

/* Returns once the task has run. */
void pool_wait(struct pool *pool, struct task *task);

/* Returns once the task has run or is sure not to. */
void pool_cancel(struct pool *pool, struct task *task);

/*
 * Calls `run` for each index below `count`, on a pool of its own with up to so many workers. If
 * there can be no pool, the caller makes all the calls.
 */
void run_in_parallel(unsigned workers, size_t count, void (*run)(void *context, size_t index),
                     void *context);

/* Returns the number of CPUs that this process may use. */
unsigned available_cpus(void);

#endif
