/*
 * The inside of an open perf.data, shared by the files that read it.
 *
 * Opening has four steps. The header gives the events and the places of the features (header.c).
 * A scan lists the records, and for a pipe finds the same things among them (scan.c). With every
 * event known, the features are parsed, and the events get their ids and names (features.c,
 * events.c). Last, the trace is divided at its holes (trace_pieces.c). Damage past the events is no
 * error: what is intact is kept, each place is listed, and one note sums them up (damage.c).
 */
#ifndef PTSCOPE_PERFDATA_READER_H
#define PTSCOPE_PERFDATA_READER_H

#include "base/arena.h"
#include "base/cursor.h"
#include "base/file.h"
#include "base/map.h"
#include "base/order.h"
#include "base/vec.h"
#include "bundle/bundle.h"
#include "perfdata/file.h"
#include "perfdata/format.h"
#include "perfdata/sample.h"

struct perf_reader {
    struct perf_file file; /* first, so that it leads back here */
    const char *name;      /* of the file that is being read, for messages */
    VEC(struct mapped_file) mappings;
    struct bundle *bundle;
    VEC(struct perf_part) parts;
    VEC(size_t) record_ends; /* for each part, the number of records once it was scanned */
    struct arena arena;
    VEC(struct perf_event) events;
    VEC(struct perf_record) records;
    VEC(struct perf_trace_piece) pieces;
    VEC(struct perf_build_id) build_ids;
    VEC(struct perf_file_version) versions;
    struct map ids; /* to struct perf_id */
    struct cursor features[PERF_FEATURE_END];
    size_t mapping_count;
    uint64_t compressed_size;
    uint64_t expanded_size;

    VEC(struct perf_damage) damage;
    struct perf_damage ending; /* for a file that may lack its end; else it has no `what` */
    bool is_cut;               /* it does lack it */
    bool is_thorough;
    bool lacks_memory;
    size_t unknown_records;
    size_t unknown_features;
};

/* Reads a number in the file's byte order. */
static inline uint64_t perf_reader_value(const struct perf_reader *reader, struct cursor *cursor,
                                         size_t size)
{
    return cursor_ordered_value(cursor, size, reader->file.is_swapped);
}

static inline struct perf_section perf_reader_section(const struct perf_reader *reader,
                                                      struct cursor *cursor)
{
    struct perf_section section;
    section.offset = perf_reader_value(reader, cursor, sizeof(section.offset));
    section.size = perf_reader_value(reader, cursor, sizeof(section.size));
    return section;
}

/* Returns a cursor over a section. It is empty and overrun unless the file holds all of it. */
static inline struct cursor section_bytes(const struct mapped_file *input,
                                          struct perf_section section)
{
    if (section.offset > input->size || section.size > input->size - section.offset)
        return (struct cursor){.overrun = true};
    return cursor_over(input->data + section.offset, section.size);
}

/* These list a damaged place. The last takes it as perf_file_damage_at() does. */
void perf_reader_add_damage(struct perf_reader *reader, struct perf_damage damage);
void perf_reader_skip(struct perf_reader *reader, const char *what, uint64_t offset, uint64_t size);
void perf_reader_skip_bytes(struct perf_reader *reader, const char *what, const uint8_t *data,
                            size_t size);

/* Sorts the damaged places, and writes the note that sums them up. */
MUST_USE struct error *perf_reader_report_damage(struct perf_reader *reader,
                                                 const struct notes *notes);

/* Maps the files at the recording's path, or else the one that is open as `fd`. */
MUST_USE struct error *perf_reader_find_parts(struct perf_reader *reader, int fd,
                                              const struct notes *notes);

/* Sets `records` to the range that holds them, with positions counted from the file's start. */
MUST_USE struct error *perf_reader_parse_header(struct perf_reader *reader,
                                                const struct mapped_file *input,
                                                struct cursor *records);

/* Finds the features, and with them the true end of the records. */
void perf_reader_find_features(struct perf_reader *reader, const struct mapped_file *input,
                               const struct perf_file_header *header, struct cursor *records);

MUST_USE struct error *perf_reader_scan(struct perf_reader *reader, const struct mapped_file *input,
                                        struct cursor records);

/* Lists a record, which is in the file's byte order. */
MUST_USE struct error *perf_reader_add_record(struct perf_reader *reader,
                                              struct perf_record record);

/* These two take bytes that are in the file's byte order. */
MUST_USE struct error *perf_reader_add_event(struct perf_reader *reader, struct cursor attr,
                                             struct cursor ids);
MUST_USE struct error *perf_reader_set_ids(struct perf_reader *reader, struct perf_event *event,
                                           struct cursor ids);

/* Keeps a feature's body until the events are known. */
void perf_reader_add_feature(struct perf_reader *reader, uint64_t id, struct cursor body);

/* Adds a build id. `body` follows the header of its record, or of its entry in the feature. */
MUST_USE struct error *perf_reader_add_build_id(struct perf_reader *reader, uint16_t misc,
                                                struct cursor body);

MUST_USE struct error *perf_reader_parse_features(struct perf_reader *reader);

/* Makes the events so far known to perf_sample_parse(), until another is added. */
MUST_USE struct error *perf_reader_index_events(struct perf_reader *reader);

/* Handles a hole in a sample. Returns false to drop it, or sets `skipped` to the trace it lost. */
bool perf_reader_mend_sample(struct perf_reader *reader, struct perf_record *record,
                             const struct perf_sample *sample, size_t *skipped);

/* Names and indexes the events, dates the records, and drops those that belong to no event. */
MUST_USE struct error *perf_reader_complete_events(struct perf_reader *reader);

MUST_USE struct error *perf_reader_divide_trace(struct perf_reader *reader);

#endif
