#include "base/pool.h"

#include <semaphore.h>

#include "support.h"

enum {
    TASK_COUNT = 500
};

struct counted_task {
    struct task task;
    unsigned runs;
    unsigned worker;
};

static void count_run(struct task *task, unsigned worker)
{
    struct counted_task *counted = (struct counted_task *)task;
    counted->runs++;
    counted->worker = worker;
}

static void each_task_runs_once_for_each_submission(void **state)
{
    (void)state;
    for (unsigned workers = 1; workers <= 8; workers *= 2) {
        struct pool *pool;
        assert_ok(pool_create(workers, &pool));
        struct counted_task tasks[TASK_COUNT] = {0};
        for (unsigned round = 1; round <= 3; round++) {
            for (size_t i = 0; i < TASK_COUNT; i++) {
                tasks[i].task.run = count_run;
                pool_submit(pool, &tasks[i].task);
            }
            for (size_t i = TASK_COUNT; i-- > 0;) {
                pool_wait(pool, &tasks[i].task);
                assert_int_equal(tasks[i].runs, round);
                assert_in_range(tasks[i].worker, 0, workers - 1);
            }
        }
        pool_destroy(pool);
    }
}

static void a_cancelled_task_does_not_run(void **state)
{
    (void)state;
    struct pool *pool;
    assert_ok(pool_create(1, &pool));
    struct counted_task cancelled = {.task.run = count_run};
    struct counted_task kept = {.task.run = count_run};
    pool_submit(pool, &cancelled.task);
    pool_submit(pool, &kept.task);
    pool_cancel(pool, &cancelled.task);
    pool_wait(pool, &cancelled.task);
    pool_wait(pool, &kept.task);
    pool_destroy(pool);
    assert_int_equal(cancelled.runs, 0);
    assert_int_equal(kept.runs, 1);
}

/* A task that keeps its worker until it is let go. */
struct held_task {
    struct task task;
    sem_t started;
    sem_t released;
};

static void hold(struct task *task, unsigned worker)
{
    (void)worker;
    struct held_task *held = (struct held_task *)task;
    sem_post(&held->started);
    sem_wait(&held->released);
}

struct ordered_task {
    struct task task;
    unsigned *runs; /* of all such tasks */
    unsigned place;
};

static void note_place(struct task *task, unsigned worker)
{
    (void)worker;
    struct ordered_task *ordered = (struct ordered_task *)task;
    ordered->place = ++*ordered->runs;
}

static void a_worker_runs_its_own_tasks_first_and_those_of_a_busy_one_last(void **state)
{
    (void)state;
    struct pool *pool;
    assert_ok(pool_create(2, &pool));
    struct held_task held = {.task.run = hold};
    sem_init(&held.started, 0, 0);
    sem_init(&held.released, 0, 0);
    pool_submit(pool, &held.task);
    sem_wait(&held.started);

    unsigned runs = 0;
    struct ordered_task others = {.task.run = note_place, .runs = &runs}, homeless = others,
                        own = others;
    pool_submit_to(pool, &others.task, 1);
    pool_submit(pool, &homeless.task);
    pool_submit_to(pool, &own.task, 0);
    pool_wait(pool, &others.task);
    assert_int_equal(own.place, 1);
    assert_int_equal(homeless.place, 2);
    assert_int_equal(others.place, 3);

    sem_post(&held.released);
    pool_wait(pool, &held.task);
    pool_destroy(pool);
    sem_destroy(&held.started);
    sem_destroy(&held.released);
}

static void count_index(void *runs, size_t index)
{
    ((unsigned *)runs)[index]++;
}

static void a_parallel_loop_runs_each_index_once(void **state)
{
    (void)state;
    const size_t counts[] = {0, 1, 3, TASK_COUNT - 1};
    for (unsigned workers = 0; workers <= 5; workers++) {
        for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
            unsigned runs[TASK_COUNT] = {0};
            run_in_parallel(workers, counts[i], count_index, runs);
            for (size_t index = 0; index < TASK_COUNT; index++)
                assert_int_equal(runs[index], index < counts[i]);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_task_runs_once_for_each_submission),
        cmocka_unit_test(a_cancelled_task_does_not_run),
        cmocka_unit_test(a_worker_runs_its_own_tasks_first_and_those_of_a_busy_one_last),
        cmocka_unit_test(a_parallel_loop_runs_each_index_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
