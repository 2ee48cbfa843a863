#include "record/kernel/kernel.h"

#include <errno.h>
#include <signal.h>
#include <sys/wait.h>

#include "record/kernel/census.h"
#include "record/kernel/collector.h"
#include "record/kernel/trigger.h"
#include "record/workload.h"

/* Even a quiet program is drained this often, so that its binaries are read while they are there.
 */
enum {
    DRAIN_INTERVAL_MS = 100
};

struct recorder {
    struct record_request *request;
    struct record_result *result;
    struct control *control;
    struct workload workload;
    int_list threads;
    struct collector collector;
    struct trigger trigger;
    poll_list polls;
    bool is_over;
    int ended_pid;        /* the command's, once it has ended */
    bool was_interrupted; /* by a signal */
};

static struct error *find_threads(struct recorder *recorder)
{
    const struct record_target *target = &recorder->request->target;
    int_list *threads = &recorder->threads;
    if (target->kind == TARGET_COMMAND)
        return vec_push(threads, recorder->workload.pid) ? NULL : error_no_memory();

    vec_for_each (task, &target->tasks) {
        size_t before = threads->count;
        TRY(census_threads(*task, threads));
        if (threads->count == before) {
            return error_create("there is no %s %d",
                                target->kind == TARGET_THREADS ? "thread" : "process", *task);
        }
        if (target->kind == TARGET_THREADS) {
            threads->items[before] = *task;
            threads->count = before + 1;
        }
    }
    return NULL;
}

static struct error *start(struct recorder *recorder)
{
    struct record_request *request = recorder->request;
    bool is_command = request->target.kind == TARGET_COMMAND;
    TRY(control_create(request, &recorder->control));
    if (request->command)
        TRY(workload_init(request->command, recorder->control, &recorder->workload));
    TRY(find_threads(recorder));
    TRY(collector_init(request, &recorder->threads, recorder->result, &recorder->collector));

    if (request->snapshot.function && is_command)
        TRY(trigger_follow(&recorder->trigger, request, recorder->workload.pid));
    else if (request->snapshot.function)
        TRY(trigger_arm(&recorder->trigger, request, &recorder->threads));
    /* A command's events start by themselves, at its exec(). */
    if (!is_command && !request->control.start_disabled)
        collector_enable(&recorder->collector, NULL, true);
    return request->command ? workload_release(&recorder->workload) : NULL;
}

static struct error *check_command(struct recorder *recorder)
{
    struct workload *workload = &recorder->workload;
    int status;
    while (workload->pid && waitpid(workload->pid, &status, WNOHANG) > 0) {
        if (WIFSTOPPED(status)) {
            TRY(trigger_step(&recorder->trigger, workload->pid, status));
        } else {
            recorder->result->wait_status = status;
            recorder->is_over = true;
            recorder->ended_pid = workload->pid;
            workload->pid = 0;
        }
    }
    return NULL;
}

static struct error *switch_file(struct collector *collector)
{
    TRY(collector_drain(collector, true));
    return output_switch(collector->output);
}

static bool has_enough_snapshots(const struct recorder *recorder)
{
    uint64_t most = recorder->request->snapshot.most;
    return most && recorder->result->snapshots >= most;
}

static struct error *take_snapshot(struct recorder *recorder, const struct timed_call *call)
{
    if (!has_enough_snapshots(recorder))
        TRY(collector_snapshot(&recorder->collector, call));
    recorder->is_over |= has_enough_snapshots(recorder);
    return NULL;
}

static struct error *check_trigger(struct recorder *recorder)
{
    struct trigger_news news;
    TRY(trigger_check(&recorder->trigger, &news));
    if (!news.has_fired)
        return collector_drain(&recorder->collector, false);
    return take_snapshot(recorder, news.call.nanoseconds ? &news.call : NULL);
}

static struct error *obey(struct recorder *recorder, struct control_order order)
{
    switch (order.action) {
    case CONTROL_SNAPSHOT:
        return take_snapshot(recorder, NULL);
    case CONTROL_SWITCH:
        return switch_file(&recorder->collector);
    case CONTROL_ENABLE:
    case CONTROL_DISABLE:
        collector_enable(&recorder->collector, order.event, order.action == CONTROL_ENABLE);
        return NULL;
    case CONTROL_STOP:
        recorder->is_over = true;
        recorder->was_interrupted |= order.signal != 0;
        return NULL;
    default:
        return check_command(recorder);
    }
}

static struct error *wait_for_news(struct recorder *recorder)
{
    struct counters *counters = &recorder->collector.counters;
    poll_list *polls = &recorder->polls;
    polls->count = 0;
    if (!vec_push(polls, (struct pollfd){control_fd(recorder->control), POLLIN, 0}))
        return error_no_memory();
    TRY(counters_add_polls(counters, polls));
    TRY(counters_add_polls(&recorder->trigger.counters, polls));
    if (poll(polls->items, polls->count, DRAIN_INTERVAL_MS) < 0 && errno != EINTR)
        return error_from_errno(errno, "cannot wait for the kernel");

    counters_note_polls(counters, polls->items + 1);
    counters_note_polls(&recorder->trigger.counters, polls->items + 1 + counters->rings.count);
    /* A command is waited for, so that its status is known. */
    if (recorder->request->target.kind != TARGET_COMMAND && !counters_are_live(counters))
        recorder->is_over = true;
    return NULL;
}

static struct error *follow(struct recorder *recorder)
{
    struct collector *collector = &recorder->collector;
    TRY(output_publish(collector->output));
    while (!recorder->is_over) {
        TRY(wait_for_news(recorder));
        TRY(check_trigger(recorder));
        if (output_is_full(collector->output))
            TRY(switch_file(collector));
        if (!recorder->polls.items[0].revents)
            continue;
        for (struct control_order order; (order = control_next(recorder->control)).action;)
            TRY(obey(recorder, order));
    }
    /* A signal from the terminal reaches the command too, which may have died of it just now. */
    TRY(check_command(recorder));
    if (recorder->ended_pid)
        TRY(output_add_command_end(collector->output, recorder->ended_pid,
                                   recorder->result->wait_status));
    TRY(check_trigger(recorder));
    if (recorder->trigger.timer && recorder->trigger.timer->has_dropped_call) {
        notes_add(recorder->request->notes,
                  "--longer-than may have missed a long call: calls came too fast, or from more "
                  "than %d places by turns",
                  RETURN_BREAKPOINTS);
    }
    return collector_finish(collector,
                            recorder->request->snapshot.at_exit && !has_enough_snapshots(recorder));
}

/* The file is complete by now, so a second request to stop may leave a stubborn command behind. */
static void end_command(struct recorder *recorder)
{
    if (!recorder->workload.pid)
        return;
    error_destroy(check_command(recorder));
    if (recorder->workload.pid)
        kill(recorder->workload.pid, SIGTERM);

    struct control_order order = {0};
    while (recorder->workload.pid && !(order.action == CONTROL_STOP && order.signal)) {
        order = control_next(recorder->control);
        if (order.action == CONTROL_CHILD)
            error_destroy(check_command(recorder));
        else if (order.action == CONTROL_NONE)
            poll(&(struct pollfd){control_fd(recorder->control), POLLIN, 0}, 1, -1);
    }
    /* An end that was planned is a success. */
    int *status = &recorder->result->wait_status;
    if (!recorder->was_interrupted && WIFSIGNALED(*status) && WTERMSIG(*status) == SIGTERM)
        *status = 0;
}

struct error *kernel_record(struct record_request *request, struct record_result *result)
{
    struct recorder recorder = {.request = request, .result = result};
    struct error *error = start(&recorder);
    if (error) {
        output_discard(recorder.collector.output);
        recorder.collector.output = NULL;
    } else {
        error = follow(&recorder);
        if (error)
            output_salvage(recorder.collector.output);
        end_command(&recorder);
        if (request->snapshot.function && !recorder.trigger.counters.open.count && !error) {
            notes_add(request->notes, "--snapshot-at: the command's own process never mapped %s",
                      request->snapshot.points.items->path);
        }
    }

    trigger_deinit(&recorder.trigger);
    collector_deinit(&recorder.collector);
    workload_deinit(&recorder.workload);
    control_destroy(recorder.control);
    vec_deinit(&recorder.threads);
    vec_deinit(&recorder.polls);
    return error;
}
