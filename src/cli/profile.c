#include "analysis/counts/counts_part.h"
#include "analysis/profile/tree_part.h"
#include "cli/annotate.h"
#include "cli/cli.h"
#include "cli/merge.h"
#include "cli/question.h"
#include "render/profile/write.h"

enum {
    OPTION_ANNOTATE = FIRST_QUESTION_OPTION,
    OPTION_BY,
    OPTION_CALLEES,
    OPTION_CALLERS,
};

enum {
    ROWS_ON_A_TERMINAL = 30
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

/* What is asked, and what has been gathered for it. */
struct answer {
    struct profile_query query;
    bool has_limit;
    bool wants_json;
    struct profile profile;
    struct counts counts;
};

struct request {
    struct question question;
    struct answer answer;
    const char *annotated;
    bool has_view;
    bool has_order;
};

static struct error *take_view(struct request *request, enum profile_view view,
                               const char *function)
{
    if (request->has_view)
        return error_create("give only one of --by, --callers and --callees");
    request->has_view = true;
    request->answer.query.view = view;
    request->answer.query.function = function;
    return NULL;
}

static struct error *take_option(struct request *request, int option)
{
    unsigned choice;
    switch (option) {
    case OPTION_ANNOTATE:
        request->annotated = optarg;
        return NULL;
    case OPTION_BY:
        TRY(cli_parse_choice("--by", optarg, view_names, &choice));
        return take_view(request, choice, NULL);
    case OPTION_CALLERS:
        return take_view(request, CALLERS_OF, optarg);
    case OPTION_CALLEES:
        return take_view(request, CALLEES_OF, optarg);
    case 's':
        TRY(cli_parse_choice("--sort", optarg, order_names, &choice));
        request->answer.query.order = choice;
        request->has_order = true;
        return NULL;
    case 'n':
        request->answer.has_limit = true;
        return cli_parse_number("--limit", optarg, 0, UINT32_MAX, &request->answer.query.limit);
    default:
        return question_take(&request->question, option);
    }
}

static struct error *parse_arguments(int argc, char **argv, struct request *request)
{
    for (int option; (option = getopt_long(argc, argv, short_options, long_options, NULL)) != -1;)
        TRY(take_option(request, option));
    TRY(question_take_arguments(&request->question, argc, argv));
    if (request->answer.query.function && !request->has_order)
        request->answer.query.order = ORDER_TOTAL;
    request->answer.wants_json = request->question.wants_json;
    const struct question *question = &request->question;
    if (request->annotated &&
        (request->has_view || request->has_order || request->answer.has_limit ||
         question->paths.count > 1 || question->partial))
        return error_create("--annotate takes one recording, and no option for tables or partials");
    return NULL;
}

static void answer_deinit(struct answer *answer)
{
    profile_deinit(&answer->profile);
    counts_deinit(&answer->counts);
}

/* Deinitialises the text if it fails. */
static struct error *write_answer(struct answer *answer, const struct pass_totals *totals,
                                  const struct terminal *terminal, struct text *text)
{
    struct profile_query *query = &answer->query;
    query->profile = &answer->profile;
    query->counts = &answer->counts;
    if (!answer->has_limit && !answer->wants_json && terminal->is_tty)
        query->limit = ROWS_ON_A_TERMINAL;
    struct error *error = answer->wants_json ? profile_write_json(query, totals, text)
                                             : profile_write_text(query, totals, terminal, text);
    if (error)
        text_deinit(text);
    else if (!totals->instructions)
        notes_add(&cli_notes, "warning: " NOTHING_RAN);
    return error;
}

static struct error *count_stacks(struct request *request, const struct recording *recording,
                                  const struct pass_options *options, struct counts_fold *lines,
                                  struct pass_totals *totals)
{
    struct question *question = &request->question;
    const struct visitor *also =
        lines ? &(struct visitor){lines, .batch = counts_fold_batch} : NULL;
    if (question->partial)
        TRY(tree_part_write(recording, options, also, totals, &question->part));
    else
        TRY(profile_add_recording(&request->answer.profile, recording, options, also, totals));
    if (lines)
        TRY(counts_fold_finish(lines, &request->answer.counts));
    if (lines && question->partial)
        counts_part_write(&request->answer.counts, &question->part);
    return NULL;
}

static struct error *add_recording(void *context, const struct recording *recording,
                                   const struct pass_options *options, struct pass_totals *totals)
{
    struct request *request = context;
    struct counts_fold *lines = NULL;
    if (request->answer.query.view == BY_LINE) {
        TRY(counts_fold_create(&(struct counts_options){.lines = true, .time = true},
                               options->pipeline.workers, options->functions, &lines));
    }
    struct error *error = count_stacks(request, recording, options, lines, totals);
    counts_fold_destroy(lines);
    return error;
}

static struct error *write_partial(struct request *request)
{
    const struct answer *answer = &request->answer;
    struct text settings = {0};
    wire_put(&settings, answer->query.view);
    wire_put(&settings, answer->query.order);
    wire_put_string(&settings, answer->query.function ? answer->query.function : "");
    wire_put(&settings, answer->has_limit);
    wire_put(&settings, answer->query.limit);
    wire_put(&settings, answer->wants_json);
    struct error *error =
        question_ask_in_part(&request->question, add_recording, request, "profile", &settings);
    text_deinit(&settings);
    return error;
}

static struct error *read_partials(struct partial_set *set, struct answer *answer)
{
    struct wire *settings = &set->question;
    answer->query.view = (enum profile_view)wire_get_below(settings, CALLEES_OF + 1);
    answer->query.order = (enum profile_order)wire_get_below(settings, ORDER_TOTAL_TIME + 1);
    answer->query.function = wire_get_string(settings);
    answer->has_limit = wire_get(settings);
    answer->query.limit = wire_get(settings);
    answer->wants_json |= wire_get(settings) != 0;
    TRY(wire_check(settings));

    vec_for_each (recording, &set->recordings) {
        TRY(tree_part_merge_flat(recording->shards, recording->count, &answer->profile));
        if (answer->query.view == BY_LINE)
            TRY(counts_part_merge(recording->shards, recording->count, &answer->counts));
    }
    return NULL;
}

struct error *profile_merge(struct merge_request *request)
{
    struct partial_set *set = &request->set;
    struct answer answer = {.query.functions = set->functions, .wants_json = request->wants_json};
    struct text text = {0};
    struct error *error = read_partials(set, &answer);
    if (!error)
        error = write_answer(&answer, &set->totals, &request->terminal, &text);
    answer_deinit(&answer);
    TRY(error);
    TRY(merge_print(request, &text));
    question_warn(&set->totals, true);
    return NULL;
}

static struct error *ask(struct request *request)
{
    struct question *question = &request->question;
    if (request->annotated)
        return annotate_function(question, request->annotated);
    if (question->partial)
        return write_partial(request);
    TRY(question_ask(question, add_recording, request));
    request->answer.query.functions = question->functions;
    struct text text = {0};
    TRY(write_answer(&request->answer, &question->totals, &question->terminal, &text));
    TRY(cli_print(&text));
    question_warn(&question->totals, true);
    return NULL;
}

static int run(int argc, char **argv)
{
    struct request request = {0};
    question_init(SEVERAL_INPUTS, &request.question);
    int status = cli_usage_error(parse_arguments(argc, argv, &request));
    if (status == EXIT_OK)
        status = cli_finish(ask(&request));
    answer_deinit(&request.answer);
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
};
