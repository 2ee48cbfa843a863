/*
 * A pool of threads that run tasks in the order given.
 *
 * One thread owns the pool: only it submits, waits and cancels. It counts as worker 0, and in a
 * small pool runs tasks while it waits, so a pool of one worker starts no thread at all.
 */
#ifndef PTSCOPE_BASE_POOL_H
#define PTSCOPE_BASE_POOL_H

#include "base/error.h"

struct pool;

/* The caller embeds a task in its own struct and sets `run`. The rest starts as zeros. */
struct task {
    void (*run)(struct task *task, unsigned worker);
    enum {
        TASK_IDLE,
        TASK_QUEUED,
        TASK_RUNNING
    } state;
    struct task *previous;
    struct task *next;
};

/* Makes do with fewer threads if the system refuses some. */
MUST_USE struct error *pool_create(unsigned workers, struct pool **pool);

/* Every task must have been waited for or cancelled. Accepts NULL. */
void pool_destroy(struct pool *pool);

void pool_submit(struct pool *pool, struct task *task);

/* Returns once the task has run. */
void pool_wait(struct pool *pool, struct task *task);

/* Returns once the task has run or is sure not to. */
void pool_cancel(struct pool *pool, struct task *task);

/* Returns the number of CPUs that this process may use. */
unsigned available_cpus(void);

#endif
