#include "analysis/tail/tail.h"
#include "cli/cli.h"
#include "cli/question.h"

enum {
    OPTION_FULL_STACK = FIRST_QUESTION_OPTION,
    OPTION_NO_INLINE,
    OPTION_INSTRUCTIONS,
};

enum {
    DEFAULT_LENGTH = 20
};

static const char short_options[] = QUESTION_SHORT_OPTIONS "n:";

static const struct option long_options[] = {
    QUESTION_LONG_OPTIONS,
    JSON_LONG_OPTION,
    {"no-inline", no_argument, NULL, OPTION_NO_INLINE},
    {"full-stack", no_argument, NULL, OPTION_FULL_STACK},
    {"instructions", no_argument, NULL, OPTION_INSTRUCTIONS},
    {"limit", required_argument, NULL, 'n'},
    {0},
};

/* clang-format off */
static const char help[] =
    "usage: ptscope tail [-n N] [OPTION]... [RECORDING]\n"
    "\n"
    "Show each thread's last calls and its final stack, with source lines. After a crash, name\n"
    "the function and the line that did it. Only the end of the trace is decoded.\n"
    "\n"
    ONE_INPUT_HELP
    "  -n, --limit N          show N calls or instructions of each thread (20)\n"
    "      --instructions     show instructions instead of calls\n"
    "      --no-inline        give inlined functions no frames of their own\n"
    "      --full-stack       decode the whole trace, for the frames that began before its end\n"
    JSON_HELP
    QUESTION_HELP
    "\n"
    "example: ptscope tail -n 50 --instructions\n";
/* clang-format on */

static const struct question_type tail_type = {
    .ops = &tail_question_ops,
    .write_text = tail_write_text,
    .write_json = tail_write_json,
    .shows_times = true,
};

struct request {
    struct question question;
    struct tail tail;
};

static struct error *take_option(struct request *request, int option)
{
    uint64_t length;
    switch (option) {
    case OPTION_NO_INLINE:
        request->tail.wanted.hides_inlined = true;
        return NULL;
    case OPTION_FULL_STACK:
        request->tail.wanted.decodes_all = true;
        return NULL;
    case OPTION_INSTRUCTIONS:
        request->tail.wanted.lists_instructions = true;
        return NULL;
    case 'n':
        TRY(cli_parse_number("-n", optarg, 1, MAX_TAIL_LENGTH, &length));
        request->tail.wanted.length = length;
        return NULL;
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
    struct request request = {.tail.wanted.length = DEFAULT_LENGTH};
    question_init(&tail_type, &request.tail, &request.question);
    int status = cli_usage_error(parse_arguments(argc, argv, &request));
    if (status == EXIT_OK)
        status = cli_finish(question_answer(&request.question));
    question_deinit(&request.question);
    return status;
}

const struct command tail_command = {
    .name = "tail",
    .summary = "show each thread's last steps, and what crashed",
    .help = help,
    .short_options = short_options,
    .long_options = long_options,
    .run = run,
};
