#include "perf/report/report.h"

#include <inttypes.h>

#include "perf/dump/dump.h"
#include "samples/sampler.h"

enum {
    TYPE_COUNT = PERF_RECORD_COMPRESSED2 + 1,
    NAME_WIDTH = 16,
};

struct event_counts {
    uint64_t samples;
    uint64_t lost;
};

static uint64_t samples_lost_in(const struct perf_record *record)
{
    struct cursor body = perf_record_body(record);
    return record->type == PERF_RECORD_LOST_SAMPLES ? cursor_u64(&body) : 0;
}

uint64_t count_lost_samples(const struct perf_file *file)
{
    uint64_t lost = 0;
    const struct perf_record *record = perf_file_find_record(file, PERF_RECORD_LOST_SAMPLES);
    for (; record; record = perf_file_next_record(file, record))
        lost += samples_lost_in(record);
    return lost;
}

static void write_count(struct text *out, const char *name, uint64_t count)
{
    text_printf(out, "%*s events: %10" PRIu64 "\n", NAME_WIDTH, name, count);
}

static void write_types(struct text *out, const struct perf_file *file)
{
    uint64_t counts[TYPE_COUNT] = {0};
    for (size_t i = 0; i < file->record_count; i++)
        counts[file->records[i].type]++;

    text_printf(out, "\nAggregated stats:%s\n",
                file->features.has_auxtrace
                    ? " (excludes AUX area (e.g. instruction trace) decoded / synthesized events)"
                    : "");
    write_count(out, "TOTAL", file->record_count);
    for (uint32_t type = 0; type < TYPE_COUNT; type++) {
        if (!counts[type])
            continue;
        size_t start = out->size;
        dump_record_name(out, type);
        text_pad(out, start, NAME_WIDTH);
        text_printf(out, " events: %10" PRIu64 "  (%4.1f%%)\n", counts[type],
                    100.0 * (double)counts[type] / (double)file->record_count);
    }
}

/* The sampler tells how many samples a record makes: one for each counter that it read. */
static struct error *count_by_event(struct sampler *sampler, struct sample_list *list,
                                    struct event_counts *counts)
{
    const struct recording *recording = sampler->setup->recording;
    for (uint32_t i = 0; i < recording->record_count; i++) {
        list->samples.count = 0;
        arena_clear(&list->arena);
        TRY(sampler_add_slice(sampler, &sampler->stacks, &(struct slice){.first = i, .end = i + 1},
                              list));
        vec_for_each (sample, &list->samples) {
            const struct perf_event *event = sample->detail->fields.event;
            if (!event)
                continue;
            counts[event - recording->file->events].samples += sample->kind == SAMPLE_RECORDED;
            counts[event - recording->file->events].lost += samples_lost_in(sample->detail->record);
        }
    }
    return NULL;
}

static void write_events(struct text *out, const struct perf_file *file,
                         const struct event_counts *counts)
{
    for (size_t i = 0; i < file->event_count; i++) {
        if (!counts[i].samples && !counts[i].lost)
            continue;
        text_add_escaped(out, file->events[i].name);
        text_add_string(out, " stats:\n");
        if (counts[i].samples)
            write_count(out, "SAMPLE", counts[i].samples);
        if (counts[i].lost)
            write_count(out, "LOST_SAMPLES", counts[i].lost);
    }
}

struct error *stats_write(struct text *out, const struct recording *recording)
{
    struct event_counts *counts = calloc(recording->file->event_count, sizeof(*counts));
    TRY_ALLOC(counts);
    const struct sample_options options = {.itrace.is_off = true, .wants_sideband = true};
    struct sampler sampler;
    struct sample_list list = {0};
    struct decode_setup setup = {.recording = recording};
    struct error *error = sampler_init(&setup, &options, &sampler);
    if (!error)
        error = count_by_event(&sampler, &list, counts);
    if (!error) {
        write_types(out, recording->file);
        write_events(out, recording->file, counts);
    }
    vec_deinit(&list.samples);
    arena_deinit(&list.arena);
    sampler_deinit(&sampler);
    free(counts);
    return error;
}
