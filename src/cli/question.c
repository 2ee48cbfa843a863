#include "cli/question.h"

#include <assert.h>
#include <ctype.h>
#include <unistd.h>

#include "analysis/shard/partial.h"
#include "base/output_file.h"
#include "cli/cli.h"
#include "render/terminal.h"

enum {
    MAX_SHARDS = 1 << 20
};

void question_init(const struct question_type *type, void *state, struct question *question)
{
    *question =
        (struct question){.type = type, .state = state, .terminal = terminal_of(STDOUT_FILENO)};
    input_options_init(&question->input);
    progress_line_init(&question->progress);
    question->input.notes = &question->progress.notes;
}

void question_deinit(struct question *question)
{
    if (question->type)
        question->type->ops->destroy(question->state);
    input_options_deinit(&question->input);
    vec_deinit(&question->paths);
    text_deinit(&question->answer);
    function_table_destroy(question->functions);
}

static struct error *parse_shard(const char *text, struct shard *shard)
{
    char *end;
    unsigned long number = strtoul(text, &end, 10);
    unsigned long count = 0;
    if (isdigit((unsigned char)text[0]) && end[0] == '/' && isdigit((unsigned char)end[1]))
        count = strtoul(end + 1, &end, 10);
    if (*end || number < 1 || number > count || count > MAX_SHARDS) {
        return error_create("--shard takes K/N, with K from 1 to N and N up to %d, not '%s'",
                            MAX_SHARDS, text);
    }
    *shard = (struct shard){.index = (unsigned)number - 1, .count = (unsigned)count};
    return NULL;
}

struct error *question_take_path(struct question *question, const char *path)
{
    bool adds_up = question->type && question->type->ops->merge;
    if (question->paths.count && !adds_up)
        return cli_second_recording(path);
    question->input.path_is_implied = false;
    return vec_push(&question->paths, path) ? NULL : error_no_memory();
}

struct error *question_take(struct question *question, int option)
{
    switch (option) {
    case 'i':
        return question_take_path(question, optarg);
    case OPTION_JSON:
        question->wants_json = true;
        return NULL;
    case OPTION_PARTIAL:
        question->partial = optarg;
        return NULL;
    case OPTION_SHARD:
        return parse_shard(optarg, &question->shard);
    default:
        return input_options_take(&question->input, option);
    }
}

struct error *question_take_arguments(struct question *question, int argc, char *const *argv)
{
    for (int i = optind; i < argc; i++)
        TRY(question_take_path(question, argv[i]));
    return NULL;
}

struct error *question_take_two(struct question *question, const char *const *paths, size_t count)
{
    if (count > 2)
        return error_create("diff compares two recordings, and '%s' is a third", paths[2]);
    question->input.path_is_implied = false;
    TRY_ALLOC(vec_push(&question->paths, count == 2 ? paths[0] : "perf.data.old"));
    TRY_ALLOC(vec_push(&question->paths, count ? paths[count - 1] : "perf.data"));
    return NULL;
}

static void note_unknown_cpus(const struct input_options *input, const struct recording *recording)
{
    if (input->samples.selection.cpus.ranges.count && recording->pt_event && !recording->pt.per_cpu)
        notes_add(input->notes, "--cpu is ignored: a trace for each thread does not tell its CPU");
}

static struct error *ask_one(struct question *question, question_work *work, void *context)
{
    struct input_options *input = &question->input;
    struct recording *recording;
    TRY(input_options_open(input, &recording));
    note_unknown_cpus(input, recording);
    question->has_opened = true;
    struct pass_options options = {
        .selection = &input->samples.selection,
        .settings = input->settings,
        .pipeline = input->pipeline,
        .shard = question->shard,
        .progress = question->progress.progress,
        .notes = input->notes,
        .functions = question->functions,
    };
    struct error *error = work(context, recording, &options, &question->totals);
    function_table_forget_dsos(question->functions);
    recording_destroy(recording);
    return error && question->paths.count > 1 ? error_wrap(error, "%s", input->path) : error;
}

static struct error *default_to_usual_input(struct question *question)
{
    bool has_input = question->paths.count || vec_push(&question->paths, cli_default_input());
    return has_input ? NULL : error_no_memory();
}

struct error *question_ask(struct question *question, question_work *work, void *context)
{
    TRY(default_to_usual_input(question));
    TRY(function_table_create(&question->functions));

    struct error *error = NULL;
    question->progress.part_count = question->paths.count;
    for (size_t i = 0; i < question->paths.count && !error; i++) {
        question->progress.part = i;
        question->input.path = question->paths.items[i];
        error = ask_one(question, work, context);
    }
    progress_line_erase(&question->progress);
    if (!error)
        input_options_report(&question->input, &question->totals.counts);
    return error;
}

static struct error *save_part(void *writer, const struct recording *recording,
                               const struct pass_options *options, struct pass_totals *totals)
{
    return partial_add_recording(writer, recording, options, totals);
}

static struct error *write_partial(struct question *question)
{
    assert(question->type->ops->save);
    TRY(cli_spare_terminal(question->partial, "--partial"));

    struct partial_writer writer = {
        .ops = question->type->ops, .state = question->state, .wants_json = question->wants_json};
    struct output_file file;
    struct text text = {0};
    struct error *error = output_file_init(question->partial, &file);
    if (!error)
        error = question_ask(question, save_part, &writer);
    if (!error) {
        partial_write(&writer, question->functions, &question->totals, &text);
        error = text.failed ? error_no_memory() : output_file_write(&file, text.data, text.size);
    }
    text_deinit(&text);
    text_deinit(&writer.parts);
    return output_file_finish(&file, error);
}

static struct answer_context context_of(const struct question *question,
                                        const struct recording *recording)
{
    return (struct answer_context){.recording = recording,
                                   .functions = question->functions,
                                   .totals = &question->totals,
                                   .terminal = &question->terminal,
                                   .is_verbose = question->input.is_verbose,
                                   .is_merged = !question->has_opened,
                                   .input = question->paths.count == 1 &&
                                                    !question->input.path_is_implied
                                                ? question->paths.items[0]
                                                : NULL};
}

static struct error *render(struct question *question, const struct recording *recording)
{
    const struct question_type *type = question->type;
    struct answer_context context = context_of(question, recording);
    answer_writer *write_answer = question->wants_json ? type->write_json : type->write_text;
    TRY(write_answer(question->state, &context, &question->answer));
    if (type->warns_if_empty && !question->totals.instructions)
        notes_add(&cli_notes, "warning: " NOTHING_RAN);
    return question->answer.failed ? error_no_memory() : NULL;
}

static struct error *visit(void *context, const struct recording *recording,
                           const struct pass_options *options, struct pass_totals *totals)
{
    struct question *question = context;
    const struct question_ops *ops = question->type->ops;
    TRY(ops->visit(question->state, recording, options, totals));
    return ops->borrows_recording ? render(question, recording) : NULL;
}

struct error *question_answer(struct question *question)
{
    const struct question_type *type = question->type;
    if (type->ops->create)
        TRY(type->ops->create(question->state));
    if (question->partial)
        return write_partial(question);
    TRY(question_ask(question, visit, question));
    if (!type->ops->borrows_recording)
        TRY(render(question, NULL));
    TRY(cli_print(&question->answer));
    if (!type->shows_gaps)
        question_warn(&question->totals, type->shows_times);
    return NULL;
}

struct error *question_write_merged(struct question *question, const char *path)
{
    const struct question_type *type = question->type;
    if (strcmp(path, "-") != 0)
        question->terminal = (struct terminal){0};
    struct answer_context context = context_of(question, NULL);
    if (type->write_file)
        return type->write_file(question->state, &context, path);
    TRY(render(question, NULL));
    TRY(output_file_save(path, question->answer.data, question->answer.size));
    question_warn(&question->totals, type->shows_times);
    return NULL;
}

void question_warn(const struct pass_totals *totals, bool shows_times)
{
    if (totals->gaps) {
        notes_add(&cli_notes,
                  "warning: these numbers miss what ran in %s gap%s; see 'ptscope check'",
                  human_count(totals->gaps).text, plural(totals->gaps));
    }
    if (shows_times && totals->time_is_modelled && totals_have_time(totals))
        notes_add(&cli_notes, "times are modelled by the software source, not measured");
    if (shows_times && totals->is_from_tracer && totals_have_time(totals)) {
        notes_add(&cli_notes,
                  "times leave out %s of the software tracer's own pauses; its logging slows code "
                  "with many branches up to several times, and code that waits not at all",
                  human_duration(totals->paused).text);
    }
}
