#include <unistd.h>

#include "cli/cli.h"
#include "cli/perf_options.h"
#include "perf/dump/dump.h"
#include "perf/header/header.h"
#include "perf/script/dlfilter.h"

static struct error *print_header(const struct script_request *request,
                                  const struct perf_file *file)
{
    struct text text = {0};
    if (request->shows_header || request->shows_only_header)
        header_write(&text, file, request->shows_full_header);
    return cli_print(&text);
}

/* Handles the options that need no timelines and no binaries. */
static struct error *describe_file(const struct script_request *request)
{
    struct perf_file *file;
    TRY(perf_file_open(request->input.path, &cli_notes, &file));
    struct error *error = print_header(request, file);
    if (!error && !request->shows_only_header)
        error = dump_file(file, STDOUT_FILENO);
    perf_file_destroy(file);
    return error;
}

static struct error *print_recording(struct script_request *request,
                                     const struct recording *recording)
{
    const struct input_options *input = &request->input;
    if (input->recording.keep_file_order && recording->pt_event && !input->samples.itrace.is_off)
        return error_create("--show-round-events leaves the records unsorted, so it needs "
                            "--no-itrace for a trace");
    TRY(print_header(request, recording->file));

    request->script.samples = input->samples;
    request->script.pipeline = input->pipeline;
    request->script.settings = input->settings;
    struct seam_counts counts;
    TRY(script_write(recording, &request->script, &cli_notes, stdout, &counts));
    input_options_report(input, &counts);
    return input_options_note_missing(input, recording);
}

static struct error *print(struct script_request *request)
{
    if (request->lists_dlfilters) {
        struct text text = {0};
        dlfilter_list(request->input.is_verbose, &text);
        return cli_print(&text);
    }
    if (request->dumps || request->shows_only_header)
        return describe_file(request);

    /* A user who stops the output early should have been told why it has errors. */
    request->input.wants_notes_at_once = true;
    struct recording *recording;
    TRY(input_options_open(&request->input, &recording));
    struct error *error = print_recording(request, recording);
    recording_destroy(recording);
    return error;
}

static int run(int argc, char **argv)
{
    struct script_request request;
    int status = cli_usage_error(script_request_init(argc, argv, &request));
    if (status == EXIT_OK)
        status = cli_finish(print(&request));
    script_request_deinit(&request);
    return status;
}

const struct command script_command = {
    .name = "script",
    .summary = "decode a recording and print its samples",
    .help = script_help,
    .short_options = script_short_options,
    .long_options = script_long_options,
    .run = run,
};
