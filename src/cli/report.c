#include <unistd.h>

#include "cli/cli.h"
#include "cli/perf_options.h"
#include "perf/dump/dump.h"
#include "perf/header/header.h"

#define HEADER_HINT                                                                                \
    "# To display the perf.data header info, please use --header/--header-only options.\n#\n"

static struct error *print_tables(struct report_request *request, const struct recording *recording)
{
    struct report_options *report = &request->report;
    report->samples = request->input.samples;
    report->pipeline = request->input.pipeline;
    report->settings = request->input.settings;
    report->times = request->input.times;

    struct seam_counts counts;
    TRY(report_write(recording, report, &cli_notes, STDOUT_FILENO, &counts));
    input_options_report(&request->input, &counts);
    return NULL;
}

static struct error *print(struct report_request *request, const struct recording *recording)
{
    struct text text = {0};
    if (request->has_header && !request->report.is_quiet)
        header_write(&text, recording->file, request->has_full_header);
    else if (request->action == SHOW_TABLES && !request->report.is_quiet)
        text_add_string(&text, HEADER_HINT);
    TRY(cli_print(&text));

    if (request->action == SHOW_TABLES)
        return print_tables(request, recording);
    if (request->action == SHOW_DUMP)
        TRY(dump_file(recording->file, STDOUT_FILENO));
    if (request->action != SHOW_HEADER)
        TRY(stats_write(&text, recording));
    return cli_print(&text);
}

static struct error *open_and_print(struct report_request *request)
{
    struct recording *recording;
    TRY(input_options_open(&request->input, &recording));
    struct error *error =
        print(request, recording) ?: input_options_note_missing(&request->input, recording);
    recording_destroy(recording);
    return error;
}

static int run(int argc, char **argv)
{
    struct report_request request;
    int status = cli_usage_error(report_request_init(argc, argv, &request));
    if (status == EXIT_OK)
        status = cli_finish(open_and_print(&request));
    input_options_deinit(&request.input);
    return status;
}

const struct command report_command = {
    .name = "report",
    .summary = "add up the samples by function, with call graphs",
    .help = report_help,
    .short_options = report_short_options,
    .long_options = report_long_options,
    .run = run,
};
