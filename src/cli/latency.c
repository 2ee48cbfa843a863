#include "analysis/latency/latency.h"
#include "cli/cli.h"
#include "cli/question.h"

enum {
    OPTION_COMPARE = FIRST_QUESTION_OPTION,
    OPTION_NO_INLINE,
    OPTION_SLOW,
};

static const char short_options[] = "n:" QUESTION_SHORT_OPTIONS;

static const struct option long_options[] = {
    QUESTION_LONG_OPTIONS,
    JSON_LONG_OPTION,
    SHARD_LONG_OPTIONS,
    {"compare", no_argument, NULL, OPTION_COMPARE},
    {"slow", required_argument, NULL, OPTION_SLOW},
    {"no-inline", no_argument, NULL, OPTION_NO_INLINE},
    {"slowest", required_argument, NULL, 'n'},
    {0},
};

/* clang-format off */
static const char help[] =
    "usage: ptscope latency [OPTION]... [DSO:]FUNCTION [RECORDING]...\n"
    "\n"
    "Time every call of a function: percentiles, the split by callee, and the slowest calls.\n"
    "\n"
    SEVERAL_INPUTS_HELP
    "      --compare          say why the slow calls are slower than the typical ones\n"
    "      --slow TIME        likewise, for the calls that take this long or more, such as 1.5ms\n"
    "      --no-inline        leave out the places where the function was inlined\n"
    "  -n, --slowest N        list so many of the slowest calls (5)\n"
    "  -v, --verbose          show all the details, and not only what fits a screen\n"
    JSON_HELP
    QUESTION_HELP
    SHARD_HELP
    "\n"
    "example: ptscope latency --compare handle_request\n";
/* clang-format on */

static const struct question_type latency_type = {
    .ops = &latency_question_ops,
    .write_text = latency_answer_text,
    .write_json = latency_answer_json,
    .shows_times = true,
};

struct request {
    struct question question;
    struct latency latency;
};

static struct error *parse_length(const char *text, uint64_t *length)
{
    TRY(cli_parse_length("--slow", text, length));
    return *length ? NULL : error_create("--slow must be more than 0");
}

static struct error *take_option(struct request *request, int option)
{
    struct latency_options *options = &request->latency.options;
    switch (option) {
    case OPTION_COMPARE:
    case OPTION_SLOW:
        options->compares = true;
        return option == OPTION_SLOW ? parse_length(optarg, &options->slow_from) : NULL;
    case OPTION_NO_INLINE:
        options->times_inlined = false;
        return NULL;
    case 'n':
        return cli_parse_number("--slowest", optarg, 0, MOST_SLOWEST_CALLS,
                                &options->slowest_count);
    default:
        return question_take(&request->question, option);
    }
}

static struct error *parse_arguments(int argc, char **argv, struct request *request)
{
    for (int option; (option = getopt_long(argc, argv, short_options, long_options, NULL)) != -1;)
        TRY(take_option(request, option));
    if (optind == argc || !argv[optind][0])
        return error_create("name a function; 'ptscope profile' lists those that ran");
    struct latency_options *options = &request->latency.options;
    options->name = argv[optind++];
    /* The paths and the callees of the JSON are promised to be those of real calls. */
    options->splits_paths =
        options->compares && options->times_inlined && !request->question.wants_json;
    return question_take_arguments(&request->question, argc, argv);
}

static int run(int argc, char **argv)
{
    struct request request = {
        .latency.options = {.slowest_count = USUAL_SLOWEST, .times_inlined = true}};
    question_init(&latency_type, &request.latency, &request.question);
    int status = cli_usage_error(parse_arguments(argc, argv, &request));
    if (status == EXIT_OK)
        status = cli_finish(question_answer(&request.question));
    question_deinit(&request.question);
    return status;
}

const struct command latency_command = {
    .name = "latency",
    .summary = "time every call of a function, and explain the slow ones",
    .help = help,
    .short_options = short_options,
    .long_options = long_options,
    .run = run,
    .question = &latency_type,
};
