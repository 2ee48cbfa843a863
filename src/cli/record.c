#include <getopt.h>
#include <string.h>
#include <sys/wait.h>

#include "cli/cli.h"
#include "perfdata/pt_info.h"
#include "record/software/software.h"

enum {
    OPTION_SOURCE = 256
};

static struct error *add_default_events(struct event_list *list)
{
    struct perf_event_attr common = {
        .size = sizeof(common),
        .sample_period = 1,
        .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_IDENTIFIER,
        .read_format = PERF_FORMAT_ID,
        .disabled = 1,
        .exclude_kernel = 1,
        .exclude_hv = 1,
        .enable_on_exec = 1,
        .sample_id_all = 1,
    };
    struct event pt = {.attr = common, .name = "intel_pt//u", .is_pt = true};
    pt.attr.type = 8;
    pt.attr.config = 0x300e601;
    struct event dummy = {.attr = common, .name = "dummy:u", .leader = 1, .is_tracking = true};
    dummy.attr.type = PERF_TYPE_SOFTWARE;
    dummy.attr.config = PERF_COUNT_SW_DUMMY;
    dummy.attr.mmap = dummy.attr.mmap2 = dummy.attr.comm = dummy.attr.comm_exec = 1;
    dummy.attr.task = 1;
    return vec_push(&list->events, pt) && vec_push(&list->events, dummy) ? NULL : error_no_memory();
}

static struct error *parse_options(int argc, char **argv, struct record_request *request)
{
    static const struct option options[] = {
        {"output", required_argument, NULL, 'o'},
        {"source", required_argument, NULL, OPTION_SOURCE},
        {0},
    };
    for (int option; (option = getopt_long(argc, argv, "+:o:", options, NULL)) != -1;) {
        if (option == 'o')
            request->output.path = optarg;
        else if (option != OPTION_SOURCE)
            return cli_option_error(option, argv);
        else if (strcmp(optarg, "auto") != 0 && strcmp(optarg, "software") != 0)
            return error_create("--source takes auto or software, not '%s'", optarg);
    }
    if (optind == argc)
        return error_create("no command to record; see 'ptscope record --help'");
    request->command = argv + optind;
    return NULL;
}

int command_record(int argc, char **argv)
{
    struct record_request request = {
        .source = RECORD_SOURCE_SOFTWARE,
        .target.inherit = true,
        .aux_pages = 1024,
        .output = {.path = "perf.data", .build_ids = true, .command_line = argv - 1},
        .notes = &cli_notes,
    };
    struct error *error = parse_options(argc, argv, &request);
    if (error)
        return cli_usage_error(error);

    struct record_result result = {0};
    error = add_default_events(&request.list);
    if (!error)
        error = software_record(&request, &result);
    event_list_deinit(&request.list);
    if (error)
        return cli_finish(error);
    return WIFSIGNALED(result.wait_status) ? 128 + WTERMSIG(result.wait_status)
                                           : WEXITSTATUS(result.wait_status);
}
