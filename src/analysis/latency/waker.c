/*
 * Finds the thread that a slow call waited for, and what that thread ran meanwhile.
 *
 * A trace has no addresses of locks, so this goes by names and by time. The waker is a thread that
 * ran a function which releases waiters, while the call waited. If the call slept, that function
 * must have entered the kernel, as it does only when somebody waits. One more pass sums up every
 * other thread's stacks over the wait of one of a cause's calls.
 */
#include "analysis/latency/comparison.h"
#include "analysis/latency/wait_names.h"
#include "analysis/tree/call_tally.h"
#include "base/order.h"

enum {
    MOST_WAITS = 2,        /* Each costs a pass or two. */
    EARLY_RELEASE = 20000, /* In nanoseconds. A release may come while the waiter goes to sleep. */
    PROMPT_WAKING = 5000000, /* A write that is longer ago than this has not woken the reader. */
};

struct release {
    uint64_t thread; /* Its key. */
    uint64_t time;
};

struct waker_search {
    const struct timed_call *call;
    const struct part *path;
    struct time_span wait;
    bool has_slept;
    bool awaits_input;
    struct tree_fold *fold;
    struct wait_names *names; /* One for each worker. */
    pthread_mutex_t lock;
    VEC(struct release) releases; /* The last of each thread. */
    bool has_several;             /* Some thread has released more than once. */
};

static struct error *note_release(struct waker_search *search, struct release release)
{
    pthread_mutex_lock(&search->lock);
    struct release *known = NULL;
    vec_for_each (each, &search->releases)
        known = each->thread == release.thread ? each : known;
    search->has_several |= known && known->time != release.time;
    if (known)
        known->time = MAX(known->time, release.time);
    bool fits = known || vec_push(&search->releases, release);
    pthread_mutex_unlock(&search->lock);
    TRY_ALLOC(fits);
    return NULL;
}

static struct error *look_for_release(struct waker_search *search, struct wait_names *names,
                                      const struct call_event *event)
{
    const struct frame *frame = event->frame;
    struct dso *dso = frame->function->module->dso;
    bool enters_kernel = event->spent.time > event->spent.busy || (dso && dso_is_kernel(dso));
    if ((search->has_slept && !enters_kernel) ||
        (!search->awaits_input && event->thread->pid != search->call->pid))
        return NULL;
    while (frame && wait_names_say(names, frame->function, NAME_SHARED_BY_SYSTEM_CALLS))
        frame = frame->caller;
    for (unsigned depth = 0; frame && depth < (search->has_slept ? RELEASE_DEPTH : 1U);
         frame = frame->caller, depth++) {
        uint64_t time = cost_clock(frame->begin);
        if (time + EARLY_RELEASE >= search->wait.start && time <= search->wait.end &&
            wait_names_say(names, frame->function,
                           search->awaits_input ? NAME_WRITES : NAME_RELEASES))
            return note_release(search, (struct release){event->thread->key, time});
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

static uint64_t last_release(const struct waker_search *search, const struct call_node *top)
{
    vec_for_each (release, &search->releases) {
        if (release->thread == top->thread->key)
            return release->time;
    }
    return 0;
}

/* Chooses the last to release among the threads that did not spend the time waiting in line too. */
static const struct call_node *choose_thread(const struct waker_search *search,
                                             const struct call_tree *tree)
{
    const struct call_node *nodes = tree->nodes.items;
    uint64_t most = 0;
    for (uint32_t top = 0; top < tree->nodes.count; top = nodes[top].end)
        most = last_release(search, &nodes[top]) ? MAX(most, active_time(search->names, tree, top))
                                                 : most;

    const struct call_node *chosen = NULL;
    uint64_t latest = 0;
    for (uint32_t top = 0; top < tree->nodes.count; top = nodes[top].end) {
        uint64_t time = last_release(search, &nodes[top]);
        if (time > latest && active_time(search->names, tree, top) >= most / 2) {
            chosen = &nodes[top];
            latest = time;
        }
    }
    /* Threads write for many reasons, so only a single write just before the waking counts. */
    bool is_doubtful = search->has_several || search->releases.count > 1 ||
                       search->wait.end - latest > PROMPT_WAKING;
    return search->awaits_input && is_doubtful ? NULL : chosen;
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

/*
 * Goes down from a thread's node for as long as one callee has most of the time of the first.
 * Recursion leads back to the step that it has, so that it cannot push the outer names out of
 * sight.
 */
static void describe_work(const struct call_tree *tree, const struct call_node *top,
                          struct waker *waker)
{
    uint64_t times[MOST_WAKER_FRAMES] = {0};
    const struct call_node *node = busiest_callee(tree, top);
    for (uint64_t whole = node ? node->total.time : 0; node && node->total.time > whole / 2;
         node = busiest_callee(tree, node)) {
        size_t step = 0;
        while (step < waker->frame_count && waker->frames[step] != node->function)
            step++;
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
static struct error *add_waker(struct latency *latency, const struct waker_search *search,
                               const struct call_tree *tree, uint64_t *release)
{
    const struct call_node *top = choose_thread(search, tree);
    if (!top)
        return NULL;
    uint64_t time = last_release(search, top);
    if (release && time > search->wait.start &&
        search->wait.end - time > (time - search->wait.start) / 2) {
        *release = time;
        return NULL;
    }
    const struct traced_thread *thread = traced_thread_copy(top->thread, &latency->arena);
    TRY_ALLOC(thread);
    struct waker waker = {search->path, *thread, .wait = search->wait};
    describe_work(tree, top, &waker);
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
    struct error *error = tree_fold_create(workers, &search->fold) ?: pass_run(recording, &own, &visitor,
                                   &(struct pass_totals){0})
                              ?: tree_fold_finish(search->fold, &tree)
                              ?: add_waker(latency, search, &tree, release);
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
                                 const struct pass_options *options, struct waker_search search)
{
    uint64_t release = 0;
    TRY(run_search(latency, recording, options, &search, &release));
    search.wait.end = release;
    return release ? run_search(latency, recording, options, &search, NULL) : NULL;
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
            .lock = PTHREAD_MUTEX_INITIALIZER,
        };
        size_t found = latency->wakers.count;
        TRY(search_wait(latency, recording, options, search));
        if (latency->wakers.count == found && has_slept && kind == WAIT_FOR_THREAD) {
            /* A waiter that was preempted on its way to sleep needs no waking by the kernel. */
            search.wait = period_of_call(call);
            search.has_slept = false;
            TRY(search_wait(latency, recording, options, search));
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
