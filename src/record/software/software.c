#include "record/software/software.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <time.h>

#include "perfdata/modelled.h"
#include "record/software/instruction_list.h"
#include "record/software/program.h"
#include "record/software/settings.h"
#include "record/software/transcript.h"

enum {
    FLUSH_PERIOD_MS = 100
};

struct recorder {
    const struct record_request *request;
    struct text program;
    struct layout layout;
    struct tracer tracer;
    struct transcript transcript;
    struct tracer_datagram datagram;
    pid_t pid;
};

static struct error *handle_message(struct recorder *recorder)
{
    const struct tracer_datagram *datagram = &recorder->datagram;
    switch (datagram->message.type) {
    case TRACER_INSTRUCTIONS:
        return instruction_list_add(datagram);
    case TRACER_BAD_INSTRUCTION:
    case TRACER_UNTRACED_EXEC:
        return NULL;
    default:
        return transcript_add(&recorder->transcript, datagram);
    }
}

static struct error *follow(struct recorder *recorder)
{
    for (;;) {
        enum tracer_news news = tracer_receive(&recorder->tracer, &recorder->datagram);
        if (news == TRACER_HAS_GONE)
            return NULL;
        if (news == TRACER_HAS_MESSAGE)
            TRY(handle_message(recorder));
        else if (!poll(&(struct pollfd){recorder->tracer.socket, POLLIN, 0}, 1, FLUSH_PERIOD_MS))
            TRY(transcript_flush(&recorder->transcript));
    }
}

static struct error *record(struct recorder *recorder, struct record_result *result)
{
    const struct record_request *request = recorder->request;
    TRY(tracer_init(&recorder->tracer));
    TRY(program_find(request->command[0], &recorder->program));
    struct tracer_session *session = recorder->tracer.session;
    TRY(tracer_settings_fill(request, &session->settings));
    session->settings.lists_instructions = instruction_list_folder();
    session->enabled = !request->control.start_disabled;
    TRY(layout_init(request, &recorder->layout));

    struct perf_description description = {
        .events = recorder->layout.events,
        .event_count = request->list.events.count,
        .pmus = &(struct perf_pmu_name){recorder->layout.pt->attr.type, "intel_pt"},
        .pmu_count = 1,
        .command_line = (const char *const *)request->output.command_line,
        .has_auxtrace = true,
    };
    perf_host_describe(&description.host);
    perf_host_mark_modelled(&description.host);
    struct transcript *transcript = &recorder->transcript;
    TRY(perf_writer_create(request->output.path, &description, &transcript->writer));

    notes_add(request->notes, "recording with the software source; " MODELLED_TIME_NOTE);
    TRY(tracer_start(&recorder->tracer, recorder->program.data, request->command, &recorder->pid));
    layout_build_preamble(&recorder->layout, request, recorder->pid, &transcript->records);
    TRY(follow(recorder));
    waitpid(recorder->pid, &result->wait_status, 0);
    TRY(transcript_finish(transcript));
    TRY(perf_writer_finish(transcript->writer));
    result->bytes = perf_writer_size(transcript->writer);
    return NULL;
}

struct error *software_record(const struct record_request *request, struct record_result *result)
{
    struct recorder *recorder = calloc(1, sizeof(*recorder));
    if (!recorder)
        return error_no_memory();
    recorder->request = request;
    recorder->transcript = (struct transcript){
        .request = request,
        .layout = &recorder->layout,
        .jit_folder = {.recording = request->output.path, .notes = request->notes},
    };
    struct error *error = record(recorder, result);
    perf_writer_destroy(recorder->transcript.writer);
    transcript_deinit(&recorder->transcript);
    tracer_deinit(&recorder->tracer);
    layout_deinit(&recorder->layout);
    text_deinit(&recorder->program);
    free(recorder);
    return error;
}
