#include <assert.h>

#include "base/limits.h"
#include "base/pool.h"
#include "perfdata/file.h"
#include "perfdata/reader.h"
#include "perfdata/sample.h"
#include "perfdata/zeros.h"

struct error *perf_reader_set_ids(struct perf_reader *reader, struct perf_event *event,
                                  struct cursor ids)
{
    size_t count = cursor_left(&ids) / sizeof(uint64_t);
    uint64_t *values = arena_alloc(&reader->arena, count * sizeof(*values));
    TRY_ALLOC(values);
    for (size_t i = 0; i < count; i++)
        values[i] = perf_reader_value(reader, &ids, sizeof(*values));
    event->ids = values;
    event->id_count = count;
    return NULL;
}

struct error *perf_reader_add_event(struct perf_reader *reader, struct cursor attr,
                                    struct cursor ids)
{
    TRY(limit_check(reader->name, reader->events.count + 1, MAX_EVENTS, "events"));
    struct perf_event event = {0};
    memcpy(&event.attr, attr.data, MIN(attr.size, sizeof(event.attr)));
    if (reader->file.is_swapped)
        swap_attr(&event.attr);
    /* A field of a later kernel may lie anywhere in a sample. */
    reader->unknown_features += event.attr.sample_type >= 2ULL * PERF_SAMPLE_WEIGHT_STRUCT;
    TRY(perf_reader_set_ids(reader, &event, ids));
    return vec_push(&reader->events, event) ? NULL : error_no_memory();
}

static struct error *index_ids(struct perf_reader *reader, const struct perf_event *event)
{
    struct perf_id *entries = arena_alloc(&reader->arena, event->id_count * sizeof(*entries));
    TRY_ALLOC(entries);
    for (size_t i = 0; i < event->id_count; i++) {
        entries[i] = (struct perf_id){event, -1, -1, -1};
        TRY_ALLOC(map_put(&reader->ids, event->ids[i], &entries[i]));
    }
    return NULL;
}

struct error *perf_reader_index_events(struct perf_reader *reader)
{
    reader->file.events = reader->events.items;
    reader->file.event_count = reader->events.count;
    vec_for_each (event, &reader->events)
        TRY(index_ids(reader, event));
    return NULL;
}

static void apply_id_index(struct perf_reader *reader, struct cursor *body)
{
    uint64_t count = cursor_u64(body);
    const uint8_t *entries = cursor_array(body, count, sizeof(struct perf_id_entry));
    for (size_t i = 0; entries && i < count; i++) {
        struct perf_id_entry entry;
        memcpy(&entry, entries + i * sizeof(entry), sizeof(entry));
        struct perf_id *id = map_get(&reader->ids, entry.id);
        if (id) {
            *id = (struct perf_id){id->event, (int32_t)entry.ring, (int32_t)entry.cpu,
                                   (int32_t)entry.tid};
        }
    }
}

static void apply_event_update(struct perf_reader *reader, struct cursor *body)
{
    if (cursor_u64(body) != PERF_EVENT_UPDATE_NAME)
        return;
    const struct perf_id *id = map_get(&reader->ids, cursor_u64(body));
    const char *name = cursor_string(body);
    if (name && (id || reader->events.count == 1))
        reader->events.items[id ? id->event - reader->events.items : 0].name = name;
}

/* Gives one of the kernel's records its time and thread. Returns false if it cannot be read. */
static bool date_record(const struct perf_file *file, struct perf_record *record,
                        struct perf_sample *sample)
{
    struct error *error = perf_sample_parse(file, record, sample);
    error_destroy(error);
    record->time = sample->time;
    record->pid = sample->pid;
    record->tid = sample->tid;
    return !error;
}

/* Most records of a large file are samples that need only be dated, which any thread can do. */
struct dating {
    struct perf_reader *reader;
    bool *is_done; /* for each record */
};

static void date_samples(void *context, size_t slice)
{
    const struct dating *dating = context;
    const struct perf_reader *reader = dating->reader;
    size_t size = perf_slice_records(reader->options);
    size_t end = MIN((slice + 1) * size, reader->records.count);
    for (size_t i = slice * size; i < end; i++) {
        struct perf_record *record = &reader->records.items[i];
        if (i + RECORD_PREFETCH_LEAD < end &&
            record[RECORD_PREFETCH_LEAD].type == PERF_RECORD_SAMPLE)
            perf_record_prefetch(record + RECORD_PREFETCH_LEAD);
        struct perf_sample sample;
        dating->is_done[i] = record->type == PERF_RECORD_SAMPLE && record->size < LOST_PAGE_SIZE &&
                             date_record(&reader->file, record, &sample);
    }
}

/* Returns false if a record cannot be read. If only a part of it is lost, `skipped` is its size. */
static bool apply_record(struct perf_reader *reader, struct perf_record *record, size_t *skipped)
{
    if (record->type < PERF_RECORD_USER_TYPE_START) {
        /* The scan gave each swapped record a copy of its own. */
        if (reader->file.is_swapped)
            swap_sample(&reader->file, record, (uint8_t *)record->data);
        struct perf_sample sample;
        return date_record(&reader->file, record, &sample) &&
               perf_reader_mend_sample(reader, record, &sample, skipped);
    }

    struct cursor body = perf_record_body(record);
    if (record->type == PERF_RECORD_ID_INDEX)
        apply_id_index(reader, &body);
    else if (record->type == PERF_RECORD_EVENT_UPDATE)
        apply_event_update(reader, &body);
    else if (record->type == PERF_RECORD_AUXTRACE)
        cursor_bytes(&body, sizeof(struct perf_auxtrace));
    return !body.overrun;
}

static void keep_record(struct perf_reader *reader, const struct perf_record *record, size_t index)
{
    struct perf_record *kept = &reader->records.items[index];
    if (kept != record)
        *kept = *record;
    assert(kept->type < ARRAY_SIZE(reader->file.first_of_type));
    const struct perf_record **first = &reader->file.first_of_type[kept->type];
    *first = *first ?: kept;
}

static void apply_records(struct perf_reader *reader, const bool *is_done)
{
    size_t kept = 0, part = 0;
    for (size_t i = 0; i < reader->records.count; i++) {
        struct perf_record *record = &reader->records.items[i];
        /* This does not even touch the record. */
        if (is_done[i] && kept == i && reader->file.first_of_type[PERF_RECORD_SAMPLE]) {
            kept++;
            continue;
        }
        if (i + RECORD_PREFETCH_LEAD < reader->records.count && !is_done[i + RECORD_PREFETCH_LEAD])
            perf_record_prefetch(record + RECORD_PREFETCH_LEAD);
        while (i >= reader->record_ends.items[part])
            part++;
        size_t skipped = 0;
        if (is_done[i] || apply_record(reader, record, &skipped))
            keep_record(reader, record, kept++);
        else
            skipped = record->size;
        if (skipped) {
            perf_reader_add_damage(reader,
                                   (struct perf_damage){DAMAGED, reader->file.parts[part].path,
                                                        record->offset, .size = skipped});
        }
    }
    reader->file.records = reader->records.items;
    reader->file.record_count = reader->records.count = kept;
}

struct error *perf_reader_complete_events(struct perf_reader *reader)
{
    TRY(perf_reader_index_events(reader));
    struct dating dating = {reader, calloc(reader->records.count + 1, sizeof(bool))};
    TRY_ALLOC(dating.is_done);
    if (!reader->file.is_swapped) {
        run_in_parallel(reader->options.workers,
                        reader->records.count / perf_slice_records(reader->options) + 1,
                        date_samples, &dating);
    }
    apply_records(reader, dating.is_done);
    free(dating.is_done);
    vec_for_each (event, &reader->events) {
        char name[PERF_EVENT_NAME_SIZE];
        if (!event->name)
            event->name = arena_strndup(&reader->arena, perf_event_default_name(&event->attr, name),
                                        sizeof(name));
        TRY_ALLOC(event->name);
        TRY(limit_check(reader->name, strlen(event->name), MAX_EVENT_STRING_SIZE,
                        "bytes in an event's name"));
    }
    return NULL;
}
