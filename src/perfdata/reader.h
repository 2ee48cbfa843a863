/*
 * The inside of an open perf.data, shared by the files that read it.
 *
 * Opening has three steps. The header gives the events and the places of the features (header.c).
 * A scan lists the records, and for a pipe finds the same things among them (scan.c). Then, with
 * every event known, the features are parsed and the events get their ids and names (features.c,
 * events.c). Damage past the events is no error: what is intact is kept, and one note says so.
 */
#ifndef PTSCOPE_PERFDATA_READER_H
#define PTSCOPE_PERFDATA_READER_H

#include "base/arena.h"
#include "base/cursor.h"
#include "base/file.h"
#include "base/map.h"
#include "base/vec.h"
#include "perfdata/file.h"
#include "perfdata/format.h"

struct reader {
    struct perf_file file; /* first, so that it leads back here */
    const char *name;      /* for messages */
    bool swapped;          /* the file is big-endian */
    bool cut;              /* its end is missing */
    VEC(struct mapped_file) mappings;
    struct arena arena;
    VEC(struct perf_event) events;
    VEC(struct perf_record) records;
    VEC(struct perf_build_id) build_ids;
    struct map ids; /* to struct perf_id */
    struct cursor features[PERF_FEATURE_END];

    char damage[160]; /* the first that was found, to follow the file's name */
    size_t unknown_records;
    size_t unknown_features;
};

/* A number in the file's byte order. */
static inline uint64_t reader_value(const struct reader *reader, struct cursor *cursor, size_t size)
{
    return cursor_ordered_value(cursor, size, reader->swapped);
}

void reader_report_damage(struct reader *reader, const char *format, ...) PRINTF_LIKE(2, 3);

/* Sets `records` to the range that holds them, with positions counted from the file's start. */
MUST_USE struct error *reader_parse_header(struct reader *reader, const struct mapped_file *input,
                                           struct cursor *records);

MUST_USE struct error *reader_scan(struct reader *reader, struct cursor records);

/* Both take bytes in the file's order. */
MUST_USE struct error *reader_add_event(struct reader *reader, struct cursor attr,
                                        struct cursor ids);
MUST_USE struct error *reader_set_ids(struct reader *reader, struct perf_event *event,
                                      struct cursor ids);

/* Keeps a feature's body until the events are known. */
void reader_add_feature(struct reader *reader, uint64_t id, struct cursor body);

/* `body` follows the header of a record, or of an entry of the feature. */
MUST_USE struct error *reader_add_build_id(struct reader *reader, uint16_t misc,
                                           struct cursor body);

MUST_USE struct error *reader_parse_features(struct reader *reader);

MUST_USE struct error *reader_complete_events(struct reader *reader);

#endif
