#include "rewrite/repair.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>

#include "rewrite/derived_file.h"

enum {
    BATCH_SIZE = 256 * 1024
};

struct repair {
    const struct perf_file *file;
    struct perf_event *events;
    bool keeps_trace;
    struct derived_file copy;
    struct trace_copier copier;
    struct text records;
};

/* perf refuses a whole file for one tracepoint whose format is lost, but not for a raw event. */
static struct error *copy_events(struct repair *repair, const struct notes *notes)
{
    const struct perf_file *file = repair->file;
    repair->events = calloc(file->event_count, sizeof(*repair->events));
    TRY_ALLOC(repair->events);

    bool has_lost_format = false;
    for (size_t i = 0; i < file->event_count; i++) {
        repair->events[i] = file->events[i];
        if (file->events[i].attr.type == PERF_TYPE_TRACEPOINT &&
            !file->features.tracing_data_size) {
            repair->events[i].attr.type = PERF_TYPE_RAW;
            has_lost_format = true;
        }
    }
    if (has_lost_format)
        notes_add(notes, "the formats of the tracepoints are lost, so they become raw events");
    return NULL;
}

/* perf gives up at an id that no event has. */
static void copy_id_index(struct repair *repair, const struct perf_record *record)
{
    struct cursor body = perf_record_body(record);
    for (uint64_t left = cursor_u64(&body); left > 0; left--) {
        struct perf_id_entry entry;
        const uint8_t *bytes = cursor_bytes(&body, sizeof(entry));
        if (!bytes)
            break;
        memcpy(&entry, bytes, sizeof(entry));
        if (perf_file_find_id(repair->file, entry.id))
            build_id_index(&repair->records, &entry, 1);
    }
}

static bool is_copied(const struct repair *repair, const struct perf_record *record)
{
    struct cursor body = perf_record_body(record);
    switch (record->type) {
    /* These records are left out, since the new file's header has their contents. */
    case PERF_RECORD_HEADER_ATTR:
    case PERF_RECORD_HEADER_EVENT_TYPE:
    case PERF_RECORD_HEADER_TRACING_DATA:
    case PERF_RECORD_HEADER_BUILD_ID:
    case PERF_RECORD_HEADER_FEATURE:
    case PERF_RECORD_COMPRESSED:
    case PERF_RECORD_COMPRESSED2:
        return false;
    case PERF_RECORD_EVENT_UPDATE:
        cursor_u64(&body);
        return perf_file_find_id(repair->file, cursor_u64(&body));
    default:
        return !repair->file->damage_count || perf_record_is_plausible(repair->file, record);
    }
}

static struct error *copy_records(struct repair *repair)
{
    const struct perf_file *file = repair->file;
    struct perf_writer *writer = repair->copier.writer;
    for (size_t i = 0; i < file->record_count; i++) {
        const struct perf_record *record = &file->records[i];
        bool is_trace = record->type == PERF_RECORD_AUXTRACE;
        if (is_trace || repair->records.size >= BATCH_SIZE)
            TRY(perf_writer_add(writer, &repair->records));

        if (is_trace && repair->keeps_trace)
            TRY(trace_copier_add(&repair->copier, record));
        else if (record->type == PERF_RECORD_ID_INDEX && file->damage_count)
            copy_id_index(repair, record);
        else if (!is_trace && is_copied(repair, record))
            text_add(&repair->records, record->data, record->size);
    }
    TRY(perf_writer_add(writer, &repair->records));
    return perf_writer_finish(writer);
}

/* The date, rounded up, shows which binaries without a build id were overwritten since. */
static void keep_date(const struct perf_file *file, const struct output_file *output)
{
    if (output->target && file->modified > 0 && file->modified < time(NULL)) {
        futimens(output->fd,
                 (struct timespec[]){{.tv_nsec = UTIME_OMIT}, {.tv_sec = file->modified + 1}});
    }
}

static struct error *write_copy(struct repair *repair, const char *path, const struct notes *notes)
{
    const struct perf_file *file = repair->file;
    TRY(copy_events(repair, notes));
    repair->keeps_trace = perf_file_find_record(file, PERF_RECORD_AUXTRACE_INFO);
    if (!repair->keeps_trace && file->piece_count)
        notes_add(notes, "no record says what the trace in %s is, so it is left out", file->path);

    struct perf_description description = {
        .events = repair->events,
        .event_count = file->event_count,
        .groups = file->features.groups,
        .group_count = file->features.group_count,
        .has_auxtrace = repair->keeps_trace,
    };
    TRY(derived_file_init(file, (struct derived_file_options){.path = path}, description,
                          &repair->copy));
    repair->copier.writer = repair->copy.writer;
    TRY(copy_records(repair));
    keep_date(file, &repair->copy.output);
    return NULL;
}

struct error *repair_write(const struct perf_file *file, const char *path,
                           const struct notes *notes)
{
    struct repair repair = {.file = file, .copy.output.fd = -1, .copier.file = file};
    struct error *error = derived_file_finish(&repair.copy, write_copy(&repair, path, notes));
    trace_copier_deinit(&repair.copier);
    text_deinit(&repair.records);
    free(repair.events);
    return error;
}
