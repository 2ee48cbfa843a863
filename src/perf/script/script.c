#include "perf/script/script.h"

#include <errno.h>
#include <unistd.h>

#include "base/file.h"
#include "perf/script/dlfilter.h"
#include "perfdata/software.h"

enum {
    DEFAULT_MAX_STACK = 127,

    /* The workers share this much room for text that they have formatted. */
    CACHE_BUDGET = 96 << 20,
    LARGEST_CACHE = 48 << 20,
    SMALLEST_CACHE = 1 << 20,
};

struct script {
    struct script_options options;
    struct decode_setup setup;
    struct sampler sampler;
    struct script_layout layout;
    struct trace_log *log;
    struct dlfilter *dlfilter;
    struct sample_filters filters;
    struct printer *printers;    /* Indexed by worker. */
    struct line_history history; /* As it stands after the buffers so far. */
    struct text reprinted;       /* The first lines of a buffer whose guess was wrong. */
    FILE *out;
};

void script_options_init(struct script_options *options)
{
    *options = (struct script_options){.max_stack = DEFAULT_MAX_STACK};
    field_choice_init(&options->fields);
}

/* A buffer is printed before the history at its start is known, from the latest that was. */
struct guessed_history {
    struct line_history start;
    struct line_history end;
};

static struct printer *start_printing(struct script *script, unsigned worker, struct text *out,
                                      struct line_history history)
{
    struct printer *printer = &script->printers[worker];
    printer->out = out;
    printer->history = history;
    /*
     * Heads are cached by the address of their origin, and a new buffer may reuse those addresses.
     */
    printer->era++;
    return printer;
}

static struct error *finish_printing(const struct printer *printer, struct line_history *history)
{
    *history = printer->history;
    return printer->places.texts.failed || printer->out->failed ? error_no_memory() : NULL;
}

static struct error *print_some(struct script *script, unsigned worker,
                                const struct sample *samples, size_t count,
                                struct line_history *history, struct text *out)
{
    struct printer *printer = start_printing(script, worker, out, *history);
    print_samples(printer, samples, count);
    return finish_printing(printer, history);
}

static struct error *print_buffer(void *context, unsigned worker, struct sample_buffer *buffer)
{
    struct guessed_history *guess = buffer->carried;
    guess->end = guess->start;
    return print_some(context, worker, buffer->list.samples.items, buffer->list.samples.count,
                      &guess->end, &buffer->output);
}

static struct error *output_error(void)
{
    return error_from_errno(errno, "cannot write the output");
}

static struct error *print_if_passed(struct script *script, struct printer *printer,
                                     const struct sample *sample)
{
    bool passes = true;
    if (sample->kind <= SAMPLE_RECORDED)
        TRY(filters_sample(&script->filters, sample, &passes));
    if (sample->kind == SAMPLE_LOG)
        TRY(trace_log_add(script->log, sample, printer->out));
    else if (passes)
        print_sample(printer, sample);

    /* Whatever the plug-in prints next must follow this line. */
    struct text *line = printer->out;
    if (script->dlfilter && line->size) {
        if (fwrite_unlocked(line->data, line->size, 1, script->out) != 1)
            return output_error();
        line->size = 0;
    }
    return NULL;
}

/* Prints on the calling thread, for options under which a line depends on more than the history. */
static struct error *print_buffer_in_order(void *context, struct sample_buffer *buffer)
{
    struct script *script = context;
    struct printer *printer = start_printing(script, 0, &buffer->output, script->history);
    vec_for_each (sample, &buffer->list.samples) {
        if (!sample->count)
            TRY(print_if_passed(script, printer, sample));
        for (struct sample rest = *sample; rest.count;) {
            const uint8_t *sizes = block_source(script->setup.blocks, rest.block)->sizes;
            struct sample instruction = sample_run_take(&rest, sizes);
            TRY(print_if_passed(script, printer, &instruction));
        }
    }
    return finish_printing(printer, &script->history);
}

static struct error *write_text(const struct script *script, const char *text, size_t size)
{
    if (fflush(script->out) != 0)
        return output_error();
    return write_all(STDOUT_FILENO, text, size, "the output");
}

static struct error *write_buffer(void *context, const struct sample_buffer *buffer)
{
    return write_text(context, buffer->output.data, buffer->output.size);
}

/*
 * Prints a buffer's first samples again, until the true history and the guessed one have become the
 * same, as they mostly do within a few lines. It leaves the true history at the buffer's end.
 */
static struct error *reprint(struct script *script, const struct sample_buffer *buffer)
{
    const struct guessed_history *guess = buffer->carried;
    struct line_history guessed = guess->start;
    struct text *out = &script->reprinted;
    size_t done = out->size = 0;
    while (memcmp(&guessed, &script->history, sizeof(guessed)) != 0) {
        size_t count = MIN(done + 1, buffer->list.samples.count - done);
        if (count == 0)
            return NULL;
        const struct sample *samples = buffer->list.samples.items + done;
        size_t size = out->size;
        TRY(print_some(script, 0, samples, count, &guessed, out));
        out->size = size;
        TRY(print_some(script, 0, samples, count, &script->history, out));
        done += count;
    }
    script->history = guess->end;
    return NULL;
}

static size_t line_end(const struct text *text, size_t start)
{
    const char *newline = memchr(text->data + start, '\n', text->size - start);
    return newline ? (size_t)(newline + 1 - text->data) : text->size;
}

/* Returns the size of as many lines of `text` as `lines` has. */
static size_t size_of_same_lines(const struct text *text, const struct text *lines)
{
    size_t size = 0;
    for (size_t passed = 0; passed < lines->size && size < text->size;) {
        passed = line_end(lines, passed);
        size = line_end(text, size);
    }
    return size;
}

static struct error *correct_and_write_buffer(void *context, const struct sample_buffer *buffer)
{
    struct script *script = context;
    const struct text *output = &buffer->output;
    TRY(reprint(script, buffer));
    struct guessed_history *next_guess = buffer->carried;
    next_guess->start = script->history;

    size_t replaced = size_of_same_lines(output, &script->reprinted);
    TRY(write_text(script, script->reprinted.data, script->reprinted.size));
    return output->size ? write_text(script, output->data + replaced, output->size - replaced)
                        : NULL;
}

static struct error *create_printers(struct script *script)
{
    unsigned workers = script->options.pipeline.workers;
    script->printers = calloc(workers, sizeof(*script->printers));
    TRY_ALLOC(script->printers);
    size_t budget = MIN(MAX(CACHE_BUDGET / workers, SMALLEST_CACHE), LARGEST_CACHE);
    for (unsigned i = 0; i < workers; i++) {
        script->printers[i].layout = &script->layout;
        script->printers[i].tails.budget = budget;
        script->printers[i].places.budget = budget / 4;
        script->printers[i].places.dso_style = script->options.dso_style;
        script->printers[i].places.shows_source_paths = script->options.shows_source_paths;
    }
    return NULL;
}

static bool has_record(const struct recording *recording, uint32_t type)
{
    return perf_file_find_record(recording->file, type) != NULL;
}

static void choose_samples(struct script *script, const struct recording *recording)
{
    const struct script_options *options = &script->options;
    struct sample_options *samples = &script->options.samples;
    field_set hardware_fields = options->fields.classes[PERF_TYPE_HARDWARE].shown;
    samples->wants_depth =
        hardware_fields & FIELD(CALLINDENT) || options->filters.graph_functions.names.count;
    samples->wants_ipc = hardware_fields & FIELD(IPC) || script->dlfilter;
    samples->selects_later =
        script->dlfilter && dlfilter_has_stage(script->dlfilter, DLFILTER_EARLY);
    samples->wants_sideband |=
        options->shown_records || has_record(recording, PERF_RECORD_AUXTRACE_ERROR);
}

static struct error *set_up(struct script *script, const struct recording *recording,
                            const struct notes *notes)
{
    struct script_options *options = &script->options;
    if (options->filters.dlfilter)
        TRY(dlfilter_create(&options->filters, &script->dlfilter));
    if (options->samples.itrace.log) {
        options->pipeline.workers = 1;
        TRY(trace_log_create(recording, &options->samples.itrace, &script->log));
    }
    choose_samples(script, recording);

    struct decode_options needs = sampler_needs(&options->samples);
    needs.settings = options->settings;
    TRY(decode_setup_init(recording, &needs, notes, &script->setup));
    TRY(sampler_init(&script->setup, &options->samples, &script->sampler));
    TRY(script_layout_init(&script->setup, options, notes, &script->layout));
    TRY(create_printers(script));
    TRY(filters_init(&script->printers[0], script->dlfilter, &script->filters));
    return script->dlfilter ? dlfilter_start(script->dlfilter, &script->printers[0]) : NULL;
}

static struct sink choose_sink(struct script *script)
{
    const struct script_options *options = &script->options;
    field_set fields = script->layout.all_fields;
    struct sink sink = {script, sizeof(struct guessed_history), .write = write_buffer};

    /*
     * Tracepoints are best printed on one thread: libtraceevent takes one call at a time, and some
     * of its plug-ins indent a line by what came before.
     */
    const struct tracepoints *tracepoints = script->layout.tracepoints;
    bool has_serial_payloads =
        fields & FIELD(TRACE) && (!script->setup.recording->pt_event ||
                                  (tracepoints && tracepoints_need_order(tracepoints)));
    if (script->log || filters_is_needed(&options->filters) || fields & FIELD(SRCCODE) ||
        has_serial_payloads) {
        sink.prepare = print_buffer_in_order;
        return sink;
    }
    sink.render = print_buffer;
    sink.write = correct_and_write_buffer;
    return sink;
}

static struct error *run(struct script *script, const struct notes *notes,
                         struct seam_counts *counts)
{
    const struct recording *recording = script->setup.recording;
    if (script->layout.all_fields & (FIELD(TIME) | FIELD(IPC)) &&
        recording_time_is_modelled(recording->file))
        notes_add(notes, "%s", MODELLED_TIME_NOTE);
    else if (script->layout.all_fields & FIELD(TIME) && recording_is_from_tracer(recording->file))
        notes_add(notes, "times are from the software source, and include its tracer's pauses");
    if (has_record(recording, PERF_RECORD_STAT))
        notes_add(notes, "the counts that perf stat recorded are unsupported, and are skipped");

    struct sink sink = choose_sink(script);
    TRY(replay(&script->sampler, &script->options.pipeline, &sink, counts));
    return script->log ? trace_log_finish(script->log) : NULL;
}

static void tear_down(struct script *script)
{
    dlfilter_destroy(script->dlfilter);
    filters_deinit(&script->filters);
    for (unsigned i = 0; script->printers && i < script->options.pipeline.workers; i++) {
        struct printer *printer = &script->printers[i];
        deinit_heads(printer);
        text_deinit(&printer->payload);
        tails_deinit(&printer->tails);
        places_deinit(&printer->places);
        source_code_deinit(&printer->source_code);
    }
    free(script->printers);
    text_deinit(&script->reprinted);
    trace_log_destroy(script->log);
    script_layout_deinit(&script->layout);
    sampler_deinit(&script->sampler);
    decode_setup_deinit(&script->setup);
}

struct error *script_write(const struct recording *recording, const struct script_options *options,
                           const struct notes *notes, FILE *out, struct seam_counts *counts)
{
    struct script script = {.options = *options, .out = out};
    struct error *error = set_up(&script, recording, notes);
    if (!error)
        error = run(&script, notes, counts);
    tear_down(&script);
    return error || fflush(out) == 0 ? error : output_error();
}
