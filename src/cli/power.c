#include "analysis/power/power.h"
#include "cli/cli.h"
#include "cli/question.h"

enum {
    OPTION_BELOW = FIRST_QUESTION_OPTION
};

enum {
    DEFAULT_LIMIT = 20
};

static const char short_options[] = QUESTION_SHORT_OPTIONS "n:";

static const struct option long_options[] = {
    QUESTION_LONG_OPTIONS,
    JSON_LONG_OPTION,
    {"below", required_argument, NULL, OPTION_BELOW},
    {"limit", required_argument, NULL, 'n'},
    {0},
};

/* clang-format off */
static const char help[] =
    "usage: ptscope power [OPTION]... [RECORDING]\n"
    "\n"
    "For each CPU, show the time at each frequency and in each C-state, and why it woke; and\n"
    "which functions ran while the frequency was low.\n"
    "\n"
    ONE_INPUT_HELP
    "      --below MHZ        what counts as low (below the base frequency, if any time is)\n"
    "  -n, --limit N          show N functions (20)\n"
    JSON_HELP
    QUESTION_HELP
    "\n"
    "example: ptscope power --cpu 2 --below 2000\n";
/* clang-format on */

static const struct question_type power_type = {
    .ops = &power_question_ops,
    .write_text = power_write_text,
    .write_json = power_write_json,
    .shows_times = true,
};

struct request {
    struct question question;
    struct power power;
};

static struct error *take_option(struct request *request, int option)
{
    uint64_t below;
    switch (option) {
    case OPTION_BELOW:
        TRY(cli_parse_number("--below", optarg, 1, UINT32_MAX, &below));
        request->power.low_below = (uint32_t)below;
        return NULL;
    case 'n':
        return cli_parse_number("--limit", optarg, 1, UINT32_MAX, &request->power.limit);
    default:
        return question_take(&request->question, option);
    }
}

static struct error *parse_arguments(int argc, char **argv, struct request *request)
{
    for (int option; (option = getopt_long(argc, argv, short_options, long_options, NULL)) != -1;)
        TRY(take_option(request, option));
    return question_take_arguments(&request->question, argc, argv);
}

static int run(int argc, char **argv)
{
    struct request request = {.power.limit = DEFAULT_LIMIT};
    question_init(&power_type, &request.power, &request.question);
    int status = cli_usage_error(parse_arguments(argc, argv, &request));
    if (status == EXIT_OK)
        status = cli_finish(question_answer(&request.question));
    question_deinit(&request.question);
    return status;
}

const struct command power_command = {
    .name = "power",
    .summary = "show each CPU's frequencies and sleep states",
    .help = help,
    .short_options = short_options,
    .long_options = long_options,
    .run = run,
};
