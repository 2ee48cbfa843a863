#include "record/software/software.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/monotonic.h"
#include "record/command.h"
#include "record/kernel/census.h"
#include "record/software/instruction_list.h"
#include "record/software/procfs.h"
#include "record/software/program.h"
#include "record/software/session.h"
#include "record/software/settings.h"
#include "record/workload.h"

enum {
    FLUSH_PERIOD_MS = 100,
    /* How long the command's descendants get to finish after it, before they are let go. */
    GRACE_MS = 2000,
    FIXED_POLLS = 2, /* the control, and the tracers; the kernel's rings follow */
};

struct recorder {
    struct record_request *request;
    struct control *control;
    struct workload workload;
    struct perf_host host;
    struct layout layout;
    struct session session;
    poll_list polls;
    struct error *kernel_refusal; /* of its software events */

    bool was_stopped;
    bool was_interrupted; /* stopped by a signal, rather than by plan */
    bool has_failed;      /* nothing is recorded any more, and the command is only waited for */
    uint64_t next_flush_ms;
    uint64_t deadline_ms; /* when to stop waiting for anything */
};

static uint64_t now_ms(void)
{
    return monotonic_ns() / 1000000;
}

static bool traces_command(const struct recorder *recorder)
{
    return recorder->request->target.kind == TARGET_COMMAND;
}

static bool command_runs(const struct recorder *recorder)
{
    return recorder->workload.pid && !recorder->session.command_has_ended;
}

static struct error *attach_to(struct session *session, int pid)
{
    const struct record_target *target = &session->request->target;
    return lifecycle_attach(session, pid, target->kind == TARGET_THREADS ? &target->tasks : NULL);
}

static void attach_again(struct session *session, int pid)
{
    struct error *error = attach_to(session, pid);
    if (error && !procfs_has_ended(pid))
        notes_add(session->request->notes, "process %d goes on untraced: %s", pid,
                  error_message(error));
    error_destroy(error);
}

static struct error *end_spaces(struct session *session, bool only_exiting)
{
    for (size_t i = session->spaces.count; i-- > 0;) {
        struct space *space = session->spaces.items[i];
        if (space->is_full) /* a thread may have begun to wait since the last time */
            lifecycle_end_waits(space, NULL);
        if ((only_exiting && !space->is_exiting && !space->is_full) ||
            !lifecycle_is_over(session, space))
            continue;
        TRY(messages_take(session, space));
        int full_process = space->is_full ? space->pid : 0;
        TRY(lifecycle_end_space(session, space));
        if (full_process)
            attach_again(session, full_process);
    }
    return NULL;
}

/* The PT event leads the counters' group, so disabling it stops them too. */
static struct error *enable(struct recorder *recorder, const struct event *wanted, bool is_enabled)
{
    struct session *session = &recorder->session;
    bool traces = !wanted || wanted->is_pt ? is_enabled : session->is_enabled;
    size_t counter = 0;
    TRY(messages_take_all(session));
    TRY(logs_set_enabled(session, false));
    vec_for_each (event, &recorder->request->list.events) {
        if ((!wanted || wanted == event) && event->emulated != EMULATED_NONE)
            session->log_options.counter_is_disabled[counter] = !is_enabled;
        counter += event->emulated != EMULATED_NONE;
    }
    return logs_set_enabled(session, traces);
}

/* The command is asked to end, and traced while it does. A second signal ends the wait for it. */
static struct error *stop(struct recorder *recorder, int signal)
{
    bool is_urgent = recorder->was_stopped && signal;
    if (is_urgent || !command_runs(recorder) || !traces_command(recorder))
        recorder->deadline_ms = 0;
    if (command_runs(recorder))
        kill(recorder->workload.pid, is_urgent ? SIGKILL : SIGTERM);
    recorder->was_stopped = true;
    recorder->was_interrupted |= signal != 0;
    bool disables = !signal && traces_command(recorder) && !recorder->has_failed;
    return disables ? enable(recorder, NULL, false) : NULL;
}

/* The shell waits for the recorder, so it would not take the terminal back from a stopped command.
 */
static void stop_with_command(int pid, int signal)
{
    bool is_foreground =
        tcgetpgrp(STDIN_FILENO) == getpgrp() || tcgetpgrp(STDERR_FILENO) == getpgrp();
    if (signal == SIGTSTP && is_foreground && procfs_is_stopped(pid))
        raise(SIGTSTP);
}

static struct error *reap(struct recorder *recorder, int options)
{
    struct session *session = &recorder->session;
    int status;
    for (pid_t tid; (tid = waitpid(-1, &status, options | WUNTRACED | __WALL)) > 0;
         options = WNOHANG) {
        if (tid == session->command && WIFSTOPPED(status))
            stop_with_command(tid, WSTOPSIG(status));
        if (tid == recorder->workload.pid && !WIFSTOPPED(status)) {
            session->command_has_ended = true;
            session->command_status = status;
            uint64_t grace = traces_command(recorder) ? GRACE_MS : 0;
            recorder->deadline_ms = MIN(recorder->deadline_ms, now_ms() + grace);
            recorder->next_flush_ms = 0;
        }
        if (!recorder->has_failed)
            TRY(lifecycle_take_status(session, tid, status));
        else if (WIFSTOPPED(status))
            tracee_release_at_stop(tid, status);
    }
    return NULL;
}

static struct error *flush(struct session *session)
{
    return session->settings.overwrites ? transcript_flush(&session->transcript)
                                        : logs_flush(session);
}

static struct error *switch_output(struct session *session)
{
    TRY(flush(session));
    return output_switch(session->transcript.output);
}

static struct error *obey(struct recorder *recorder, struct control_order order)
{
    struct session *session = &recorder->session;
    if (order.action == CONTROL_STOP)
        return stop(recorder, order.signal);
    if (order.action == CONTROL_CHILD)
        return reap(recorder, WNOHANG);
    if (recorder->has_failed)
        return NULL;
    TRY(messages_take_all(session));
    if (order.action == CONTROL_SNAPSHOT)
        return logs_take_snapshot(session, NULL, NULL);
    if (order.action == CONTROL_SWITCH)
        return switch_output(session);
    return enable(recorder, order.event, order.action == CONTROL_ENABLE);
}

static struct error *obey_all(struct recorder *recorder)
{
    struct control_order order;
    while ((order = control_next(recorder->control)).action != CONTROL_NONE)
        TRY(obey(recorder, order));
    return NULL;
}

/* The memory of a process that is exiting goes within moments, and nothing says when. */
static int poll_timeout_ms(const struct recorder *recorder)
{
    int timeout = FLUSH_PERIOD_MS;
    vec_for_each (space, &recorder->session.spaces) {
        if (link_has_message(&(*space)->link))
            return 0;
        if ((*space)->is_exiting || (*space)->is_full || recorder->session.command_has_ended)
            timeout = 1;
    }
    return timeout;
}

static struct error *wait_for_work(struct recorder *recorder)
{
    struct session *session = &recorder->session;
    poll_list *polls = &recorder->polls;
    polls->count = 0;
    if (!vec_push(polls, (struct pollfd){.fd = control_fd(recorder->control), .events = POLLIN}) ||
        !vec_push(polls, (struct pollfd){.fd = session->event, .events = POLLIN}))
        return error_no_memory();
    TRY(counters_add_polls(&session->kernel.counters, polls));
    poll(polls->items, polls->count, poll_timeout_ms(recorder));
    counters_note_polls(&session->kernel.counters, polls->items + FIXED_POLLS);
    if (polls->items[1].revents)
        eventfd_read(session->event, &(eventfd_t){0});
    return NULL;
}

static bool is_done(const struct recorder *recorder)
{
    const struct session *session = &recorder->session;
    bool has_tasks = session->threads_by_tid || session->spaces.count;
    return now_ms() >= recorder->deadline_ms ||
           (!has_tasks && !(traces_command(recorder) && command_runs(recorder)));
}

static struct error *follow(struct recorder *recorder)
{
    struct session *session = &recorder->session;
    uint64_t most_snapshots = recorder->request->snapshot.most;
    TRY(output_publish(session->transcript.output));
    while (!is_done(recorder)) {
        TRY(wait_for_work(recorder));
        session_show_progress(session);
        TRY(messages_take_all(session));
        TRY(session_take_kernel_events(session));
        if (recorder->polls.items[0].revents)
            TRY(obey_all(recorder));
        if (most_snapshots && session->snapshot_count >= most_snapshots && !recorder->was_stopped)
            TRY(stop(recorder, 0));
        if (output_is_full(session->transcript.output))
            TRY(switch_output(session));

        bool is_time_to_flush = now_ms() >= recorder->next_flush_ms;
        TRY(end_spaces(session, !is_time_to_flush && !session->command_has_ended));
        if (is_time_to_flush) {
            TRY(flush(session));
            recorder->next_flush_ms = now_ms() + FLUSH_PERIOD_MS;
        }
    }
    return NULL;
}

/* Writes the traces of threads that run on, as far as they have come. */
static struct error *finish_traces(struct session *session)
{
    TRY(messages_take_all(session));
    TRY(lifecycle_cut_all(session));
    lifecycle_let_go(session);
    if (session->request->snapshot.at_exit)
        TRY(logs_take_snapshot(session, NULL, NULL));
    return session->settings.overwrites ? session_flush(session) : logs_flush(session);
}

static struct error *finish(struct recorder *recorder)
{
    struct session *session = &recorder->session;
    const struct notes *notes = recorder->request->notes;
    while (traces_command(recorder) && command_runs(recorder))
        TRY(reap(recorder, 0));
    TRY(end_spaces(session, false));
    if (traces_command(recorder) && session->spaces.count)
        notes_add(notes, "processes that the command left behind are no longer traced");
    TRY(finish_traces(session));
    if (session->kernel.lost) {
        notes_add(notes, "%" PRIu64 " page faults and context switches came too fast to record",
                  session->kernel.lost);
    }
    return output_finish(session->transcript.output);
}

static struct error *list_threads(const struct recorder *recorder, int_list *threads)
{
    const struct record_target *target = &recorder->request->target;
    if (traces_command(recorder))
        return vec_push(threads, recorder->workload.pid) ? NULL : error_no_memory();
    vec_for_each (task, &target->tasks) {
        if (!census_process_of(*task))
            return error_create("there is no task %d", *task);
        if (target->kind == TARGET_PROCESSES)
            TRY(census_threads(*task, threads));
        else if (!vec_push(threads, *task))
            return error_no_memory();
    }
    return NULL;
}

/* Where the kernel refuses, the recording does without, and its attrs say so. */
static struct error *open_kernel_events(struct recorder *recorder, const int_list *threads)
{
    struct record_request *request = recorder->request;
    struct event *tracking = request->list.events.items;
    while (!tracking->is_tracking)
        tracking++;
    struct error *error =
        kernel_events_open(threads, tracking->attr.context_switch, &recorder->session.kernel);
    if (!error)
        return NULL;
    kernel_events_deinit(&recorder->session.kernel);
    tracking->attr.context_switch = 0;
    if (request->needs_switches)
        return error_wrap(error, "--switch-events");
    recorder->kernel_refusal = error;
    return NULL;
}

static struct error *open_output(struct recorder *recorder, int32_t pid,
                                 struct record_result *result)
{
    struct session *session = &recorder->session;
    TRY(layout_init(recorder->request, &recorder->layout));
    perf_host_describe(&recorder->host);
    perf_host_mark_software(&recorder->host);
    struct output_source source = {.ids = recorder->layout.ids, .host = &recorder->host};
    TRY(output_create(recorder->request, &source, result, &session->transcript.output));

    tsc_finish_calibration(&session->tsc);
    session->settings = settings_for_tracer(recorder->request, &session->tsc);
    session->terms = settings_for_encoder(recorder->request, &session->tsc);
    return layout_write_preamble(&recorder->layout, &session->tsc, pid, session->transcript.output);
}

static struct error *attach(struct recorder *recorder)
{
    const struct record_target *target = &recorder->request->target;
    struct session *session = &recorder->session;
    vec_for_each (task, &target->tasks) {
        if (!session_find_thread(session, *task)) {
            int pid = census_process_of(*task);
            TRY(attach_to(session, pid ? pid : *task));
        }
    }
    return NULL;
}

/* As in perf, -p leaves out the children that are there already, such as a server's workers. */
static void tell_of_children(const struct session *session)
{
    const struct record_target *target = &session->request->target;
    for (size_t i = 0; target->kind == TARGET_PROCESSES && i < target->tasks.count; i++) {
        struct text listing = {0}, left_out = {0};
        int pid = target->tasks.items[i];
        sysfs_read(&listing, "/proc/%d/task/%d/children", pid, pid);
        char *rest = (char *)text_string(&listing);
        for (long child; (child = strtol(rest, &rest, 10)) > 0;) {
            if (child != getpid() && !session_find_thread(session, (int32_t)child))
                text_printf(&left_out, ",%ld", child);
        }
        if (left_out.size && session->request->snapshot.function) {
            notes_add(session->request->notes,
                      "the children of process %d are not recorded; to watch them too, use -p %d%s",
                      pid, pid, text_string(&left_out));
        }
        text_deinit(&listing);
        text_deinit(&left_out);
    }
}

static struct error *hold_command(struct recorder *recorder)
{
    struct record_request *request = recorder->request;
    if (traces_command(recorder)) {
        struct path program;
        TRY(command_find(request->command[0], &program));
        TRY(program_check(program.text));
    }
    TRY(control_create(request, &recorder->control));
    if (request->command)
        TRY(workload_init(request->command, recorder->control, &recorder->workload));
    recorder->session.command = traces_command(recorder) ? recorder->workload.pid : 0;
    return traces_command(recorder) ? tracee_watch_exec(recorder->workload.pid) : NULL;
}

static struct error *start(struct recorder *recorder, struct record_result *result)
{
    struct session *session = &recorder->session;
    tsc_begin_calibration(&session->tsc);
    TRY(settings_check(recorder->request));
    TRY(tracer_image_load(&session->image));
    TRY(hold_command(recorder));
    if (!traces_command(recorder))
        sweeper_start(&session->sweeper);
    session->event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (session->event < 0)
        return error_from_errno(errno, "cannot create a descriptor for the tracer's events");

    int_list threads = {0};
    struct error *error = list_threads(recorder, &threads);
    if (!error)
        error = open_kernel_events(recorder, &threads);
    if (!error)
        error = open_output(recorder, threads.count ? threads.items[0] : 0, result);
    vec_deinit(&threads);
    TRY(error);
    TRY(attach(recorder));

    const struct error *refusal = recorder->kernel_refusal;
    notes_add(recorder->request->notes,
              "recording with the software source; times are measured, and include the cost of "
              "tracing%s%s",
              refusal
                  ? "; the kernel does not allow page faults and context switches to be recorded: "
                  : "",
              refusal ? error_message(refusal) : "");
    tell_of_children(session);
    if (!traces_command(recorder) && recorder->request->snapshot.points.count &&
        !session->has_trigger) {
        notes_add(recorder->request->notes,
                  "--snapshot-at: the process has not mapped %s, or has mapped an earlier file of "
                  "that name",
                  recorder->request->snapshot.points.items[0].path);
    }
    return recorder->workload.pid ? workload_release(&recorder->workload) : NULL;
}

/* The command is not to blame for a full disk, so it runs to its end, untraced. */
static void outlive_failure(struct recorder *recorder, const struct error *failure)
{
    recorder->has_failed = true;
    lifecycle_let_go(&recorder->session);
    output_salvage(recorder->session.transcript.output);
    error_destroy(reap(recorder, WNOHANG));
    if (!traces_command(recorder) || !command_runs(recorder))
        return;
    notes_add(recorder->request->notes, "the command runs on untraced: %s", error_message(failure));
    while (command_runs(recorder)) {
        poll(&(struct pollfd){.fd = control_fd(recorder->control), .events = POLLIN}, 1, -1);
        error_destroy(obey_all(recorder));
    }
}

static struct error *record(struct recorder *recorder, struct record_result *result)
{
    struct session *session = &recorder->session;
    struct error *error = start(recorder, result);
    if (error) {
        lifecycle_let_go(session);
        output_discard(session->transcript.output);
        return error;
    }

    error = follow(recorder);
    if (!error)
        error = finish(recorder);
    if (error)
        outlive_failure(recorder, error);
    output_destroy(session->transcript.output);
    if (command_runs(recorder)) { /* it only said how long to record */
        kill(recorder->workload.pid, SIGTERM);
        waitpid(recorder->workload.pid, NULL, 0);
    }

    int status = session->command_status;
    bool ended_as_planned = recorder->was_stopped && !recorder->was_interrupted &&
                            WIFSIGNALED(status) && WTERMSIG(status) == SIGTERM;
    result->wait_status = ended_as_planned ? 0 : status;
    result->snapshots = session->snapshot_count;
    return error;
}

struct error *software_record(struct record_request *request, struct record_result *result)
{
    struct recorder recorder = {.request = request, .deadline_ms = UINT64_MAX};
    struct session *session = &recorder.session;
    *session = (struct session){
        .request = request,
        .log_options = {.tracer = &session->settings,
                        .lists_instructions = instruction_list_folder()},
        .transcript = {.request = request,
                       .layout = &recorder.layout,
                       .tsc = &session->tsc,
                       .jit_folder.recording = request->output.path},
        .notices.notes = request->notes,
        .event = -1,
        .is_enabled = !request->control.start_disabled,
    };
    struct error *error = record(&recorder, result);
    session_deinit(session);
    layout_deinit(&recorder.layout);
    workload_deinit(&recorder.workload);
    vec_deinit(&recorder.polls);
    error_destroy(recorder.kernel_refusal);
    control_destroy(recorder.control);
    return error;
}
