#include "cli/cli.h"
#include "cli/question.h"
#include "cli/signals.h"
#include "render/check/write.h"

enum {
    EXIT_HAS_GAPS = 1,
    EXIT_UNREADABLE = 2,
};

static const char short_options[] = QUESTION_SHORT_OPTIONS;

static const struct option long_options[] = {QUESTION_LONG_OPTIONS, JSON_LONG_OPTION, {0}};

/* clang-format off */
static const char help[] =
    "usage: ptscope check [OPTION]... [RECORDING]\n"
    "\n"
    "Say what was recorded and how, how much of it can be decoded, and why there are gaps.\n"
    "The exit status is 0 for a whole trace, 1 for one with gaps, and 2 for an unreadable file.\n"
    "\n"
    ONE_INPUT_HELP
    JSON_HELP
    QUESTION_HELP
    "\n"
    "example: ptscope check -i perf.data\n";
/* clang-format on */

struct request {
    struct question question;
    struct text answer;
    struct notes notes;
    bool is_open;
};

/* Once the recording is open, notes are about its binaries, and so is the answer. */
static void write_note(void *context, const char *message)
{
    const struct request *request = context;
    if (!request->is_open)
        notes_add(&request->question.progress.notes, "%s", message);
}

static struct error *parse_arguments(int argc, char **argv, struct question *question)
{
    for (int option; (option = getopt_long(argc, argv, short_options, long_options, NULL)) != -1;)
        TRY(question_take(question, option));
    return question_take_arguments(question, argc, argv);
}

static struct error *check(void *context, const struct recording *recording,
                           const struct pass_options *options, struct pass_totals *totals)
{
    struct request *request = context;
    struct audit audit;
    request->is_open = true;
    struct error *error = audit_init(recording, options, totals, &audit);
    if (!error && request->question.wants_json)
        check_write_json(&audit, totals, &request->answer);
    else if (!error)
        check_write_text(&audit, totals, &request->question.terminal, &request->answer);
    audit_deinit(&audit);
    return error;
}

static int answer(struct request *request)
{
    struct error *error = question_ask(&request->question, check, request);
    if (!error)
        error = cli_print(&request->answer);
    int status = cli_finish(error);
    if (status == EXIT_OK)
        return request->question.totals.gaps ? EXIT_HAS_GAPS : EXIT_OK;
    return status == EXIT_FAILED ? EXIT_UNREADABLE : status;
}

static int run(int argc, char **argv)
{
    signals_become_errors(EXIT_UNREADABLE);
    struct request request = {.notes = {write_note, &request}};
    question_init(ONE_INPUT, &request.question);
    request.question.input.notes = &request.notes;
    request.question.input.recording.finds_all_holes = true;
    int status = cli_usage_error(parse_arguments(argc, argv, &request.question));
    if (status == EXIT_OK)
        status = answer(&request);
    text_deinit(&request.answer);
    question_deinit(&request.question);
    return status;
}

const struct command check_command = {
    .name = "check",
    .summary = "say whether a trace can be trusted",
    .help = help,
    .short_options = short_options,
    .long_options = long_options,
    .run = run,
};
