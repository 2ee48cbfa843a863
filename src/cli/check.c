#include "analysis/check/audit.h"
#include "cli/cli.h"
#include "cli/question.h"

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

static const struct question_type check_type = {
    .ops = &check_question_ops,
    .write_text = check_write_text,
    .write_json = check_write_json,
    .shows_gaps = true,
};

/* Drops the notes that come once the recording is open, since the answer itself covers them. */
static void write_note(void *context, const char *message)
{
    const struct question *question = context;
    if (!question->has_opened)
        notes_add(&question->progress.notes, "%s", message);
}

static struct error *parse_arguments(int argc, char **argv, struct question *question)
{
    for (int option; (option = getopt_long(argc, argv, short_options, long_options, NULL)) != -1;)
        TRY(question_take(question, option));
    return question_take_arguments(question, argc, argv);
}

static int answer(struct question *question)
{
    int status = cli_finish(question_answer(question));
    if (status == EXIT_OK)
        return question->totals.gaps ? EXIT_HAS_GAPS : EXIT_OK;
    return status == EXIT_FAILED ? EXIT_UNREADABLE : status;
}

static int run(int argc, char **argv)
{
    signals_become_errors(EXIT_UNREADABLE);
    struct question question;
    struct audit audit = {0};
    struct notes notes = {write_note, &question};
    question_init(&check_type, &audit, &question);
    question.input.notes = &notes;
    question.input.recording.file.is_thorough = true;
    int status = cli_usage_error(parse_arguments(argc, argv, &question));
    if (status == EXIT_OK)
        status = answer(&question);
    question_deinit(&question);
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
