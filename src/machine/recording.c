#include "machine/recording.h"

#include <inttypes.h>

#include "base/mapping_guard.h"
#include "image/bundled.h"
#include "machine/timelines.h"

struct whole_recording {
    struct recording recording; /* first, so that a pointer to it leads here */
    struct stream_set streams;
    struct hole_log holes;
};

static struct error *find_pt(struct recording *recording, const struct notes *notes)
{
    const struct perf_file *file = recording->file;
    const struct perf_record *info = perf_file_find_record(file, PERF_RECORD_AUXTRACE_INFO);
    if (!info || !pt_info_matches(info)) {
        if (info)
            notes_add(notes, "the trace in %s is not Intel PT, so it is skipped", file->path);
        else if (perf_file_find_record(file, PERF_RECORD_AUXTRACE))
            notes_add(notes, "no record says what the trace in %s is, so it is skipped",
                      file->path);
        return NULL;
    }

    struct error *error = pt_info_parse(info, &recording->pt);
    if (error)
        return error_wrap(error, "%s", file->path);
    for (size_t i = file->event_count; i-- > 0;) {
        const struct perf_event *event = &file->events[i];
        if (event->attr.type == recording->pt.pmu_type)
            recording->pt_event = event;
        if ((event->attr.sample_type & PERF_SAMPLE_AUX) && event->attr.aux_sample_size)
            recording->aux_samples = true;
    }
    if (recording->pt_event)
        return NULL;

    /* `perf inject --itrace --strip` drops the event, with the trace that it has replaced. */
    if (perf_file_find_record(file, PERF_RECORD_AUXTRACE))
        return error_create("%s has an Intel PT trace, but no event of its PMU, type %" PRIu32,
                            file->path, recording->pt.pmu_type);
    recording->pt = (struct pt_info){0};
    recording->aux_samples = false;
    return NULL;
}

static struct error *load(struct whole_recording *whole, const struct recording_options *options,
                          const struct notes *notes)
{
    struct recording *recording = &whole->recording;
    TRY(find_pt(recording, notes));
    TRY(machine_create(recording, options, notes));
    if (recording->pt_event)
        TRY(stream_set_init(recording, &whole->streams));
    recording->streams = whole->streams.streams.items;
    recording->stream_count = whole->streams.streams.count;
    return NULL;
}

struct error *recording_create(struct perf_file *file, const struct recording_options *options,
                               const struct notes *notes, struct recording **recording)
{
    *recording = NULL;
    struct whole_recording *whole = calloc(1, sizeof(*whole));
    if (!whole) {
        perf_file_destroy(file);
        return error_no_memory();
    }
    whole->recording = (struct recording){.file = file, .holes = &whole->holes};
    hole_log_init(file, notes, &whole->holes);
    struct error *error = load(whole, options ? options : &(struct recording_options){0}, notes);
    if (error)
        recording_destroy(&whole->recording);
    else
        *recording = &whole->recording;
    return error;
}

struct error *recording_open(const char *path, const struct recording_options *options,
                             const struct notes *notes, struct recording **recording)
{
    struct perf_file *file;
    *recording = NULL;
    TRY(perf_file_open_with(path, options ? options->file : (struct perf_file_options){0}, notes,
                            &file));
    return recording_create(file, options, notes, recording);
}

void recording_destroy(struct recording *recording)
{
    struct whole_recording *whole = (struct whole_recording *)recording;
    if (!whole)
        return;
    hole_log_deinit(&whole->holes);
    stream_set_deinit(&whole->streams);
    machine_destroy(recording->machine);
    perf_file_destroy(recording->file);
    free(whole);
}

struct error *recording_check_files(const struct recording *recording)
{
    if (likely(!mapping_guard_has_losses()))
        return NULL;
    for (size_t i = 0; i < recording->file->part_count; i++)
        TRY(mapping_guard_check(recording->file->parts[i].bytes.data));
    return machine_check_files(recording->machine);
}

void recording_apply_settings(const struct recording *recording, struct pt_settings *settings)
{
    const struct bundle *bundle = recording->file->bundle;
    uint32_t numerator, denominator;
    if (!bundle)
        return;
    if (pt_parse_ratio(bundle_fact(bundle, FACT_TSC_RATIO), &numerator, &denominator)) {
        settings->tsc_ratio_numerator = numerator;
        settings->tsc_ratio_denominator = denominator;
    }
    unsigned long ratio = strtoul(bundle_fact(bundle, FACT_MAX_NONTURBO_RATIO), NULL, 10);
    if (ratio >= 1 && ratio <= UINT8_MAX)
        settings->max_nonturbo_ratio = (uint32_t)ratio;
}

struct error *recording_read_source(const struct recording *recording, const char *path,
                                    struct text *contents)
{
    return bundled_read(recording->file->bundle, BUNDLE_SOURCE, path, contents);
}
