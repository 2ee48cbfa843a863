#include "export/export.h"
#include "base/optional.h"
#include "cli/cli.h"
#include "cli/merge.h"
#include "cli/question.h"

enum {
    OPTION_BINARY = FIRST_QUESTION_OPTION,
    OPTION_FORMAT,
    OPTION_MIN_DURATION,
    OPTION_WEIGHT,
};

static const char short_options[] = "o:" QUESTION_SHORT_OPTIONS;

static const struct option long_options[] = {
    QUESTION_LONG_OPTIONS,
    SHARD_LONG_OPTIONS,
    {"binary", required_argument, NULL, OPTION_BINARY},
    {"format", required_argument, NULL, OPTION_FORMAT},
    {"min-duration", required_argument, NULL, OPTION_MIN_DURATION},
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
    "      --weight WHAT      folded: instructions, or time in nanoseconds (instructions)\n"
    "      --binary LIST      lcov: these binaries (all but the system's);\n"
    "                         bolt, autofdo: this one (the main program)\n"
    SEVERAL_INPUTS_HELP
    QUESTION_HELP
    SHARD_HELP
    "\n"
    "example: ptscope export --format perfetto --min-duration 1us -o trace.pftrace\n";
/* clang-format on */

/* What is to be written, from recordings or from partial results. */
struct job {
    const struct export_format *format;
    struct export_options options;
    struct export_tally tally;
    struct text *part; /* with --partial */
    struct output_file file;
    struct export_writer output;
};

struct request {
    struct question question;
    struct job job;
    unsigned given; /* of enum export_option */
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
        return export_format_find(optarg, &request->job.format);
    case OPTION_BINARY:
        request->given |= EXPORT_BINARY;
        return name_list_parse(optarg, &request->job.options.binaries);
    case OPTION_MIN_DURATION:
        request->given |= EXPORT_MIN_DURATION;
        return cli_parse_duration("--min-duration", optarg, &request->job.options.min_duration);
    case OPTION_WEIGHT:
        request->given |= EXPORT_WEIGHT;
        return parse_weight(optarg, &request->job.options.weighs_time);
    default:
        return question_take(&request->question, option);
    }
}

/* The first option that was given, and that the format has no use for; or NULL. */
static const char *stray_option(const struct request *request)
{
    const struct question *question = &request->question;
    unsigned stray = request->given & ~request->job.format->options;
    if (stray) {
        return stray & EXPORT_BINARY   ? "--binary"
               : stray & EXPORT_WEIGHT ? "--weight"
                                       : "--min-duration";
    }
    if (!request->job.format->stream)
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

    const struct export_format *format = request->job.format;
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

static struct error *export_one(void *context, const struct recording *recording,
                                const struct pass_options *options, struct pass_totals *totals)
{
    struct job *job = context;
    struct streamed source = {recording, options, totals, &job->options};
    if (job->format->stream)
        return job->format->stream(&source, &job->output);
    return export_tally_add(&job->tally, job->format, &source, job->part);
}

static struct error *write_tally(struct job *job, struct function_table *functions,
                                 const struct pass_totals *totals)
{
    if (job->format->calls == CALLS_BY_STACK)
        TRY(export_tally_limit_depth(&job->tally, functions, job->options.notes));
    TRY(job->format->write(&(struct counted){&job->tally, functions, totals, &job->options},
                           &job->output));
    if (!totals->instructions)
        notes_add(job->options.notes, "warning: " NOTHING_RAN);
    return NULL;
}

/* The job must be finished even if this fails. */
static struct error *open_output(struct job *job, const char *path)
{
    job->output.file = &job->file;
    return output_file_init(path, &job->file);
}

static struct error *finish_job(struct job *job, const struct pass_totals *totals,
                                struct error *error)
{
    TRY(output_file_finish(&job->file, export_writer_finish(&job->output, error)));
    question_warn(totals, job->format->holds_time || job->options.weighs_time);
    return NULL;
}

static void job_deinit(struct job *job)
{
    export_tally_deinit(&job->tally);
    name_list_deinit(&job->options.binaries);
}

static struct error *write_partial(struct job *job, struct question *question)
{
    struct text settings = {0};
    wire_put_string(&settings, job->format->name);
    wire_put(&settings, job->options.weighs_time);
    wire_put(&settings, job->options.binaries.names.count);
    vec_for_each (name, &job->options.binaries.names)
        wire_put_string(&settings, *name);
    job->part = &question->part;
    struct error *error = question_ask_in_part(question, export_one, job, "export", &settings);
    text_deinit(&settings);
    return error;
}

static struct error *read_settings(struct wire *settings, struct job *job)
{
    TRY(export_format_find(wire_get_name(settings), &job->format));
    job->options.weighs_time = wire_get(settings);
    for (size_t count = wire_get_count(settings); count--;) {
        if (!vec_push(&job->options.binaries.names, wire_get_string(settings)))
            return error_no_memory();
    }
    wire_expect(settings, !job->format->stream);
    return wire_check(settings);
}

static struct error *merge(struct merge_request *request, struct job *job)
{
    struct partial_set *set = &request->set;
    if (request->wants_json)
        return error_create("--json is not for the partial results of export");
    TRY(read_settings(&set->question, job));
    TRY(expect_writable(job->format, request->output));
    struct error *error = open_output(job, request->output)
                              ?: export_tally_merge(&job->tally, job->format, set)
                              ?: write_tally(job, set->functions, &set->totals);
    return finish_job(job, &set->totals, error);
}

struct error *export_merge(struct merge_request *request)
{
    struct job job = {.options.notes = &cli_notes};
    struct error *error = merge(request, &job);
    job_deinit(&job);
    return error;
}

static struct error *export(struct job *job, struct question *question, const char *path)
{
    if (question->partial && !job->format->lacks)
        return write_partial(job, question);
    TRY(expect_writable(job->format, path));
    if (!question->paths.count)
        TRY(output_file_spare_input(path, cli_default_input()));
    vec_for_each (input, &question->paths)
        TRY(output_file_spare_input(path, *input));

    struct error *error = open_output(job, path) ?: question_ask(question, export_one, job);
    if (!error && !job->format->stream)
        error = write_tally(job, question->functions, &question->totals);
    return finish_job(job, &question->totals, error);
}

static int run(int argc, char **argv)
{
    struct request request = {0};
    question_init(SEVERAL_INPUTS, &request.question);
    request.job.options.notes = request.question.input.notes;
    int status = cli_usage_error(parse_arguments(argc, argv, &request));
    if (status == EXIT_OK)
        status = cli_finish(export(&request.job, &request.question, request.path ?: "-"));
    job_deinit(&request.job);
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
};
