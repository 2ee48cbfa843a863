#include "analysis/shard/partial.h"
#include "cli/cli.h"
#include "cli/question.h"

static const char short_options[] = "o:v";

static const struct option long_options[] = {
    {"json", no_argument, NULL, OPTION_JSON},
    {"output", required_argument, NULL, 'o'},
    {"verbose", no_argument, NULL, 'v'},
    {0},
};

static const char help[] =
    "usage: ptscope merge [OPTION]... PARTIAL...\n"
    "\n"
    "Combine what profile, latency or export wrote with --partial into the answer of one run.\n"
    "\n"
    "  -o, --output FILE   write the answer there (standard output)\n"
    "      --json          as JSON, for profile and latency\n"
    "  -v, --verbose       with all the details, for latency\n"
    "\n"
    "example: ptscope merge --json part-*\n";

struct request {
    struct question question;
    struct partial_set set;
    const char *output;
};

static struct error *parse_arguments(int argc, char **argv, struct request *request)
{
    for (int option; (option = getopt_long(argc, argv, short_options, long_options, NULL)) != -1;) {
        request->output = option == 'o' ? optarg : request->output;
        request->question.wants_json |= option == OPTION_JSON;
        request->question.input.is_verbose |= option == 'v';
    }
    return optind < argc ? NULL : error_create("name the partial results to merge");
}

/* Gives the question the type of the command that wrote the set, and an empty state. */
static struct error *choose_question(const struct partial_set *set, struct question *question)
{
    const struct command *command = cli_find_command(set->name);
    if (!command || !command->question)
        return error_create("%s is from '%s', which needs a newer ptscope", set->options.path,
                            set->name);
    if (question->wants_json && !command->question->ops->has_json)
        return error_create("--json is not for the partial results of %s", set->name);
    question->state = calloc(1, command->question->ops->size);
    TRY_ALLOC(question->state);
    question->type = command->question;
    return NULL;
}

static struct error *merge(struct request *request, char **paths)
{
    struct question *question = &request->question;
    struct partial_set *set = &request->set;
    TRY(function_table_create(&question->functions));
    set->functions = question->functions;
    for (; *paths; paths++)
        TRY(partial_set_add(set, *paths));
    TRY(partial_set_complete(set));
    TRY(choose_question(set, question));
    TRY(partial_set_merge(set, question->type->ops, question->state, &question->wants_json));
    question->totals = set->totals;
    return question_write_merged(question, request->output);
}

static int run(int argc, char **argv)
{
    struct request request = {.output = "-"};
    question_init(NULL, NULL, &request.question);
    int status = cli_usage_error(parse_arguments(argc, argv, &request));
    if (status == EXIT_OK)
        status = cli_finish(merge(&request, argv + optind));
    question_deinit(&request.question);
    free(request.question.state);
    partial_set_deinit(&request.set);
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
