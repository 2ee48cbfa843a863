/* Pulls a recording's flow in order, and prints each call: thread, time, from, to and callee. */
#include <inttypes.h>
#include <ptscope/ptscope.h>
#include <stdio.h>

static void print_note(void *context, const char *message)
{
    fprintf(context, "calls: %s\n", message);
}

static void print_calls(const struct ptscope_event *event)
{
    for (size_t i = 0; i < event->run_count; i++) {
        const struct ptscope_run *run = &event->runs[i];
        if (!(run->flags & PTSCOPE_RUN_CALL))
            continue;
        struct ptscope_symbol callee = {.size = sizeof(callee)};
        bool is_named = ptscope_space_find_symbol(event->space, run->target, &callee);
        printf("%" PRId32 " %" PRIu64 " %" PRIx64 " %" PRIx64 " %s\n", event->tid, event->time,
               run->last, run->target, is_named ? callee.name : "[unknown]");
    }
}

static struct ptscope_error *read_all(struct ptscope_recording *recording)
{
    struct ptscope_reader *reader;
    struct ptscope_error *error = ptscope_reader_create(recording, NULL, &reader);
    const struct ptscope_event *event;
    while (!error && !(error = ptscope_reader_next(reader, &event)) && event) {
        if (event->kind == PTSCOPE_EVENT_FLOW)
            print_calls(event);
        else
            fprintf(stderr, "calls: trace error at %" PRIx64 ": %s\n", event->address, event->name);
    }
    ptscope_reader_destroy(reader);
    return error;
}

int main(int argc, char **argv)
{
    struct ptscope_open_options options = {
        .size = sizeof(options), .note = print_note, .note_context = stderr};
    struct ptscope_recording *recording;
    struct ptscope_error *error =
        ptscope_recording_open(argc > 1 ? argv[1] : "perf.data", &options, &recording);
    if (!error)
        error = read_all(recording);
    ptscope_recording_destroy(recording);
    if (!error)
        return 0;
    print_note(stderr, ptscope_error_message(error));
    ptscope_error_destroy(error);
    return 1;
}
