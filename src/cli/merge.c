#include "cli/merge.h"

#include <unistd.h>

#include "base/output_file.h"
#include "cli/cli.h"

enum {
    OPTION_JSON = 256
};

static const char short_options[] = "o:";

static const struct option long_options[] = {
    {"json", no_argument, NULL, OPTION_JSON},
    {"output", required_argument, NULL, 'o'},
    {0},
};

static const char help[] =
    "usage: ptscope merge [OPTION]... PARTIAL...\n"
    "\n"
    "Combine what profile, latency or export wrote with --partial into the answer of one run.\n"
    "\n"
    "  -o, --output FILE   write the answer there (standard output)\n"
    "      --json          as JSON, for profile and latency\n"
    "\n"
    "example: ptscope merge --json part-*\n";

static const struct {
    const char *command;
    struct error *(*merge)(struct merge_request *request);
} mergers[] = {
    {"export", export_merge},
    {"latency", latency_merge},
    {"profile", profile_merge},
};

static struct error *parse_arguments(int argc, char **argv, struct merge_request *request)
{
    for (int option; (option = getopt_long(argc, argv, short_options, long_options, NULL)) != -1;) {
        request->output = option == 'o' ? optarg : request->output;
        request->wants_json |= option == OPTION_JSON;
    }
    if (strcmp(request->output, "-") == 0)
        request->terminal = terminal_of(STDOUT_FILENO);
    return optind < argc ? NULL : error_create("name the partial results to merge");
}

struct error *merge_print(const struct merge_request *request, struct text *text)
{
    struct error *error = text->failed ? error_no_memory()
                                       : output_file_save(request->output, text->data, text->size);
    text_deinit(text);
    return error;
}

static struct error *merge(struct merge_request *request, char **paths)
{
    struct partial_set *set = &request->set;
    TRY(function_table_create(&set->functions));
    for (; *paths; paths++) {
        TRY(output_file_spare_input(request->output, *paths));
        TRY(partial_set_add(set, *paths));
    }
    TRY(partial_set_complete(set));
    for (size_t i = 0; i < ARRAY_SIZE(mergers); i++) {
        if (strcmp(set->command, mergers[i].command) == 0)
            return mergers[i].merge(request);
    }
    return error_create("%s is from '%s', which needs a newer ptscope", set->question.path,
                        set->command);
}

static int run(int argc, char **argv)
{
    struct merge_request request = {.output = "-"};
    int status = cli_usage_error(parse_arguments(argc, argv, &request));
    if (status == EXIT_OK)
        status = cli_finish(merge(&request, argv + optind));
    partial_set_deinit(&request.set);
    function_table_destroy(request.set.functions);
    return status;
}

const struct command merge_command = {
    .name = "merge",
    .summary = "combine partial results into one answer",
    .help = help,
    .short_options = short_options,
    .long_options = long_options,
    .run = run,
};
