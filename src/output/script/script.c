#include "output/script/script.h"

#include "base/file.h"
#include "output/script/log.h"
#include "output/script/printer.h"
#include "perfdata/modelled.h"

struct script {
    struct script_options options;
    struct decode_setup setup;
    struct sampler sampler;
    struct script_layout layout;
    struct trace_log *log;
    struct printer *printers;    /* by worker */
    struct column_widths widths; /* after the parcels so far */
    bool has_one_worker;
    int fd;
};

static struct printer *start_printing(struct script *script, unsigned worker, struct parcel *parcel,
                                      struct column_widths widths)
{
    struct printer *printer = &script->printers[worker];
    printer->out = &parcel->output;
    printer->widths = widths;
    /* Another parcel's origins may have had the same addresses. */
    for (size_t i = 0; i < ARRAY_SIZE(printer->heads); i++)
        printer->heads[i].origin = NULL;
    return printer;
}

static struct error *measure_parcel(void *context, struct parcel *parcel)
{
    struct script *script = context;
    struct printer *printer = start_printing(script, 0, parcel, script->widths);
    memcpy(parcel->carried, &script->widths, sizeof(script->widths));
    vec_for_each (sample, &parcel->list.samples)
        measure_sample(printer, sample);
    script->widths = printer->widths;
    return NULL;
}

static struct error *print_parcel(void *context, unsigned worker, struct parcel *parcel)
{
    struct script *script = context;
    struct column_widths *widths = script->has_one_worker ? &script->widths : parcel->carried;
    struct printer *printer = start_printing(script, worker, parcel, *widths);
    vec_for_each (sample, &parcel->list.samples) {
        if (unlikely(sample->kind == SAMPLE_LOG))
            TRY(trace_log_add(script->log, sample, printer->out));
        else
            print_sample(printer, sample);
    }
    *widths = printer->widths;
    return printer->places.texts.failed ? error_no_memory() : NULL;
}

static struct error *write_parcel(void *context, const struct parcel *parcel)
{
    const struct script *script = context;
    return write_all(script->fd, parcel->output.data, parcel->output.size, "the output");
}

static struct error *create_printers(struct script *script)
{
    unsigned workers = script->options.replay.workers;
    script->printers = calloc(workers, sizeof(*script->printers));
    if (!script->printers)
        return error_no_memory();
    for (unsigned i = 0; i < workers; i++) {
        script->printers[i].layout = &script->layout;
        script->printers[i].places.dso_width = script->options.dso_width;
    }
    return NULL;
}

static struct error *set_up(struct script *script, const struct recording *recording,
                            const struct notes *notes)
{
    struct script_options *options = &script->options;
    struct sample_options *samples = &options->samples;
    field_set hardware_fields = options->fields.classes[PERF_TYPE_HARDWARE].shown;
    samples->wants_depth = hardware_fields & FIELD(CALLINDENT);
    samples->wants_ipc = hardware_fields & FIELD(IPC);
    if (samples->itrace.log) {
        options->replay.workers = 1;
        TRY(trace_log_create(recording, &samples->itrace, &script->log));
    }
    script->has_one_worker = options->replay.workers == 1;

    struct decode_options needs = sampler_needs(samples);
    needs.settings = options->settings;
    TRY(decode_setup_init(recording, &needs, notes, &script->setup));
    TRY(sampler_init(&script->setup, samples, &script->sampler));
    TRY(script_layout_init(&script->setup, options, &script->layout));
    return create_printers(script);
}

static struct error *run(struct script *script, const struct notes *notes,
                         struct feed_counts *counts)
{
    field_set fields = script->layout.all_fields;
    if (fields & (FIELD(TIME) | FIELD(IPC)) &&
        recording_time_is_modelled(script->setup.recording->file))
        notes_add(notes, "%s", MODELLED_TIME_NOTE);

    bool widths_vary = fields & (FIELD(CALLINDENT) | FIELD(DATA_SRC));
    struct sink sink = {
        .context = script,
        .carried_size = sizeof(struct column_widths),
        .prepare = widths_vary && !script->has_one_worker ? measure_parcel : NULL,
        .render = print_parcel,
        .write = write_parcel,
    };
    TRY(replay(&script->sampler, &script->options.replay, &sink, counts));
    return script->log ? trace_log_finish(script->log) : NULL;
}

static void tear_down(struct script *script)
{
    for (unsigned i = 0; script->printers && i < script->options.replay.workers; i++) {
        struct printer *printer = &script->printers[i];
        for (size_t j = 0; j < ARRAY_SIZE(printer->heads); j++)
            text_deinit(&printer->heads[j].text);
        places_deinit(&printer->places);
    }
    free(script->printers);
    trace_log_destroy(script->log);
    script_layout_deinit(&script->layout);
    sampler_deinit(&script->sampler);
    decode_setup_deinit(&script->setup);
}

struct error *script_write(const struct recording *recording, const struct script_options *options,
                           const struct notes *notes, int fd, struct feed_counts *counts)
{
    struct script script = {.options = *options, .fd = fd};
    struct error *error = set_up(&script, recording, notes);
    if (!error)
        error = run(&script, notes, counts);
    tear_down(&script);
    return error;
}
