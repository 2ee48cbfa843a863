#include <math.h>

#include "cli/cli.h"
#include "cli/question.h"
#include "output/latency/answer.h"

enum {
    OPTION_COMPARE = FIRST_QUESTION_OPTION,
    OPTION_SLOW,
};

enum {
    USUAL_SLOWEST = 5,
    MOST_SLOWEST = 1000000,
};

static const char short_options[] = "n:" QUESTION_SHORT_OPTIONS;

static const struct option long_options[] = {
    QUESTION_LONG_OPTIONS,
    JSON_LONG_OPTION,
    {"compare", no_argument, NULL, OPTION_COMPARE},
    {"slow", required_argument, NULL, OPTION_SLOW},
    {"slowest", required_argument, NULL, 'n'},
    {0},
};

/* clang-format off */
static const char help[] =
    "usage: ptscope latency [OPTION]... [DSO:]FUNCTION\n"
    "\n"
    "Time every call of a function: percentiles, the split by callee, and the slowest calls.\n"
    "\n"
    SEVERAL_INPUTS_HELP
    "      --compare          say how the slow calls differ from the typical ones\n"
    "      --slow TIME        likewise, for the calls that take this long or more, such as 1.5ms\n"
    "  -n, --slowest N        list so many of the slowest calls (5)\n"
    JSON_HELP
    QUESTION_HELP
    "\n"
    "example: ptscope latency --compare handle_request\n";
/* clang-format on */

struct request {
    struct question question;
    struct latency_options options;
};

static struct error *parse_length(const char *text, uint64_t *length)
{
    static const struct {
        const char *name;
        double factor;
    } units[] = {{"", 1}, {"ns", 1}, {"us", 1e3}, {"µs", 1e3}, {"ms", 1e6}, {"s", 1e9}};

    char *unit;
    double number = strtod(text, &unit);
    unit += strspn(unit, " ");
    for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
        double value = number * units[i].factor;
        if (strcmp(unit, units[i].name) == 0 && value >= 1 && value < (double)INT64_MAX) {
            *length = (uint64_t)llround(value);
            return NULL;
        }
    }
    return error_create("--slow takes a time such as 200us or 1.5ms, not '%s'", text);
}

static struct error *take_option(struct request *request, int option)
{
    struct latency_options *options = &request->options;
    switch (option) {
    case OPTION_COMPARE:
    case OPTION_SLOW:
        options->compares = true;
        return option == OPTION_SLOW ? parse_length(optarg, &options->slow_from) : NULL;
    case 'n':
        return cli_parse_number("--slowest", optarg, 0, MOST_SLOWEST, &options->slowest_count);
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
    request->options.name = argv[optind++];
    return cli_expect_no_arguments(argc, argv);
}

static struct error *add_recording(void *latency, const struct recording *recording,
                                   const struct survey_options *options,
                                   struct survey_totals *totals)
{
    return latency_survey(latency, recording, options, totals);
}

static struct error *answer(struct question *question, struct latency *latency)
{
    TRY(question_ask(question, add_recording, latency));
    struct text text = {0};
    TRY(latency_answer(latency, question->functions, &question->totals,
                       question->wants_json ? NULL : &question->terminal, &text));
    TRY(cli_print(&text));
    question_warn(&question->totals, true);
    return NULL;
}

static int run(int argc, char **argv)
{
    struct request request = {.options.slowest_count = USUAL_SLOWEST};
    question_init(SEVERAL_INPUTS, &request.question);
    int status = cli_usage_error(parse_arguments(argc, argv, &request));
    if (status == EXIT_OK) {
        struct latency latency;
        struct error *error = latency_init(&request.options, &latency);
        status = cli_finish(error ? error : answer(&request.question, &latency));
        latency_deinit(&latency);
    }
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
};
