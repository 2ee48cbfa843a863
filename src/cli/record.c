#include <inttypes.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "cli/cli.h"
#include "cli/record_options.h"
#include "event/event.h"
#include "render/terminal.h"

static struct error *print_attrs(const struct record_request *request)
{
    struct text lines = {0};
    vec_for_each (event, &request->list.events)
        event_describe(event, &lines);
    return cli_print(&lines);
}

static void report_losses(const struct record_result *result)
{
    if (result->lost_records) {
        notes_add(&cli_notes,
                  "lost %" PRIu64 " record%s because a buffer was full or the kernel fell behind; "
                  "raise -m PAGES, or take fewer samples",
                  result->lost_records, plural(result->lost_records));
    }
    if (result->lost_samples) {
        notes_add(&cli_notes, "lost %" PRIu64 " sample%s in the PMU; raise the period",
                  result->lost_samples, plural(result->lost_samples));
    }
    if (result->trace_losses) {
        notes_add(&cli_notes,
                  "lost trace %" PRIu64 " time%s because a trace buffer was full; raise -m ,PAGES, "
                  "or trace less with --filter or --snapshot",
                  result->trace_losses, plural(result->trace_losses));
    }
    if (result->trace_gaps) {
        notes_add(&cli_notes,
                  "the trace has gaps in %" PRIu64 " place%s, as this CPU cannot trace while it "
                  "runs virtual machines",
                  result->trace_gaps, plural(result->trace_gaps));
    }
}

/* The software source has said its one line already. */
static void report_totals(const struct record_request *request, const struct record_result *result)
{
    const struct snapshot_options *snapshot = &request->snapshot;
    if (snapshot->function && !result->snapshots) {
        notes_add(&cli_notes, "no snapshot was taken, so the file holds no trace: %s %s",
                  snapshot->function,
                  snapshot->longer_than ? "had no call that took so long" : "was never called");
    } else if (snapshot->enabled && !result->snapshots) {
        notes_add(&cli_notes, "no snapshot was taken, so the file holds no trace; send SIGUSR2, or "
                              "use --snapshot=e");
    }
    if (request->source == RECORD_SOURCE_SOFTWARE)
        return;

    struct text line = {0};
    if (event_list_pt(&request->list))
        text_add_string(&line, "traced with Intel PT hardware; ");
    text_printf(&line, "wrote %.3f MB to %s", (double)result->bytes / 1e6, request->output.path);
    if (result->samples)
        text_printf(&line, ", %" PRIu64 " sample%s", result->samples, plural(result->samples));
    if (result->snapshots)
        text_printf(&line, ", %" PRIu64 " snapshot%s", result->snapshots,
                    plural(result->snapshots));
    notes_add(&cli_notes, "%s", text_string(&line));
    text_deinit(&line);
}

static int record(struct record_request *request, bool is_quiet)
{
    struct record_result result;
    struct error *error = record_run(request, &result);
    if (error)
        return cli_finish(error);
    if (!is_quiet)
        report_totals(request, &result);
    report_losses(&result);
    return WIFSIGNALED(result.wait_status) ? 128 + WTERMSIG(result.wait_status)
                                           : WEXITSTATUS(result.wait_status);
}

static int plan_and_record(const struct record_arguments *command)
{
    struct record_plan plan;
    struct error *error =
        record_plan_init(&command->options, command->is_quiet ? NULL : &cli_notes, &plan);
    int status;
    if (error)
        status = cli_usage_error(error);
    else if (command->options.dry_run)
        status = cli_finish(print_attrs(&plan.request));
    else
        status = record(&plan.request, command->is_quiet);
    record_plan_deinit(&plan);
    return status;
}

static int configure_and_record(struct record_arguments *command)
{
    char *cache;
    struct error *error = cli_configured_cache(&cache);
    if (error)
        return cli_finish(error);
    command->options.output.cache_folder = cache;
    int status = plan_and_record(command);
    free(cache);
    return status;
}

static int run(int argc, char **argv)
{
    struct record_arguments command;
    struct error *error = record_arguments_parse(argc, argv, &command);
    int status = EXIT_OK;
    if (error)
        status = cli_usage_error(error);
    else
        status = configure_and_record(&command);
    vec_deinit(&command.options.events);
    return status;
}

const struct command record_command = {
    .name = "record",
    .summary = "run a command, or watch running code, and save its trace",
    .help = record_help,
    .short_options = record_short_options,
    .long_options = record_long_options,
    .run = run,
};
