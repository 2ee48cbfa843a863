#include "base/pool.h"

#include <assert.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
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
    struct task queue; /* the head of a circular list of the tasks whose home it is */
    pthread_t thread;
    pthread_cond_t called;
    struct worker *next_idle;
};

struct pool {
    pthread_mutex_t lock;
    pthread_cond_t finished;
    const struct task *awaited; /* by the owner */
    struct task queue;          /* the head of a circular list of the tasks without a home */
    size_t queued;              /* in all the lists */
    struct worker *idle;        /* a stack, since the newest has the warmest caches */
    struct worker *waking;      /* signalled, but not yet running */
    bool closing;
    unsigned count;
    struct worker workers[]; /* the first is the owner */
};

static unsigned index_of(const struct worker *worker)
{
    return (unsigned)(worker - worker->pool->workers);
}

static struct task *first_of(struct task *queue)
{
    return queue->next == queue ? NULL : queue->next;
}

/* Returns the task that a worker should run next, or NULL if none is queued. */
static struct task *next_task(struct pool *pool, unsigned worker)
{
    if (!pool->queued)
        return NULL;
    struct task *task = first_of(&pool->workers[worker].queue) ?: first_of(&pool->queue);
    for (unsigned other = 0; !task; other++)
        task = first_of(&pool->workers[other].queue);
    return task;
}

static void dequeue(struct pool *pool, struct task *task)
{
    task->previous->next = task->next;
    task->next->previous = task->previous;
    task->state = TASK_IDLE;
    pool->queued--;
}

/* Takes an idle thread off the stack, and if it can, one that is the home of a task. */
static struct worker *take_idle(struct pool *pool)
{
    struct worker **link = &pool->idle;
    while (*link && !first_of(&(*link)->queue))
        link = &(*link)->next_idle;
    link = *link ? link : &pool->idle;
    struct worker *taken = *link;
    *link = taken->next_idle;
    return taken;
}

/* Wakes one idle thread, which wakes the next. That saves the owner most of the system calls. */
static void unlock_and_wake(struct pool *pool)
{
    struct worker *called = NULL;
    if (!pool->waking && pool->queued && pool->idle)
        called = pool->waking = take_idle(pool);
    pthread_mutex_unlock(&pool->lock);
    if (called)
        pthread_cond_signal(&called->called);
}

/* The next three are called with the lock held, and release it while they work or wait. */
static void run_task(struct pool *pool, struct task *task, unsigned worker)
{
    dequeue(pool, task);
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
        struct task *task = next_task(pool, index_of(worker));
        if (task)
            run_task(pool, task, index_of(worker));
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
    struct pool *created = calloc(1, sizeof(*created) + workers * sizeof(created->workers[0]));
    TRY_ALLOC(created);
    pthread_mutex_init(&created->lock, NULL);
    pthread_cond_init(&created->finished, NULL);
    created->queue.previous = created->queue.next = &created->queue;
    for (struct worker *worker = created->workers; worker < created->workers + workers; worker++) {
        *worker = (struct worker){created,
                                  {.previous = &worker->queue, .next = &worker->queue},
                                  .called = PTHREAD_COND_INITIALIZER};
    }

    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    int cpu = sched_getcpu();
    for (created->count = 1; created->count < workers; created->count++) {
        struct worker *worker = &created->workers[created->count];
        if (pthread_create(&worker->thread, &attributes, work, worker) != 0)
            break;
        cpu = send_to_next_cpu(worker->thread, cpu);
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
    for (unsigned i = 1; i < pool->count; i++)
        pthread_cond_signal(&pool->workers[i].called);
    pthread_mutex_unlock(&pool->lock);

    for (unsigned i = 1; i < pool->count; i++)
        pthread_join(pool->workers[i].thread, NULL);
    for (unsigned i = 1; i < pool->count; i++)
        pthread_cond_destroy(&pool->workers[i].called);
    pthread_cond_destroy(&pool->finished);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

void pool_submit_to(struct pool *pool, struct task *task, unsigned home)
{
    assert(home == NO_HOME || home < pool->count);
    pthread_mutex_lock(&pool->lock);
    task->state = TASK_QUEUED;
    task->home = home;
    task->next = home == NO_HOME ? &pool->queue : &pool->workers[home].queue;
    task->previous = task->next->previous;
    task->previous->next = task->next->previous = task;
    pool->queued++;
    unlock_and_wake(pool);
}

void pool_wait(struct pool *pool, struct task *task)
{
    pthread_mutex_lock(&pool->lock);
    while (task->state != TASK_IDLE) {
        bool is_own = task->state == TASK_QUEUED && (task->home == NO_HOME || task->home == 0);
        if (pool->queued && pool->count <= THREADS_TO_KEEP_BUSY)
            run_task(pool, is_own ? task : next_task(pool, 0), 0);
        else
            await(pool, task);
    }
    pthread_mutex_unlock(&pool->lock);
}

void pool_cancel(struct pool *pool, struct task *task)
{
    pthread_mutex_lock(&pool->lock);
    if (task->state == TASK_QUEUED)
        dequeue(pool, task);
    await(pool, task);
    pthread_mutex_unlock(&pool->lock);
}

struct parallel_loop {
    void (*run)(void *context, size_t index);
    void *context;
    size_t count;
    atomic_size_t next;
};

struct loop_task {
    struct task task;
    struct parallel_loop *loop;
};

static void take_turns(struct task *task, unsigned worker)
{
    (void)worker;
    struct parallel_loop *loop = ((struct loop_task *)task)->loop;
    for (size_t index; (index = loop->next++) < loop->count;)
        loop->run(loop->context, index);
}

void run_in_parallel(unsigned workers, size_t count, void (*run)(void *context, size_t index),
                     void *context)
{
    struct parallel_loop loop = {run, context, count, 0};
    workers = (unsigned)MIN(workers, count);
    struct loop_task *tasks = workers > 1 ? calloc(workers, sizeof(*tasks)) : NULL;
    struct pool *pool = NULL;
    if (tasks)
        error_destroy(pool_create(workers, &pool));
    for (unsigned i = 0; pool && i < workers; i++) {
        tasks[i] = (struct loop_task){{.run = take_turns}, &loop};
        pool_submit(pool, &tasks[i].task);
    }
    for (unsigned i = 0; pool && i < workers; i++)
        pool_wait(pool, &tasks[i].task);
    take_turns(&(struct loop_task){.loop = &loop}.task, 0);
    pool_destroy(pool);
    free(tasks);
}

unsigned available_cpus(void)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0)
        return (unsigned)CPU_COUNT(&allowed);
    long online = sysconf(_SC_NPROCESSORS_ONLN);
    return online > 0 ? (unsigned)online : 1;
}
