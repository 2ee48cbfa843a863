
#include "analysis/annotate/annotation.h"
#include "analysis/profile/profile_question.h"
#include "cli/cli.h"
#include "cli/question.h"

enum {
    OPTION_ANNOTATE = FIRST_QUESTION_OPTION,
    OPTION_BY,
    OPTION_CALLEES,
    OPTION_CALLERS,
    OPTION_NO_INLINE,
};

static const char short_options[] = QUESTION_SHORT_OPTIONS "n:s:";

static const struct option long_options[] = {
    QUESTION_LONG_OPTIONS,
    JSON_LONG_OPTION,
    {"annotate", required_argument, NULL, OPTION_ANNOTATE},
    SHARD_LONG_OPTIONS,
    {"by", required_argument, NULL, OPTION_BY},
    {"callees", required_argument, NULL, OPTION_CALLEES},
    {"callers", required_argument, NULL, OPTION_CALLERS},
    {"limit", required_argument, NULL, 'n'},
    {"no-inline", no_argument, NULL, OPTION_NO_INLINE},
    {"sort", required_argument, NULL, 's'},
    {0},
};

/* clang-format off */
static const char help[] =
    "usage: ptscope profile [OPTION]... [RECORDING]...\n"
    "\n"
    "Count the calls, instructions and time of each function, exactly.\n"
    "\n"
    SEVERAL_INPUTS_HELP
    "      --by WHAT          a row for each function, dso, thread or line (function)\n"
    "      --callers NAME     what a function cost, by caller\n"
    "      --callees NAME     what each of a function's callees cost\n"
    "      --annotate NAME    a function's disassembly, with counts, branch rates and samples\n"
    "      --no-inline        count inlined code as part of the function that it is in\n"
    "  -s, --sort KEY         self, total, calls, time or total-time (self)\n"
    "  -n, --limit N          at most N rows; 0 is all (30 on a terminal, else all)\n"
    JSON_HELP
    QUESTION_HELP
    SHARD_HELP
    "\n"
    "example: ptscope profile --callers malloc\n";
/* clang-format on */

static const char *const view_names[] = {
    [BY_FUNCTION] = "function", [BY_DSO] = "dso", [BY_THREAD] = "thread", [BY_LINE] = "line", NULL};

static const char *const order_names[] = {
    [ORDER_SELF] = "self", [ORDER_TOTAL] = "total",           [ORDER_CALLS] = "calls",
    [ORDER_TIME] = "time", [ORDER_TOTAL_TIME] = "total-time", NULL};

static const struct question_type profile_type = {
    .ops = &profile_question_ops,
    .write_text = profile_write_text,
    .write_json = profile_write_json,
    .shows_times = true,
    .warns_if_empty = true,
};

static const struct question_type annotate_type = {
    .ops = &annotate_question_ops,
    .write_text = annotation_write_text,
    .write_json = annotation_write_json,
};

struct request {
    struct question question;
    struct profile_question profile;
    struct annotation annotation;
    bool has_view;
    bool has_order;
};

static struct error *take_view(struct request *request, enum profile_view view,
                               const char *function)
{
    if (request->has_view)
        return error_create("give only one of --by, --callers and --callees");
    request->has_view = true;
    request->profile.query.view = view;
    request->profile.query.function = function;
    return NULL;
}

static struct error *take_option(struct request *request, int option)
{
    unsigned choice;
    switch (option) {
    case OPTION_ANNOTATE:
        request->annotation.name = optarg;
        return NULL;
    case OPTION_BY:
        TRY(cli_parse_choice("--by", optarg, view_names, &choice));
        return take_view(request, choice, NULL);
    case OPTION_CALLERS:
        return take_view(request, CALLERS_OF, optarg);
    case OPTION_CALLEES:
        return take_view(request, CALLEES_OF, optarg);
    case OPTION_NO_INLINE:
        request->profile.query.shows_inlined = false;
        return NULL;
    case 's':
        TRY(cli_parse_choice("--sort", optarg, order_names, &choice));
        request->profile.query.order = choice;
        request->has_order = true;
        return NULL;
    case 'n':
        request->profile.has_limit = true;
        return cli_parse_number("--limit", optarg, 0, UINT32_MAX, &request->profile.query.limit);
    default:
        return question_take(&request->question, option);
    }
}

static struct error *parse_arguments(int argc, char **argv, struct request *request)
{
    for (int option; (option = getopt_long(argc, argv, short_options, long_options, NULL)) != -1;)
        TRY(take_option(request, option));
    TRY(question_take_arguments(&request->question, argc, argv));
    if (request->profile.query.function && !request->has_order)
        request->profile.query.order = ORDER_TOTAL;
    const struct question *question = &request->question;
    if (request->annotation.name &&
        (request->has_view || request->has_order || request->profile.has_limit ||
         question->paths.count > 1 || question->partial))
        return error_create("--annotate takes one recording, and no option for tables or partials");
    return NULL;
}

static int run(int argc, char **argv)
{
    struct request request = {.profile.query.shows_inlined = true};
    question_init(&profile_type, &request.profile, &request.question);
    int status = cli_usage_error(parse_arguments(argc, argv, &request));
    if (request.annotation.name) {
        request.question.type = &annotate_type;
        request.question.state = &request.annotation;
    }
    if (status == EXIT_OK)
        status = cli_finish(question_answer(&request.question));
    question_deinit(&request.question);
    return status;
}

const struct command profile_command = {
    .name = "profile",
    .summary = "say where the instructions and the time went",
    .help = help,
    .short_options = short_options,
    .long_options = long_options,
    .run = run,
    .question = &profile_type,
};
