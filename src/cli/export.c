#include "export/export.h"
#include "base/optional.h"
#include "cli/cli.h"
#include "cli/question.h"

enum {
    OPTION_BINARY = FIRST_QUESTION_OPTION,
    OPTION_FORMAT,
    OPTION_MIN_DURATION,
    OPTION_NO_INLINE,
    OPTION_WEIGHT,
};

static const char short_options[] = "o:" QUESTION_SHORT_OPTIONS;

static const struct option long_options[] = {
    QUESTION_LONG_OPTIONS,
    SHARD_LONG_OPTIONS,
    {"binary", required_argument, NULL, OPTION_BINARY},
    {"format", required_argument, NULL, OPTION_FORMAT},
    {"min-duration", required_argument, NULL, OPTION_MIN_DURATION},
    {"no-inline", no_argument, NULL, OPTION_NO_INLINE},
    {"output", required_argument, NULL, 'o'},
    {"weight", required_argument, NULL, OPTION_WEIGHT},
    {0},
};

/* clang-format off */
static const char help[] =
    "usage: ptscope export --format FORMAT [-o FILE] [OPTION]... [RECORDING]...\n"
    "\n"
    "Write a recording in the format of another tool.\n"
    "\n"
    "Every call, in order of time:\n"
    "  perfetto   a timeline for ui.perfetto.dev\n"
    "  chrome     a timeline in JSON, for Chromium and speedscope\n"
    "  sqlite     a database of calls, samples and power events\n"
    "Exact counts, which add up over recordings and shards:\n"
    "  folded     call stacks for flame graphs\n"
    "  pprof      call stacks for pprof\n"
    "  callgrind  instructions, lines and calls for KCachegrind and callgrind_annotate\n"
    "  lcov       line and branch coverage for genhtml\n"
    "  bolt       branches and ranges for perf2bolt -pa\n"
    "  autofdo    branches and ranges for create_gcov --profiler=text\n"
    "\n"
    "      --format FORMAT    one of the above\n"
    "  -o, --output FILE      where to write (standard output)\n"
    "      --min-duration T   perfetto, chrome, sqlite: leave out shorter calls, as in 10us\n"
    "      --no-inline        give inlined functions no frames of their own\n"
    "      --weight WHAT      folded: instructions, or time in nanoseconds (instructions)\n"
    "      --binary LIST      lcov: these binaries (all but the system's);\n"
    "                         bolt, autofdo: this one (the main program)\n"
    SEVERAL_INPUTS_HELP
    QUESTION_HELP
    SHARD_HELP
    "\n"
    "example: ptscope export --format perfetto --min-duration 1us -o trace.pftrace\n";
/* clang-format on */

struct request {
    struct question question;
    struct export_question export;
    struct output_file file;
    struct export_writer output;
    unsigned given; /* A set of enum export_option. */
    const char *path;
};

static struct error *parse_weight(const char *text, bool *weighs_time)
{
    static const char *const names[] = {"instructions", "time", NULL};
    unsigned choice;
    TRY(cli_parse_choice("--weight", text, names, &choice));
    *weighs_time = choice == 1;
    return NULL;
}

static struct error *take_option(struct request *request, int option)
{
    switch (option) {
    case 'o':
        request->path = optarg;
        return NULL;
    case OPTION_FORMAT:
        return export_format_find(optarg, &request->export.format);
    case OPTION_BINARY:
        request->given |= EXPORT_BINARY;
        return name_list_parse(optarg, &request->export.options.binaries);
    case OPTION_MIN_DURATION:
        request->given |= EXPORT_MIN_DURATION;
        return cli_parse_duration("--min-duration", optarg, &request->export.options.min_duration);
    case OPTION_NO_INLINE:
        request->export.options.hides_inlined = true;
        return NULL;
    case OPTION_WEIGHT:
        request->given |= EXPORT_WEIGHT;
        return parse_weight(optarg, &request->export.options.weighs_time);
    default:
        return question_take(&request->question, option);
    }
}

/* Returns the first option that was given but that the format has no use for, or NULL. */
static const char *stray_option(const struct request *request)
{
    const struct question *question = &request->question;
    unsigned stray = request->given & ~request->export.format->options;
    if (stray) {
        return stray & EXPORT_BINARY   ? "--binary"
               : stray & EXPORT_WEIGHT ? "--weight"
                                       : "--min-duration";
    }
    if (!request->export.format->stream)
        return NULL;
    if (question->shard.count || question->partial)
        return question->partial ? "--partial" : "--shard";
    return question->paths.count > 1 ? "a second recording" : NULL;
}

static struct error *parse_arguments(int argc, char **argv, struct request *request)
{
    for (int option; (option = getopt_long(argc, argv, short_options, long_options, NULL)) != -1;)
        TRY(take_option(request, option));
    TRY(question_take_arguments(&request->question, argc, argv));

    const struct export_format *format = request->export.format;
    if (!format)
        return error_create("--format is missing; 'ptscope export --help' lists the formats");
    if (!format->lacks && stray_option(request))
        return error_create("--format %s does not take %s", format->name, stray_option(request));
    if (request->path && request->question.partial)
        return error_create("with --partial, give -o to 'ptscope merge' instead");
    return NULL;
}

static struct error *expect_writable(const struct export_format *format, const char *path)
{
    if (format->lacks)
        return optional_missing(format->lacks);
    return format->is_binary ? cli_spare_terminal(path, "-o") : NULL;
}

/* Publishes the writer's file unless there was an error, and then warns about the trace. */
static struct error *finish(const struct export_question *export, struct export_writer *output,
                            const struct pass_totals *totals, struct error *error)
{
    TRY(output_file_finish(output->file, export_writer_finish(output, error)));
    question_warn(totals, export->format->holds_time || export->options.weighs_time);
    return NULL;
}

static struct error *write_merged(void *state, const struct answer_context *context,
                                  const char *path)
{
    struct export_question *export = state;
    export->options.notes = &cli_notes;
    TRY(expect_writable(export->format, path));
    struct output_file file;
    struct export_writer output = {.file = &file};
    struct error *error = output_file_init(path, &file);
    if (!error)
        error = export_question_write(export, context->functions, context->totals, &output);
    return finish(export, &output, context->totals, error);
}

static const struct question_type export_type = {
    .ops = &export_question_ops,
    .write_file = write_merged,
};

static struct error *export_one(void *context, const struct recording *recording,
                                const struct pass_options *options, struct pass_totals *totals)
{
    struct request *request = context;
    struct export_question *export = &request->export;
    if (!export->format->stream)
        return export_question_ops.visit(export, recording, options, totals);
    return export->format->stream(&(struct streamed){recording, options, totals, &export->options},
                                  &request->output);
}

/* The file is opened before the pass, since a streaming format is written during it. */
static struct error *write_export(struct request *request, const char *path)
{
    struct question *question = &request->question;
    struct export_question *export = &request->export;
    if (question->partial && !export->format->lacks)
        return question_answer(question);
    TRY(expect_writable(export->format, path));

    request->output.file = &request->file;
    struct error *error = output_file_init(path, &request->file);
    if (!error)
        error = question_ask(question, export_one, request);
    if (!error && !export->format->stream)
        error =
            export_question_write(export, question->functions, &question->totals, &request->output);
    return finish(export, &request->output, &question->totals, error);
}

static int run(int argc, char **argv)
{
    struct request request = {0};
    question_init(&export_type, &request.export, &request.question);
    request.export.options.notes = request.question.input.notes;
    int status = cli_usage_error(parse_arguments(argc, argv, &request));
    if (status == EXIT_OK)
        status = cli_finish(write_export(&request, request.path ?: "-"));
    question_deinit(&request.question);
    return status;
}

const struct command export_command = {
    .name = "export",
    .summary = "write a recording in the format of another tool",
    .help = help,
    .short_options = short_options,
    .long_options = long_options,
    .run = run,
    .question = &export_type,
};
