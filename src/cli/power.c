#include "cli/cli.h"
#include "cli/question.h"
#include "render/power/write.h"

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

struct request {
    struct question question;
    uint64_t below;
    uint64_t limit;
    struct text answer;
};

static struct error *take_option(struct request *request, int option)
{
    switch (option) {
    case OPTION_BELOW:
        return cli_parse_number("--below", optarg, 1, UINT32_MAX, &request->below);
    case 'n':
        return cli_parse_number("--limit", optarg, 1, UINT32_MAX, &request->limit);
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

static struct error *measure(void *context, const struct recording *recording,
                             const struct pass_options *options, struct pass_totals *totals)
{
    struct request *request = context;
    struct power power;
    struct error *error = power_init(recording, options, (uint32_t)request->below, totals, &power);
    if (!error && request->question.wants_json)
        power_write_json(&power, totals, &request->answer);
    else if (!error)
        power_write_text(&power, request->limit, &request->question.terminal, &request->answer);
    power_deinit(&power);
    return error;
}

static struct error *answer(struct request *request)
{
    TRY(question_ask(&request->question, measure, request));
    TRY(cli_print(&request->answer));
    question_warn(&request->question.totals, true);
    return NULL;
}

static int run(int argc, char **argv)
{
    struct request request = {.limit = DEFAULT_LIMIT};
    question_init(ONE_INPUT, &request.question);
    int status = cli_usage_error(parse_arguments(argc, argv, &request));
    if (status == EXIT_OK)
        status = cli_finish(answer(&request));
    text_deinit(&request.answer);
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
