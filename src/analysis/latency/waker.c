/*
 * Finds the thread that a slow call waited for, and what that thread ran meanwhile.
 *
 * A trace has no addresses of locks, so this goes by names and by time. The waker is a thread that
 * ran a function which releases waiters, while the call waited. If the call slept, that function
 * must have entered the kernel, as it does only when somebody waits. A thread that is joined
 * releases by ending. One more pass sums up every other thread's stacks over the wait of one of a
 * cause's calls.
 */
#include "analysis/latency/comparison.h"
#include "analysis/latency/releases.h"
#include "analysis/latency/wait_names.h"
#include "analysis/tree/call_tally.h"
#include "machine/sideband.h"

enum {
    MOST_WAITS = 2,        /* Each costs a pass or two. */
    EARLY_RELEASE = 20000, /* In nanoseconds. A release may come while the waiter goes to sleep. */
    PROMPT_WAKING = 5000000, /* A write that is longer ago than this has not woken the reader. */
};

struct waker_search {
    const struct timed_call *call;
    const struct part *path;
    struct time_span wait;
    bool has_slept;
    bool awaits_input;
    bool may_time_out;
    enum sync_object object;
    struct tree_fold *fold;
    struct wait_names *names; /* One for each worker. */
    pthread_mutex_t lock;
    release_list releases;
    bool has_seen_release;
};

static struct error *note_release(struct waker_search *search, int32_t tid, uint64_t time)
{
    pthread_mutex_lock(&search->lock);
    release_list *releases = &search->releases;
    /* Each event under the function that releases brings the same time. */
    bool fits =
        (releases->count && vec_last(releases)->tid == tid && vec_last(releases)->time == time) ||
        vec_push(releases, (struct release){tid, 1, time});
    pthread_mutex_unlock(&search->lock);
    TRY_ALLOC(fits);
    return NULL;
}

static bool is_in_wait(const struct waker_search *search, uint64_t time)
{
    return time + EARLY_RELEASE >= search->wait.start && time <= search->wait.end;
}

static struct error *note_exits(struct waker_search *search, const struct recording *recording)
{
    for (uint32_t epoch = 0; epoch < recording->record_count; epoch++) {
        const struct perf_record *record = recording->records[epoch].record;
        uint64_t time = recording->records[epoch].time;
        if (record->type != PERF_RECORD_EXIT || !is_in_wait(search, time))
            continue;
        struct perf_task task = task_record_parse(record);
        if (task.pid == search->call->pid)
            TRY(note_release(search, task.tid, time));
    }
    return NULL;
}

/* Whether the names show that a release is of another kind of object than the call waits on. */
static bool releases_other_object(const struct waker_search *search, struct wait_names *names,
                                  const struct frame *frame)
{
    enum sync_object object = SYNC_UNKNOWN;
    for (unsigned depth = 0; frame && !object && depth < RELEASE_DEPTH;
         frame = frame->caller, depth++)
        object = wait_names_object(names, frame->function);
    return object && search->object && object != search->object;
}

static struct error *look_for_release(struct waker_search *search, struct wait_names *names,
                                      const struct call_event *event)
{
    const struct frame *frame = event->frame;
    struct dso *dso = frame->function->module->dso;
    /* The thread that it wakes often takes the waker's CPU, and the trace may end before it is
     * back. */
    bool enters_kernel =
        event->spent.time > event->spent.busy || !event->view || (dso && dso_is_kernel(dso));
    if (search->object == SYNC_THREAD || (search->has_slept && !enters_kernel) ||
        (!search->awaits_input && event->thread->pid != search->call->pid))
        return NULL;
    while (frame && wait_names_say(names, frame->function, NAME_SHARED_BY_SYSTEM_CALLS))
        frame = frame->caller;
    for (unsigned depth = 0; frame && depth < (search->has_slept ? RELEASE_DEPTH : 1U);
         frame = frame->caller, depth++) {
        uint64_t time = cost_clock(frame->begin);
        if (is_in_wait(search, time) &&
            wait_names_say(names, frame->function,
                           search->awaits_input ? NAME_WRITES : NAME_RELEASES))
            return releases_other_object(search, names, frame)
                       ? NULL
                       : note_release(search, event->thread->tid, time);
    }
    return NULL;
}

static struct error *take_event(void *context, unsigned worker, const struct call_event *event)
{
    struct waker_search *search = context;
    if (event->kind == CALL_STEP)
        return NULL;
    uint64_t end = cost_clock(event->at);
    uint64_t from = MAX(end - cost_clock(event->spent), search->wait.start);
    uint64_t to = MIN(end, search->wait.end);
    struct call_event clipped = *event;
    clipped.spent = (struct cost){.time = to - MIN(from, to)};
    if (event->frame && event->thread->tid != search->call->tid &&
        end + EARLY_RELEASE >= search->wait.start)
        TRY(look_for_release(search, &search->names[worker], event));
    return call_tally_take(tree_fold_tally(search->fold, worker), &clipped);
}

/* Returns the time under a thread's node in which that thread did not wait for another itself. */
static uint64_t active_time(struct wait_names *names, const struct call_tree *tree, uint32_t top)
{
    const struct call_node *nodes = tree->nodes.items;
    uint64_t time = 0;
    for (uint32_t i = top + 1; i < nodes[top].end;) {
        bool is_left_out =
            !nodes[i].total.time || wait_names_say(names, nodes[i].function, NAME_WAITS_FOR_THREAD);
        time += is_left_out ? 0 : nodes[i].self.time;
        i = is_left_out ? nodes[i].end : i + 1;
    }
    return time;
}

static const struct release *release_of(const struct waker_search *search,
                                        const struct call_node *top)
{
    return releases_find(&search->releases, top->thread->tid);
}

static bool is_beyond_doubt(const struct waker_search *search, const struct release *release)
{
    /* Threads write for many reasons, so only a single write just before the waking counts. */
    if (search->awaits_input)
        return search->releases.count == 1 && release->count == 1 &&
               search->wait.end - release->time <= PROMPT_WAKING;
    return release_is_telling(release, search->wait, search->may_time_out);
}

/* Chooses among the threads that have released and did not spend the time waiting in line too. */
static const struct call_node *choose_thread(const struct waker_search *search,
                                             const struct call_tree *tree)
{
    const struct call_node *nodes = tree->nodes.items;
    uint64_t most = 0;
    for (uint32_t top = 0; top < tree->nodes.count; top = nodes[top].end) {
        if (release_of(search, &nodes[top]))
            most = MAX(most, active_time(search->names, tree, top));
    }

    const struct call_node *chosen = NULL;
    const struct release *best = NULL;
    for (uint32_t top = 0; top < tree->nodes.count; top = nodes[top].end) {
        const struct release *release = release_of(search, &nodes[top]);
        if (release && (!best || release_fits_better(release, best, search->wait)) &&
            active_time(search->names, tree, top) >= most / 2) {
            chosen = &nodes[top];
            best = release;
        }
    }
    return best && is_beyond_doubt(search, best) ? chosen : NULL;
}

/* Returns a node's callee with the most time, or NULL if it has none. */
static const struct call_node *busiest_callee(const struct call_tree *tree,
                                              const struct call_node *node)
{
    const struct call_node *nodes = tree->nodes.items, *best = NULL;
    for (const struct call_node *callee = node + 1; callee < nodes + node->end;
         callee = nodes + callee->end)
        best = !best || callee->total.time > best->total.time ? callee : best;
    return best && best->total.time ? best : NULL;
}

static size_t first_step_of(const struct waker *waker, const struct function *function)
{
    size_t step = 0;
    while (step < waker->frame_count && waker->frames[step] != function)
        step++;
    return step;
}

/* Returns the step that a recursion leads back to, if no name is lost by that; or else a new one.
 */
static size_t next_step(const struct waker *waker, const struct function *function)
{
    for (size_t step = waker->frame_count; step--;) {
        if (waker->frames[step] == function)
            return step;
        if (first_step_of(waker, waker->frames[step]) == step)
            break;
    }
    return waker->frame_count;
}

/* Goes down from a thread's node for as long as one callee has most of the time of the first. */
static void describe_work(const struct call_tree *tree, const struct call_node *top,
                          struct waker *waker)
{
    uint64_t times[MOST_WAKER_FRAMES] = {0};
    const struct call_node *node = busiest_callee(tree, top);
    for (uint64_t whole = node ? node->total.time : 0; node && node->total.time > whole / 2;
         node = busiest_callee(tree, node)) {
        size_t step = next_step(waker, node->function);
        if (step == MOST_WAKER_FRAMES)
            return;
        if (step == waker->frame_count) {
            waker->frames[step] = node->function;
            times[step] = node->total.time;
        }
        waker->frame_count = step + 1;
        waker->time = times[step];
    }
}

/* Adds the waker, or else sets `release` if the time after that would hide what came before it. */
static struct error *add_waker(struct latency *latency, struct waker_search *search,
                               const struct call_tree *tree, uint64_t *release)
{
    releases_sum_up(&search->releases);
    const struct call_node *top = choose_thread(search, tree);
    if (!top)
        return NULL;
    uint64_t time = release_of(search, top)->time;
    if (release && time > search->wait.start &&
        search->wait.end - time > (time - search->wait.start) / 2) {
        *release = time;
        return NULL;
    }
    const struct traced_thread *thread = traced_thread_copy(top->thread, &latency->arena);
    TRY_ALLOC(thread);
    /* The search has gone by the clock, but a call's time leaves out the tracer's pauses. */
    uint64_t span = MAX(search->wait.end - search->wait.start, 1UL);
    struct waker waker = {search->path, *thread, .wait = MIN(span, search->call->spent.cost.time)};
    describe_work(tree, top, &waker);
    waker.time = (uint64_t)((unsigned __int128)waker.time * waker.wait / span);
    TRY_ALLOC(vec_push(&latency->wakers, waker));
    return NULL;
}

static struct error *run_search(struct latency *latency, const struct recording *recording,
                                const struct pass_options *options, struct waker_search *search,
                                uint64_t *release)
{
    /* The waker need not be among the threads that the user has selected. */
    struct time_range until = {0, search->wait.end + PROMPT_WAKING};
    const struct selection selection = {.times = {&until, 1, 1}};
    struct pass_options own = *options;
    own.selection = &selection;
    own.progress = (struct progress){0};
    own.notes = NULL;

    uint64_t start = search->wait.start;
    struct visitor visitor = {search, .event = take_event,
                              .skips_until = start - MIN(start, (uint64_t)EARLY_RELEASE)};
    struct call_tree tree = {0};
    unsigned workers = options->pipeline.workers;
    search->names = calloc(workers, sizeof(*search->names));
    TRY_ALLOC(search->names);
    struct error *error = search->object == SYNC_THREAD ? note_exits(search, recording) : NULL;
    error = error ?: tree_fold_create(workers, &search->fold);
    error = error ?: pass_run(recording, &own, &visitor, &(struct pass_totals){0});
    error = error ?: tree_fold_finish(search->fold, &tree);
    error = error ?: add_waker(latency, search, &tree, release);
    search->has_seen_release = search->releases.count > 0;
    tree_fold_destroy(search->fold);
    call_tree_deinit(&tree);
    for (unsigned i = 0; i < workers; i++)
        vec_deinit(&search->names[i].known);
    free(search->names);
    vec_deinit(&search->releases);
    return error;
}

/* Searches once more up to the release, if the time after it would hide what came before it. */
static struct error *search_wait(struct latency *latency, const struct recording *recording,
                                 const struct pass_options *options, struct waker_search *search)
{
    uint64_t release = 0;
    TRY(run_search(latency, recording, options, search, &release));
    if (!release)
        return NULL;
    search->wait.end = release;
    return run_search(latency, recording, options, search, NULL);
}

static struct error *search_causes(struct latency *latency, const struct comparison *comparison,
                                   const struct recording *recording,
                                   const struct pass_options *options,
                                   const struct switches *switches)
{
    unsigned left = MOST_WAITS;
    vec_for_each (cause, &comparison->causes) {
        const struct timed_call *call = &cause->example;
        enum wait_kind kind =
            cause->paths.count ? path_wait_kind(cause->paths.items[0].path) : WAIT_NONE;
        bool has_slept = 2 * call->spent.cost.busy < call->spent.cost.time;
        if (kind == WAIT_NONE || cause->kind == CAUSE_SLOWER || cause->kind == CAUSE_FAULTS ||
            (kind == WAIT_FOR_INPUT && !has_slept) || cause_waker(comparison, cause) || !left)
            continue;
        left--;

        struct time_span sleep = switches_longest_sleep(switches, call->tid, period_of_call(call));
        struct waker_search search = {
            .call = call,
            .path = cause->paths.items[0].path,
            .wait = has_slept && sleep.end ? sleep : period_of_call(call),
            .has_slept = has_slept,
            .awaits_input = kind == WAIT_FOR_INPUT,
            .may_time_out = path_may_time_out(cause->paths.items[0].path),
            .object = path_sync_object(cause->paths.items[0].path),
            .lock = PTHREAD_MUTEX_INITIALIZER,
        };
        TRY(search_wait(latency, recording, options, &search));
        if (!search.has_seen_release && has_slept && kind == WAIT_FOR_THREAD) {
            /* A waiter that was preempted on its way to sleep needs no waking by the kernel. */
            search.wait = period_of_call(call);
            search.has_slept = false;
            TRY(search_wait(latency, recording, options, &search));
        }
    }
    return NULL;
}

struct error *latency_find_wakers(struct latency *latency, const struct recording *recording,
                                  const struct pass_options *options,
                                  const struct switches *switches)
{
    if (!latency_has_time(latency) || (recording->stream_count < 2 && !recording->pt.per_cpu))
        return NULL;
    struct latency_summary summary;
    struct comparison comparison = {0};
    struct error *error = summary_init(latency, &summary)
                              ?: comparison_init(latency, &summary, &comparison)
                              ?: search_causes(latency, &comparison, recording, options, switches);
    comparison_deinit(&comparison);
    summary_deinit(&summary);
    return error;
}
