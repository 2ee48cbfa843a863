/* Makes the call tree of one recording, without the time for which other work had its CPU. */
#include "analysis/diff/diff.h"
#include "analysis/stacks/stack_op.h"
#include "analysis/tree/call_tally.h"
#include "base/order.h"

/* At this time, a thread became able to run, or ceased to be. */
struct turn {
    uint64_t time;
    int step;
};

struct worker {
    _Alignas(TALLY_ALIGNMENT) struct map waits; /* By a function's index. */
    struct map lives;                           /* Maps a thread's key to a struct time_span. */
    VEC(struct turn) turns;
    uint64_t asleep;
    size_t next_delay; /* In the batch. */
    struct arena arena;
};

struct measurer {
    struct tree_fold *fold;
    struct switches switches;
    struct worker *workers;
};

static struct error *take_batch(void *context, unsigned worker, const struct batch_view *view)
{
    (void)view;
    ((struct measurer *)context)->workers[worker].next_delay = 0;
    return NULL;
}

/* Returns the page faults since the last event. */
static struct waits take_faults(struct worker *worker, const struct call_event *event)
{
    struct waits found = {0};
    const struct op_list *ops = event->op ? event->view->ops : NULL;
    for (; ops && worker->next_delay < ops->clock.delays.count; worker->next_delay++) {
        const struct delay *delay = &ops->clock.delays.items[worker->next_delay];
        if (delay->first >= op_instructions(ops, event->op))
            break;
        found.faults += delay->kind == DELAY_FAULT ? delay->events : 0;
        found.fault_time += delay->kind == DELAY_FAULT ? delay->time : 0;
    }
    found.fault_time = MIN(found.fault_time, event->spent.busy);
    return found;
}

static bool add_turns(struct worker *worker, struct time_span span, int step)
{
    return vec_push(&worker->turns, (struct turn){span.start, step}) &&
           vec_push(&worker->turns, (struct turn){span.end, -step});
}

static bool extend_life(struct worker *worker, uint64_t thread, struct time_span span)
{
    struct time_span *life = map_get_or_add(&worker->lives, thread, &worker->arena, sizeof(*life));
    if (life)
        *life = (struct time_span){MIN(life->start ?: span.start, span.start),
                                   MAX(life->end, span.end)};
    return life;
}

static struct error *take_event(void *context, unsigned index, const struct call_event *event)
{
    struct measurer *measurer = context;
    struct worker *worker = &measurer->workers[index];
    struct call_tally *tally = tree_fold_tally(measurer->fold, index);
    if (event->kind == CALL_STEP)
        return NULL;
    uint64_t end = cost_clock(event->at);
    struct time_span period = {end - cost_clock(event->spent), end};
    if (event->kind == CALL_SHOW || event->kind == CALL_HIDE)
        TRY_ALLOC(extend_life(worker, event->thread->key, period));
    struct waits found = take_faults(worker, event);
    if (likely(event->spent.time <= event->spent.busy && !found.faults))
        return call_tally_take(tally, event);

    struct absence absence = switches_during(&measurer->switches, event->thread->tid, period);
    uint64_t wait =
        event->spent.time - MIN(event->spent.time, event->spent.busy + absence.preempted);
    for (struct time_span sleep;
         (sleep = switches_first_sleep(&measurer->switches, event->thread->tid, period)).end;
         period.start = sleep.end) {
        worker->asleep += sleep.end - sleep.start;
        TRY_ALLOC(add_turns(worker, sleep, -1));
    }
    found.count = wait > 0;
    found.octaves = 63 - (unsigned)__builtin_clzll(wait | 1);

    /* An entry reports what the caller spent up to the call. */
    const struct frame *frame = event->kind == CALL_ENTER ? event->frame->caller : event->frame;
    if (frame) {
        struct waits *waits =
            map_get_or_add(&worker->waits, frame->function->index, &worker->arena, sizeof(*waits));
        TRY_ALLOC(waits);
        waits_add(waits, &found);
    }
    struct call_event own = *event;
    own.spent.time = own.spent.busy + wait;
    own.spent.busy -= found.fault_time;
    return call_tally_take(tally, &own);
}

static int compare_turns(const void *a, const void *b)
{
    return COMPARE(((const struct turn *)a)->time, ((const struct turn *)b)->time);
}

/* Moves the lives and the turns of a worker to the first. */
static bool gather(struct worker *first, const struct worker *other)
{
    for (size_t i = 0; i < other->lives.capacity; i++) {
        struct map_slot slot = other->lives.slots[i];
        if (slot.value && !extend_life(first, slot.key, *(const struct time_span *)slot.value))
            return false;
    }
    vec_for_each (turn, &other->turns) {
        if (!vec_push(&first->turns, *turn))
            return false;
    }
    first->asleep += other->asleep;
    return true;
}

/* A thread that sleeps while another works does not make the run longer, so that is left out. */
static struct error *find_lost_time(struct diff_recording *measured, struct worker *workers,
                                    unsigned count)
{
    struct worker *all = workers;
    for (unsigned i = 1; i < count; i++)
        TRY_ALLOC(gather(all, &workers[i]));
    for (size_t i = 0; i < all->lives.capacity; i++) {
        const struct time_span *life = all->lives.slots[i].value;
        TRY_ALLOC(!life || add_turns(all, *life, 1));
    }
    vec_sort(&all->turns, compare_turns);

    uint64_t idle = 0;
    int64_t runnable = 0;
    for (size_t i = 0; i + 1 < all->turns.count; i++) {
        runnable += all->turns.items[i].step;
        idle += runnable <= 0 ? all->turns.items[i + 1].time - all->turns.items[i].time : 0;
    }
    uint64_t waiting = measured->cost.time - measured->cost.busy;
    measured->idle = MIN(idle, all->asleep);
    measured->lost = waiting - MIN(waiting, all->asleep) + measured->idle;
    measured->threads = all->lives.count;
    return NULL;
}

static struct error *add_up(struct diff_recording *measured, const struct measurer *measurer,
                            const struct pass_options *options)
{
    for (size_t i = 0; i < function_table_count(options->functions); i++) {
        struct waits sum = {0};
        for (unsigned worker = 0; worker < options->pipeline.workers; worker++)
            waits_add(&sum, map_get(&measurer->workers[worker].waits, i) ?: &(struct waits){0});
        TRY_ALLOC(vec_push(&measured->waits, sum));
    }
    vec_for_each (node, &measured->tree.nodes) {
        measured->calls += node->calls;
        measured->cost = cost_plus(measured->cost, node->self);
    }
    return find_lost_time(measured, measurer->workers, options->pipeline.workers);
}

struct error *diff_measure(struct diff_recording *measured, const struct recording *recording,
                           const struct pass_options *options)
{
    unsigned workers = options->pipeline.workers;
    struct measurer measurer = {
        .workers = aligned_alloc(TALLY_ALIGNMENT, workers * sizeof(*measurer.workers))};
    TRY_ALLOC(measurer.workers);
    memset(measurer.workers, 0, workers * sizeof(*measurer.workers));
    struct visitor visitor = {&measurer, .batch = take_batch, .event = take_event};
    struct error *error = switches_init(recording, &measurer.switches)
                              ?: tree_fold_create(workers, &measurer.fold)
                              ?: pass_run(recording, options, &visitor, &measured->totals)
                              ?: tree_fold_finish(measurer.fold, &measured->tree)
                              ?: add_up(measured, &measurer, options);
    for (struct worker *worker = measurer.workers; worker < measurer.workers + workers; worker++) {
        map_deinit(&worker->waits);
        map_deinit(&worker->lives);
        vec_deinit(&worker->turns);
        arena_deinit(&worker->arena);
    }
    free(measurer.workers);
    tree_fold_destroy(measurer.fold);
    switches_deinit(&measurer.switches);
    return error;
}
