#include "analysis/diff/diff.h"

#include <ctype.h>

#include "cli/cli.h"
#include "cli/question.h"
#include "export/folded_diff.h"

enum {
    OPTION_FAIL_OVER = FIRST_QUESTION_OPTION,
    OPTION_FOLDED,
    OPTION_FUNCTION,
    OPTION_METRIC,
};

static const char short_options[] = INPUT_SHORT_OPTIONS;

static const struct option long_options[] = {
    RECORDING_LONG_OPTIONS,
    JSON_LONG_OPTION,
    {"fail-over", required_argument, NULL, OPTION_FAIL_OVER},
    {"folded", no_argument, NULL, OPTION_FOLDED},
    {"function", required_argument, NULL, OPTION_FUNCTION},
    {"metric", required_argument, NULL, OPTION_METRIC},
    {0},
};

/* clang-format off */
static const char help[] =
    "usage: ptscope diff [OPTION]... [[BEFORE] AFTER]\n"
    "\n"
    "Show what changed from one recording (perf.data.old) to another (perf.data), the largest\n"
    "change first. Functions are matched by name, so the two may be of different builds.\n"
    "\n"
    "      --function NAME    also compare the latencies of this function's calls\n"
    "      --fail-over N%     exit with 1 if instructions or time grew by more, beyond noise\n"
    "      --metric METRIC    judge and sort by only one of them: instructions or time\n"
    "  -v, --verbose          show every difference, and not only the largest\n"
    JSON_HELP
    "      --folded           print each stack with both weights, for a differential flame graph\n"
    "      --symfs DIR        look for binaries under DIR; also --vmlinux and --kallsyms\n"
    "      --jobs N           threads to use (one for each CPU)\n"
    "\n"
    "example: ptscope diff --fail-over 10% main.data branch.data\n";
/* clang-format on */

static const char *const metric_names[] = {
    [METRIC_INSTRUCTIONS] = "instructions", [METRIC_TIME] = "time", NULL};

static const struct question_type diff_type = {
    .ops = &diff_question_ops,
    .write_text = diff_write_text,
    .write_json = diff_write_json,
    .shows_times = true,
};

static const struct question_type folded_type = {
    .ops = &diff_question_ops,
    .write_text = diff_write_folded,
};

struct request {
    struct question question;
    struct diff diff;
    VEC(const char *) paths;
};

static struct error *parse_limit(const char *text, struct diff_options *options)
{
    size_t length = strspn(text, "0123456789.");
    char *end;
    options->limit = strtod(text, &end) / 100;
    options->has_limit = true;
    if (!isdigit((unsigned char)text[0]) || end != text + length || (*end && strcmp(end, "%") != 0))
        return error_create("--fail-over takes a percentage such as 10%%, not '%s'", text);
    return NULL;
}

static struct error *add_path(struct request *request, const char *path)
{
    return vec_push(&request->paths, path) ? NULL : error_no_memory();
}

static struct error *take_option(struct request *request, int option)
{
    struct diff_options *options = &request->diff.options;
    unsigned metric;
    switch (option) {
    case 'i':
        return add_path(request, optarg);
    case OPTION_FAIL_OVER:
        return parse_limit(optarg, options);
    case OPTION_FOLDED:
        options->lists_stacks = true;
        request->question.type = &folded_type;
        return NULL;
    case OPTION_FUNCTION:
        options->function = optarg;
        return NULL;
    case OPTION_METRIC:
        TRY(cli_parse_choice("--metric", optarg, metric_names, &metric));
        options->metric = metric;
        return NULL;
    default:
        return question_take(&request->question, option);
    }
}

static struct error *parse_arguments(int argc, char **argv, struct request *request)
{
    struct question *question = &request->question;
    for (int option; (option = getopt_long(argc, argv, short_options, long_options, NULL)) != -1;)
        TRY(take_option(request, option));
    for (int i = optind; i < argc; i++)
        TRY(add_path(request, argv[i]));
    if (request->diff.options.lists_stacks &&
        (question->wants_json || request->diff.options.function))
        return error_create("--folded goes with neither --json nor --function");
    return question_take_two(question, request->paths.items, request->paths.count);
}

static struct error *check_limit(const struct request *request)
{
    const struct diff *diff = &request->diff;
    for (enum diff_metric metric = 0; metric < METRIC_BOTH; metric++) {
        if (diff_exceeds_limit(diff, metric)) {
            return error_create("%s grew by %.1f%%, which is over the limit of %g%%",
                                metric_names[metric], 100 * diff_growth(diff, metric),
                                100 * diff->options.limit);
        }
    }
    /* A gap in the earlier recording can only make the growth seem larger than it is. */
    if (diff->options.has_limit && diff->recordings[AFTER].totals.gaps) {
        return error_create("cannot tell whether the limit holds, since %s has gaps",
                            request->question.paths.items[AFTER]);
    }
    return NULL;
}

static int run(int argc, char **argv)
{
    struct request request = {.diff.options.metric = METRIC_BOTH};
    question_init(&diff_type, &request.diff, &request.question);
    int status = cli_usage_error(parse_arguments(argc, argv, &request));
    if (status == EXIT_OK)
        status = cli_finish(question_answer(&request.question) ?: check_limit(&request));
    vec_deinit(&request.paths);
    question_deinit(&request.question);
    return status;
}

const struct command diff_command = {
    .name = "diff",
    .summary = "show what changed from one recording to another",
    .help = help,
    .short_options = short_options,
    .long_options = long_options,
    .run = run,
};
