#include "analysis/calls/calls_question.h"
#include "cli/cli.h"
#include "cli/question.h"

enum {
    OPTION_DEPTH = FIRST_QUESTION_OPTION,
    OPTION_MIN_TIME,
};

enum {
    MOST_SLOWEST = 10000
};

static const char short_options[] = "n:" QUESTION_SHORT_OPTIONS;

static const struct option long_options[] = {
    QUESTION_LONG_OPTIONS,
    JSON_LONG_OPTION,
    {"depth", required_argument, NULL, OPTION_DEPTH},
    {"min-time", required_argument, NULL, OPTION_MIN_TIME},
    {"slowest", required_argument, NULL, 'n'},
    {0},
};

/* clang-format off */
static const char help[] =
    "usage: ptscope calls [OPTION]... [[DSO:]FUNCTION [RECORDING]]\n"
    "\n"
    "Show the calls of a function, or of each thread, as a tree with their durations. Repeated\n"
    "calls are folded into one line, and only the longest that fit a screen are shown.\n"
    "\n"
    ONE_INPUT_HELP
    "  -n, --slowest N        the N slowest calls of the function, each by itself\n"
    "      --depth N          only N levels of callees, however many lines they take\n"
    "      --min-time TIME    all calls that take this long, such as 10us or 0, and no others\n"
    JSON_HELP
    QUESTION_HELP
    "\n"
    "example: ptscope calls --slowest 1 handle_request\n";
/* clang-format on */

static const struct question_type calls_type = {
    .ops = &calls_question_ops,
    .write_text = calls_write_text,
    .write_json = calls_write_json,
    .shows_times = true,
    .warns_if_empty = true,
};

struct request {
    struct question question;
    struct calls_question calls;
};

static struct error *take_option(struct request *request, int option)
{
    struct calls_options *options = &request->calls.options;
    options->has_limits |= option == OPTION_DEPTH || option == OPTION_MIN_TIME;
    switch (option) {
    case OPTION_DEPTH:
        return cli_parse_number("--depth", optarg, 0, UINT32_MAX, &options->depth);
    case OPTION_MIN_TIME:
        return cli_parse_length("--min-time", optarg, &options->least_length);
    case 'n':
        return cli_parse_number("--slowest", optarg, 1, MOST_SLOWEST, &options->slowest);
    default:
        return question_take(&request->question, option);
    }
}

static struct error *parse_arguments(int argc, char **argv, struct request *request)
{
    struct calls_options *options = &request->calls.options;
    for (int option; (option = getopt_long(argc, argv, short_options, long_options, NULL)) != -1;)
        TRY(take_option(request, option));
    if (optind < argc)
        options->name = argv[optind++];
    if (options->slowest && !options->name)
        return error_create("--slowest needs a function; 'ptscope profile' lists those that ran");
    return question_take_arguments(&request->question, argc, argv);
}

static int run(int argc, char **argv)
{
    struct request request = {.calls.options.depth = UINT64_MAX};
    question_init(&calls_type, &request.calls, &request.question);
    int status = cli_usage_error(parse_arguments(argc, argv, &request));
    if (status == EXIT_OK)
        status = cli_finish(question_answer(&request.question));
    question_deinit(&request.question);
    return status;
}

const struct command calls_command = {
    .name = "calls",
    .summary = "show calls as a tree, with their durations",
    .help = help,
    .short_options = short_options,
    .long_options = long_options,
    .run = run,
};
