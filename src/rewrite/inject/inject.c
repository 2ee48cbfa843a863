#include "rewrite/inject/inject.h"

#include "rewrite/derived_file.h"
#include "rewrite/inject/records.h"

struct injector {
    struct injection injection;
    struct sample_options samples;
    struct sampler sampler;
    struct derived_file file;
};

static struct error *render_buffer(void *context, unsigned worker, struct sample_buffer *buffer)
{
    (void)worker;
    const struct injector *injector = context;
    vec_for_each (sample, &buffer->list.samples)
        build_injected(&buffer->output, &injector->injection, sample);
    if (buffer->output.failed)
        return error_create("a sample with its stacks is over 64 KiB, or memory ran out");
    return NULL;
}

static struct error *write_buffer(void *context, const struct sample_buffer *buffer)
{
    const struct injector *injector = context;
    return perf_writer_add_raw(injector->file.writer, buffer->output.data, buffer->output.size);
}

/*
 * Whether one of the perf tool's own records is copied. The writer makes those that stand for the
 * header, and the replay delivers the trace errors.
 */
static bool is_copied(uint32_t type, const struct inject_options *options)
{
    switch (type) {
    case PERF_RECORD_AUXTRACE_INFO:
    case PERF_RECORD_AUXTRACE:
    case PERF_RECORD_ID_INDEX:
        return options->itrace.is_off;
    case PERF_RECORD_EVENT_UPDATE:
    case PERF_RECORD_THREAD_MAP:
    case PERF_RECORD_CPU_MAP:
    case PERF_RECORD_STAT_CONFIG:
    case PERF_RECORD_STAT:
    case PERF_RECORD_STAT_ROUND:
    case PERF_RECORD_TIME_CONV:
        return !options->strips;
    default:
        return false;
    }
}

static struct error *copy_records(const struct injector *injector, const struct perf_file *old)
{
    struct trace_copier copier = {.writer = injector->file.writer, .file = old};
    struct error *error = NULL;
    for (size_t i = 0; !error && i < old->record_count; i++) {
        const struct perf_record *record = &old->records[i];
        if (!is_copied(record->type, &injector->injection.options))
            continue;
        error = record->type == PERF_RECORD_AUXTRACE
                    ? trace_copier_add(&copier, record)
                    : perf_writer_add_raw(injector->file.writer, record->data, record->size);
    }
    trace_copier_deinit(&copier);
    return error;
}

static struct error *set_up(struct injector *injector, const struct recording *recording,
                            const struct notes *notes)
{
    struct injection *injection = &injector->injection;
    struct inject_options *options = &injection->options;
    options->itrace.is_off |= !options->itrace.is_set;
    if (!options->itrace.is_off && !recording->pt_event &&
        (options->strips || recording->file->features.has_auxtrace))
        return error_create("%s has no Intel PT trace to make samples of", recording->file->path);

    injector->samples = (struct sample_options){
        .itrace = options->itrace, .wants_sideband = true, .wants_whole_records = true};
    struct decode_options needs = sampler_needs(&injector->samples);
    needs.settings = options->settings;
    TRY(decode_setup_init(recording, &needs, notes, &injection->setup));
    TRY(sampler_init(&injection->setup, &injector->samples, &injector->sampler));
    TRY(injected_events_init(&injection->setup, options, &injection->events));
    return options->converts_jit ? jitted_files_init(recording, &injection->jitted) : NULL;
}

static struct error *run(struct injector *injector, const struct perf_file *old,
                         struct seam_counts *counts)
{
    const struct injection *injection = &injector->injection;
    TRY(injected_file_create(old, &injection->events, &injection->options, &injector->file));
    TRY(copy_records(injector, old));
    struct sink sink = {injector, .writes_only_output = true, .render = render_buffer,
                        .write = write_buffer};
    TRY(replay(&injector->sampler, &injection->options.pipeline, &sink, counts));
    return perf_writer_finish(injector->file.writer);
}

struct error *inject_write(const struct recording *recording, const struct inject_options *options,
                           const struct notes *notes, struct seam_counts *counts)
{
    struct injector injector = {.injection.options = *options, .file.output.fd = -1};
    struct error *error = set_up(&injector, recording, notes);
    if (!error)
        error = run(&injector, recording->file, counts);
    /* The user should learn of missing code before the new file replaces the one with the trace. */
    machine_release_notes(recording->machine);
    error = derived_file_finish(&injector.file, error);

    jitted_files_deinit(&injector.injection.jitted);
    injected_events_deinit(&injector.injection.events);
    sampler_deinit(&injector.sampler);
    decode_setup_deinit(&injector.injection.setup);
    return error;
}
