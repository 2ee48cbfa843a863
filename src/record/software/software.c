#include "record/software/software.h"

#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/monotonic.h"
#include "perfdata/modelled.h"
#include "record/command.h"
#include "record/software/instruction_list.h"
#include "record/software/notices.h"
#include "record/software/program.h"
#include "record/software/settings.h"
#include "record/software/transcript.h"

enum {
    FLUSH_PERIOD_MS = 100,
    /* How long the command's descendants get to finish after it, before they are let go. */
    GRACE_MS = 2000,
    /* More than the socket holds, and yet a bound, so that no flood keeps an order waiting. */
    MOST_MESSAGES_AT_ONCE = 16384,
};

struct recorder {
    const struct record_request *request;
    struct control *control;
    struct workload workload;
    struct perf_host host;
    struct layout layout;
    struct tracer tracer;
    struct transcript transcript;
    struct notices notices;
    struct tracer_datagram datagram;

    bool tracers_have_gone;
    bool command_has_ended;
    int wait_status;
    bool was_stopped;
    bool was_interrupted; /* stopped by a signal, rather than by plan */
    uint64_t next_flush_ms;
    uint64_t deadline_ms; /* when to stop waiting for anything */
};

static uint64_t now_ms(void)
{
    return monotonic_ns() / 1000000;
}

static struct error *receive_messages(struct recorder *recorder)
{
    struct tracer_datagram *datagram = &recorder->datagram;
    for (int count = 0; count < MOST_MESSAGES_AT_ONCE; count++) {
        enum tracer_news news = tracer_receive(&recorder->tracer, datagram);
        recorder->tracers_have_gone = news == TRACER_HAS_GONE;
        if (news != TRACER_HAS_MESSAGE)
            break;
        if (datagram->message.type == TRACER_INSTRUCTIONS)
            TRY(instruction_list_add(datagram));
        else if (!notices_take(&recorder->notices, datagram))
            TRY(transcript_add(&recorder->transcript, datagram));
    }
    return NULL;
}

/* The PT event leads the counters' group, so disabling it stops them too. */
static void enable(struct recorder *recorder, const struct event *wanted, bool is_enabled)
{
    struct tracer_session *session = recorder->tracer.session;
    size_t counter = 0;
    vec_for_each (event, &recorder->request->list.events) {
        bool applies = !wanted || wanted == event;
        if (applies && event->is_pt)
            session->enabled = is_enabled;
        if (applies && event->emulated != EMULATED_NONE)
            session->counter_is_disabled[counter] = !is_enabled;
        counter += event->emulated != EMULATED_NONE;
    }
}

/* The command is asked to end, and traced while it does. A second signal ends the wait for it. */
static void stop(struct recorder *recorder, int signal)
{
    if (recorder->command_has_ended || (recorder->was_stopped && signal))
        recorder->deadline_ms = 0;
    if (!recorder->command_has_ended)
        kill(recorder->workload.pid, recorder->deadline_ms ? SIGTERM : SIGKILL);
    if (!signal)
        enable(recorder, NULL, false);
    recorder->was_stopped = true;
    recorder->was_interrupted |= signal != 0;
}

static void reap_command(struct recorder *recorder, int options)
{
    pid_t pid = recorder->workload.pid;
    if (recorder->command_has_ended || waitpid(pid, &recorder->wait_status, options) != pid)
        return;
    recorder->command_has_ended = true;
    recorder->deadline_ms = MIN(recorder->deadline_ms, now_ms() + GRACE_MS);
}

static struct error *switch_output(struct transcript *transcript)
{
    TRY(transcript_flush(transcript));
    return output_switch(transcript->output);
}

static struct error *obey(struct recorder *recorder, struct control_order order)
{
    switch (order.action) {
    case CONTROL_SNAPSHOT:
        TRY(receive_messages(recorder));
        return transcript_take_snapshot(&recorder->transcript);
    case CONTROL_SWITCH:
        return switch_output(&recorder->transcript);
    case CONTROL_ENABLE:
    case CONTROL_DISABLE:
        enable(recorder, order.event, order.action == CONTROL_ENABLE);
        return NULL;
    case CONTROL_STOP:
        stop(recorder, order.signal);
        return NULL;
    default:
        reap_command(recorder, WNOHANG);
        return NULL;
    }
}

static struct error *follow(struct recorder *recorder)
{
    struct transcript *transcript = &recorder->transcript;
    while (!(recorder->command_has_ended && recorder->tracers_have_gone) &&
           now_ms() < recorder->deadline_ms) {
        struct pollfd polls[] = {
            {.fd = control_fd(recorder->control), .events = POLLIN},
            {.fd = recorder->tracers_have_gone ? -1 : recorder->tracer.socket, .events = POLLIN},
        };
        poll(polls, ARRAY_SIZE(polls), FLUSH_PERIOD_MS);
        TRY(receive_messages(recorder));

        struct control_order order;
        while (polls[0].revents && (order = control_next(recorder->control)).action != CONTROL_NONE)
            TRY(obey(recorder, order));
        if (output_is_full(transcript->output))
            TRY(switch_output(transcript));
        if (now_ms() >= recorder->next_flush_ms) {
            TRY(transcript_flush(transcript));
            recorder->next_flush_ms = now_ms() + FLUSH_PERIOD_MS;
        }
    }
    return NULL;
}

static struct error *finish(struct recorder *recorder)
{
    struct transcript *transcript = &recorder->transcript;
    pid_t pid = recorder->workload.pid;
    reap_command(recorder, 0);
    TRY(receive_messages(recorder));
    if (!recorder->tracers_have_gone) {
        tracer_release(&recorder->tracer);
        notices_add_survivors(&recorder->notices);
    }
    if (WIFEXITED(recorder->wait_status) && transcript_has_process(transcript, pid))
        notices_add_unfinished_command(&recorder->notices);

    if (recorder->request->snapshot.at_exit)
        TRY(transcript_take_snapshot(transcript));
    TRY(transcript_finish(transcript));
    return output_finish(transcript->output);
}

static struct error *start(struct recorder *recorder, struct record_result *result)
{
    const struct record_request *request = recorder->request;
    struct path program;
    TRY(command_find(request->command[0], &program));
    TRY(program_check(program.text));
    TRY(control_create(request, &recorder->control));

    TRY(tracer_init(&recorder->tracer));
    struct tracer_session *session = recorder->tracer.session;
    TRY(tracer_settings_fill(request, &session->settings));
    session->settings.lists_instructions = instruction_list_folder();
    session->enabled = !request->control.start_disabled;
    TRY(tracer_hold_command(&recorder->tracer, program.text, request->command, recorder->control,
                            &recorder->workload));
    recorder->notices.command = recorder->workload.pid;

    TRY(layout_init(request, &recorder->layout));
    perf_host_describe(&recorder->host);
    perf_host_mark_modelled(&recorder->host);
    struct output_source source = {.ids = recorder->layout.ids, .host = &recorder->host};
    TRY(output_create(request, &source, result, &recorder->transcript.output));
    TRY(layout_write_preamble(&recorder->layout, recorder->workload.pid,
                              recorder->transcript.output));

    notes_add(request->notes, "recording with the software source; " MODELLED_TIME_NOTE);
    return workload_release(&recorder->workload);
}

static struct error *record(struct recorder *recorder, struct record_result *result)
{
    struct output **output = &recorder->transcript.output;
    struct error *error = start(recorder, result);
    if (error) {
        output_discard(*output);
        return error;
    }

    error = follow(recorder);
    if (!error)
        error = finish(recorder);
    if (error) {
        if (!recorder->command_has_ended)
            kill(recorder->workload.pid, SIGKILL);
        reap_command(recorder, 0);
        output_salvage(*output);
    }
    output_destroy(*output);

    int status = recorder->wait_status;
    bool ended_as_planned = recorder->was_stopped && !recorder->was_interrupted &&
                            WIFSIGNALED(status) && WTERMSIG(status) == SIGTERM;
    result->wait_status = ended_as_planned ? 0 : status;
    result->snapshots = recorder->transcript.snapshot_count;
    return error;
}

struct error *software_record(const struct record_request *request, struct record_result *result)
{
    struct recorder recorder = {
        .request = request,
        .tracer = TRACER_NOT_STARTED,
        .transcript = {.request = request,
                       .layout = &recorder.layout,
                       .jit_folder.recording = request->output.path},
        .notices.notes = request->notes,
        .deadline_ms = UINT64_MAX,
    };
    struct error *error = record(&recorder, result);
    transcript_deinit(&recorder.transcript);
    layout_deinit(&recorder.layout);
    workload_deinit(&recorder.workload);
    tracer_deinit(&recorder.tracer);
    control_destroy(recorder.control);
    return error;
}
