/*
 * The inside of an open perf.data, shared by the files that read it.
 *
 * Opening has four steps. The header gives the events and the places of the features (header.c).
 * A scan lists the records, and for a pipe finds the same things among them (scan.c, plain_runs.c).
 * With every event known, the features are parsed, and the events get their ids and names
 * (features.c, events.c). Last, the trace is divided at its holes (trace_pieces.c). Damage past the
 * events is no error: what is intact is kept, each place is listed, and one note sums them up
 * (damage.c).
 */
#ifndef PTSCOPE_PERFDATA_READER_H
#define PTSCOPE_PERFDATA_READER_H

#include <stdbool.h>
#include <zstd.h>

#include "base/arena.h"
#include "base/cursor.h"
#include "base/file.h"
#include "base/map.h"
#include "base/order.h"
#include "base/text.h"
#include "base/vec.h"
#include "bundle/bundle.h"
#include "perfdata/file.h"
#include "perfdata/format.h"
#include "perfdata/sample.h"

struct perf_reader {
    struct perf_file file; /* first, so that a pointer to it leads here */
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
    VEC(struct perf_embedded_file) files;
    struct text file_pieces; /* the start of the embedded file that is being read */
    const char *file_path;   /* its path */
    struct map ids;          /* to struct perf_id */
    struct cursor features[PERF_FEATURE_END];
    size_t mapping_count;
    uint64_t compressed_size;
    uint64_t expanded_size;

    VEC(struct perf_damage) damage;
    struct perf_damage ending; /* for a file that may lack its end; else it has no `what` */
    bool is_cut;               /* it does lack it */
    struct perf_file_options options;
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

/* Counts so many more MMAP records, and refuses a file that has too many. */
MUST_USE struct error *perf_reader_count_mappings(struct perf_reader *reader, size_t count);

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

/*
 * Maps a file, or what a pipe holds up to its end. "-" is standard input. Anything that does not
 * start as a perf.data or a bundle does is refused at once. `name` is for messages.
 */
MUST_USE struct error *perf_input_map(const char *path, const char *name,
                                      struct mapped_file *input);

/* Returns whether the bytes start as a perf.data does. */
bool perf_input_has_magic(const uint8_t *data, size_t size);

/*
 * Tells where records begin and end, and after damage where they begin again.
 *
 * The format has no checksums and no markers. While each record leads to another, all are taken on
 * trust. Where that chain breaks, the record before the break is examined, since the damage may
 * have begun inside it, and reading resumes only where several plausible records stand in a row.
 */

static inline bool is_known_record_type(uint32_t type)
{
    return (type >= PERF_RECORD_MMAP && type <= PERF_RECORD_AUX_OUTPUT_HW_ID) ||
           (type >= PERF_RECORD_USER_TYPE_START && type <= PERF_RECORD_COMPRESSED2);
}

/*
 * Steps over a record and its payload. Returns false if that is impossible; `record` then has
 * `data` only if all that is missing is the end of the payload.
 */
bool framing_take(const struct perf_reader *reader, struct cursor *cursor,
                  struct perf_record *record);

/* Returns whether the bytes could start a record, even of a later perf. Too few bytes could. */
bool framing_has_header(const struct perf_reader *reader, struct cursor cursor);

/* Returns false for a record of an unknown type, unless it is small or a known one follows it. */
bool framing_is_believable(const struct perf_reader *reader, const struct perf_record *record,
                           struct cursor rest);

/* Returns whether it is a sample whose fields end a word or more before it does. */
bool framing_is_overlong_sample(const struct perf_file *file, struct perf_record record);

/* Checks a record that no other follows: its size must suit it, and no hole may begin inside it. */
bool framing_is_intact(const struct perf_reader *reader, const struct perf_record *record,
                       bool zeros_follow);

/* Returns the first position from `from` on where records seem to start, or the range's end. */
size_t framing_resume(const struct perf_reader *reader, struct cursor range, size_t from);

/* Returns where records seem to start inside a trace that claims too many bytes, if they do. */
size_t framing_find_trace_end(const struct perf_reader *reader, struct cursor range, size_t start,
                              size_t claimed_end);

/*
 * Expands compressed records. Those of a file are one zstd stream, which cuts the records in it
 * anywhere. The stream has no checksums, and after a gap it may still yield bytes, but wrong ones.
 * So after any damage it is given up until a record starts a new frame.
 */

struct expander {
    ZSTD_DCtx *stream;
    struct text pending; /* the start of a record */
    uint64_t offset;     /* of the last record that was given */
    size_t least_hole;
    bool is_broken;
};

/* Adds to the reader the records that this one completes. */
MUST_USE struct error *expander_add(struct expander *expander, struct perf_reader *reader,
                                    const struct perf_record *record);

/* Says that records may have been lost here, so the stream must start again. */
void expander_break(struct expander *expander);

/* Reports a record that was left incomplete. */
void expander_finish(struct expander *expander, struct perf_reader *reader);

/* These turn what a big-endian machine wrote into what a little-endian one would have, in place. */

static inline void swap_bytes(uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < size / 2; i++) {
        uint8_t byte = bytes[i];
        bytes[i] = bytes[size - 1 - i];
        bytes[size - 1 - i] = byte;
    }
}

void swap_attr(struct perf_event_attr *attr);

/* Reorders the flags of a branch entry, whose bytes have been swapped already. */
uint64_t swap_branch_flags(uint64_t flags);

/* Swaps the header and the fields that the type fixes. `data` is a copy of the record's bytes. */
void swap_record(const struct perf_record *record, uint8_t *data);

/* Swaps what depends on the event: a sample, or another record's end. `data` is the record's. */
void swap_sample(const struct perf_file *file, const struct perf_record *record, uint8_t *data);

#endif
