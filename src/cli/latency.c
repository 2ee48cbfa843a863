#include "analysis/latency/latency_part.h"
#include "cli/cli.h"
#include "cli/merge.h"
#include "cli/question.h"
#include "render/latency/answer.h"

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
    SHARD_LONG_OPTIONS,
    {"compare", no_argument, NULL, OPTION_COMPARE},
    {"slow", required_argument, NULL, OPTION_SLOW},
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
    "      --compare          say how the slow calls differ from the typical ones\n"
    "      --slow TIME        likewise, for the calls that take this long or more, such as 1.5ms\n"
    "  -n, --slowest N        list so many of the slowest calls (5)\n"
    JSON_HELP
    QUESTION_HELP
    SHARD_HELP
    "\n"
    "example: ptscope latency --compare handle_request\n";
/* clang-format on */

struct request {
    struct question question;
    struct latency_options options;
};

/* A bare number is for a trace without timestamps, whose calls are measured in instructions. */
static struct error *parse_length(const char *text, uint64_t *length)
{
    if (text[strspn(text, "0123456789")] == '\0')
        return cli_parse_number("--slow", text, 1, INT64_MAX, length);
    TRY(cli_parse_duration("--slow", text, length));
    return *length ? NULL : error_create("--slow must be more than 0");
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
    return question_take_arguments(&request->question, argc, argv);
}

static struct error *add_recording(void *latency, const struct recording *recording,
                                   const struct pass_options *options, struct pass_totals *totals)
{
    return latency_add_recording(latency, recording, options, totals);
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

static struct error *ask(struct request *request)
{
    struct latency latency;
    struct error *error = latency_init(&request->options, &latency);
    if (!error)
        error = answer(&request->question, &latency);
    latency_deinit(&latency);
    return error;
}

static struct error *add_part(void *context, const struct recording *recording,
                              const struct pass_options *options, struct pass_totals *totals)
{
    struct request *request = context;
    return latency_part_write(&request->options, recording, options, totals,
                              &request->question.part);
}

static struct error *ask_in_part(struct request *request)
{
    struct text settings = {0};
    wire_put_string(&settings, request->options.name);
    wire_put(&settings, request->options.compares);
    wire_put(&settings, request->options.slow_from);
    wire_put(&settings, request->options.slowest_count);
    wire_put(&settings, request->question.wants_json);
    struct error *error =
        question_ask_in_part(&request->question, add_part, request, "latency", &settings);
    text_deinit(&settings);
    return error;
}

static struct error *answer_from_parts(struct merge_request *request, struct latency *latency)
{
    struct partial_set *set = &request->set;
    vec_for_each (recording, &set->recordings)
        TRY(latency_part_merge(recording->shards, recording->count, set->functions, latency));
    struct text text = {0};
    TRY(latency_answer(latency, set->functions, &set->totals,
                       request->wants_json ? NULL : &request->terminal, &text));
    TRY(merge_print(request, &text));
    question_warn(&set->totals, true);
    return NULL;
}

struct error *latency_merge(struct merge_request *request)
{
    struct wire *settings = &request->set.question;
    struct latency_options options = {.name = wire_get_string(settings)};
    options.compares = wire_get(settings);
    options.slow_from = wire_get(settings);
    options.slowest_count = wire_get_below(settings, MOST_SLOWEST + 1);
    request->wants_json |= wire_get(settings) != 0;
    TRY(wire_check(settings));

    struct latency latency;
    struct error *error = latency_init(&options, &latency);
    if (!error)
        error = answer_from_parts(request, &latency);
    latency_deinit(&latency);
    return error;
}

static int run(int argc, char **argv)
{
    struct request request = {.options.slowest_count = USUAL_SLOWEST};
    question_init(SEVERAL_INPUTS, &request.question);
    int status = cli_usage_error(parse_arguments(argc, argv, &request));
    if (status == EXIT_OK)
        status = cli_finish(request.question.partial ? ask_in_part(&request) : ask(&request));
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
