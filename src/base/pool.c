#include "base/pool.h"

#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

/* Tasks do not recurse, and many default stacks would exhaust a limited address space. */
enum {
    STACK_SIZE = 1 << 20
};

/*
 * From this many threads on, the pool's owner runs no tasks itself. While it did, it could not
 * submit more, and the other threads would go idle.
 */
enum {
    THREADS_TO_KEEP_BUSY = 16
};

struct worker {
    struct pool *pool;
    pthread_t thread;
    unsigned index;
    pthread_cond_t called;
    struct worker *next_idle;
};

struct pool {
    pthread_mutex_t lock;
    pthread_cond_t finished;
    const struct task *awaited; /* by the owner */
    struct task queue;          /* the head of a circular list */
    struct worker *idle;        /* a stack, since the newest has the warmest caches */
    struct worker *waking;      /* signalled, but not yet running */
    bool closing;
    unsigned thread_count;
    struct worker threads[];
};

static struct task *first_queued(struct pool *pool)
{
    return pool->queue.next == &pool->queue ? NULL : pool->queue.next;
}

static void dequeue(struct task *task)
{
    task->previous->next = task->next;
    task->next->previous = task->previous;
    task->state = TASK_IDLE;
}

/* Wakes one idle thread, which wakes the next. That saves the owner most of the system calls. */
static void unlock_and_wake(struct pool *pool)
{
    struct worker *called = !pool->waking && first_queued(pool) ? pool->idle : NULL;
    if (called) {
        pool->idle = called->next_idle;
        pool->waking = called;
    }
    pthread_mutex_unlock(&pool->lock);
    if (called)
        pthread_cond_signal(&called->called);
}

/* The next three are called with the lock held, and release it while they work or wait. */
static void run_task(struct pool *pool, struct task *task, unsigned worker)
{
    dequeue(task);
    task->state = TASK_RUNNING;
    unlock_and_wake(pool);
    task->run(task, worker);
    pthread_mutex_lock(&pool->lock);
    task->state = TASK_IDLE;
    if (task == pool->awaited)
        pthread_cond_signal(&pool->finished);
}

static void rest(struct pool *pool, struct worker *worker)
{
    worker->next_idle = pool->idle;
    pool->idle = worker;
    while (pool->waking != worker && !pool->closing)
        pthread_cond_wait(&worker->called, &pool->lock);
    pool->waking = NULL;
}

static void await(struct pool *pool, const struct task *task)
{
    pool->awaited = task;
    while (task->state != TASK_IDLE)
        pthread_cond_wait(&pool->finished, &pool->lock);
    pool->awaited = NULL;
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct pool *pool = worker->pool;

    pthread_mutex_lock(&pool->lock);
    while (!pool->closing) {
        struct task *task = first_queued(pool);
        if (task)
            run_task(pool, task, worker->index);
        else
            rest(pool, worker);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

/*
 * Linux may queue a new thread on its parent's CPU, and be slow to move it. So this moves the
 * thread to the CPU after `cpu`, and returns that CPU. The thread is free to move on from there.
 */
static int send_to_next_cpu(pthread_t thread, int cpu)
{
    cpu_set_t allowed, next = {0};
    if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0)
        return cpu;
    do
        cpu = (cpu + 1) % CPU_SETSIZE;
    while (!CPU_ISSET((size_t)cpu, &allowed));
    CPU_SET((size_t)cpu, &next);
    pthread_setaffinity_np(thread, sizeof(next), &next);
    pthread_setaffinity_np(thread, sizeof(allowed), &allowed);
    return cpu;
}

struct error *pool_create(unsigned workers, struct pool **pool)
{
    struct pool *created = calloc(1, sizeof(*created) + workers * sizeof(created->threads[0]));
    TRY_ALLOC(created);
    pthread_mutex_init(&created->lock, NULL);
    pthread_cond_init(&created->finished, NULL);
    created->queue.previous = created->queue.next = &created->queue;

    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    int cpu = sched_getcpu();
    for (unsigned index = 1; index < workers; index++) {
        struct worker *worker = &created->threads[created->thread_count];
        *worker = (struct worker){.pool = created, .index = index, PTHREAD_COND_INITIALIZER};
        if (pthread_create(&worker->thread, &attributes, work, worker) != 0)
            break;
        cpu = send_to_next_cpu(worker->thread, cpu);
        created->thread_count++;
    }
    pthread_attr_destroy(&attributes);

    *pool = created;
    return NULL;
}

void pool_destroy(struct pool *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->closing = true;
    for (unsigned i = 0; i < pool->thread_count; i++)
        pthread_cond_signal(&pool->threads[i].called);
    pthread_mutex_unlock(&pool->lock);

    for (unsigned i = 0; i < pool->thread_count; i++)
        pthread_join(pool->threads[i].thread, NULL);
    for (unsigned i = 0; i < pool->thread_count; i++)
        pthread_cond_destroy(&pool->threads[i].called);
    pthread_cond_destroy(&pool->finished);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

void pool_submit(struct pool *pool, struct task *task)
{
    pthread_mutex_lock(&pool->lock);
    task->state = TASK_QUEUED;
    task->previous = pool->queue.previous;
    task->next = &pool->queue;
    task->previous->next = task->next->previous = task;
    unlock_and_wake(pool);
}

void pool_wait(struct pool *pool, struct task *task)
{
    pthread_mutex_lock(&pool->lock);
    while (task->state != TASK_IDLE) {
        struct task *runnable = task->state == TASK_QUEUED ? task : first_queued(pool);
        if (runnable && pool->thread_count < THREADS_TO_KEEP_BUSY)
            run_task(pool, runnable, 0);
        else
            await(pool, task);
    }
    pthread_mutex_unlock(&pool->lock);
}

void pool_cancel(struct pool *pool, struct task *task)
{
    pthread_mutex_lock(&pool->lock);
    if (task->state == TASK_QUEUED)
        dequeue(task);
    await(pool, task);
    pthread_mutex_unlock(&pool->lock);
}

unsigned available_cpus(void)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0)
        return (unsigned)CPU_COUNT(&allowed);
    long online = sysconf(_SC_NPROCESSORS_ONLN);
    return online > 0 ? (unsigned)online : 1;
}
