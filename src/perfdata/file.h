/*
 * Reads perf.data: its events, its features and its records.
 *
 * An open file is immutable and may be shared by threads. Every pointer that it hands out stays
 * valid until it is destroyed. Records come out little-endian and uncompressed, but unaligned.
 * Each of the kernel's records is known to parse as a sample of one of the events.
 */
#ifndef PTSCOPE_PERFDATA_FILE_H
#define PTSCOPE_PERFDATA_FILE_H

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/cursor.h"
#include "base/error.h"
#include "base/file.h"
#include "perfdata/damage.h"
#include "perfdata/format.h"

struct bundle;

/* These are the types of the records that the perf tool adds to the kernel's. */
enum {
    PERF_RECORD_USER_TYPE_START = 64,
    PERF_RECORD_HEADER_ATTR = 64,
    PERF_RECORD_HEADER_EVENT_TYPE = 65,
    PERF_RECORD_HEADER_TRACING_DATA = 66,
    PERF_RECORD_HEADER_BUILD_ID = 67,
    PERF_RECORD_FINISHED_ROUND = 68,
    PERF_RECORD_ID_INDEX = 69,
    PERF_RECORD_AUXTRACE_INFO = 70,
    PERF_RECORD_AUXTRACE = 71,
    PERF_RECORD_AUXTRACE_ERROR = 72,
    PERF_RECORD_THREAD_MAP = 73,
    PERF_RECORD_CPU_MAP = 74,
    PERF_RECORD_STAT_CONFIG = 75,
    PERF_RECORD_STAT = 76,
    PERF_RECORD_STAT_ROUND = 77,
    PERF_RECORD_EVENT_UPDATE = 78,
    PERF_RECORD_TIME_CONV = 79,
    PERF_RECORD_HEADER_FEATURE = 80,
    PERF_RECORD_COMPRESSED = 81,
    PERF_RECORD_FINISHED_INIT = 82,
    PERF_RECORD_COMPRESSED2 = 83,
};

enum {
    BUILD_ID_MAX_SIZE = 20
};

struct build_id {
    uint8_t size; /* 0 if there is none */
    uint8_t bytes[BUILD_ID_MAX_SIZE];
};

struct perf_build_id {
    const char *path;
    struct build_id id;
    bool is_kernel;
};

/* Hashes of the parts of an ELF file that decide what a trace of it says. */
struct fingerprint {
    uint64_t code;
    uint64_t names; /* of the symbols in .symtab; 0 if the file is stripped */
};

/* Whether two files differ in their code or names. All zeros is a file of which nothing is known.
 */
static inline bool fingerprints_conflict(struct fingerprint a, struct fingerprint b)
{
    return (a.code && b.code && a.code != b.code) || (a.names && b.names && a.names != b.names);
}

/*
 * What ptscope's recorder found at a path that was mapped. A build id cannot say this much: a file
 * may have none, and keeps its own when it is patched or its functions are renamed. These entries
 * lie among the build ids, with a CPU mode that makes other readers skip them;
 * docs/integrators/formats.md has the layout. The entry of a perf map has only `time_ns`, which is
 * when its process started.
 */
struct perf_file_version {
    const char *path;
    uint16_t number; /* counts the files that have had the path; their MMAP2 records have it too */
    struct build_id build_id;
    struct build_id contents; /* a hash of the whole file, which names its copy in the cache */
    struct fingerprint fingerprint;
    int64_t time_ns;     /* when the file was last written, since 1970 */
    uint64_t valid_from; /* a mapping before this time was of contents that are lost; may be 0 */
};

/* How the recorded command ended, which no record of the kernel's says. It too is such an entry. */
struct perf_command_end {
    int32_t pid;    /* 0 if it is not known */
    int32_t status; /* as wait() gives it */
};

/* A file that is kept in the recording, in pieces that are such entries too. */
struct perf_embedded_file {
    const char *path;
    const uint8_t *data;
    size_t size;
};

struct perf_event {
    struct perf_event_attr attr; /* cut or zero-extended to our size */
    const char *name;            /* as perf prints it; never NULL */
    const uint64_t *ids;
    size_t id_count;
};

/* A group is a run of events. Groups do not overlap, and come in the order of their leaders. */
struct perf_group {
    const char *name; /* may be NULL */
    uint32_t leader;  /* an index */
    uint32_t count;   /* the leader included */
};

/* An id names one opened instance of an event. Without ID_INDEX, the last three members are -1. */
struct perf_id {
    const struct perf_event *event;
    int32_t ring;
    int32_t cpu;
    int32_t tid;
};

struct perf_record {
    const uint8_t *data; /* from the header on */
    uint32_t type;
    uint16_t misc;
    uint16_t size;
    const uint8_t *payload; /* the bytes after an AUXTRACE record, which `size` leaves out */
    uint64_t payload_size;
    uint64_t offset; /* in the file, for messages */
    uint64_t time;   /* for the kernel's records, as perf_sample_parse() gives it */
    int32_t pid;     /* likewise */
    int32_t tid;
};

/* A loop that parses many records has them fetched into the cache this many ahead. */
enum {
    RECORD_PREFETCH_LEAD = 16
};

static inline void perf_record_prefetch(const struct perf_record *record)
{
    if (!record->size)
        return;
    __builtin_prefetch(record->data);
    __builtin_prefetch(record->data + MIN(record->size, 64));
}

/* A piece is an intact part of an AUXTRACE record's trace. It cuts no packet, and is not empty. */
struct perf_trace_piece {
    const struct perf_record *record;
    struct perf_auxtrace fields; /* `size` and `offset` are the piece's own */
    const uint8_t *data;
    bool follows_gap; /* damage took trace between this piece and the one before it in its ring */
    bool is_torn;     /* damage took the end of its record's trace */
    uint16_t least_hole; /* 0 if it was searched for holes; else the argument for find_hole() */
};

/* Returns a cursor over a record, placed after its header. */
static inline struct cursor perf_record_body(const struct perf_record *record)
{
    size_t start = sizeof(struct perf_event_header);
    return (struct cursor){record->data, record->size, MIN(start, record->size), false};
}

/* The strings are NULL where the file lacks the feature. */
struct perf_features {
    const char *arch;
    const char *cpuid;
    const char *cpu_description;
    const char *os_release;
    const struct perf_build_id *build_ids;
    size_t build_id_count;
    const struct perf_file_version *versions;
    size_t version_count;
    struct perf_command_end command_end;
    const struct perf_embedded_file *files; /* only those that are whole, sorted by path */
    size_t file_count;
    bool has_auxtrace;
    const uint8_t *tracing_data;
    size_t tracing_data_size;
    const struct perf_group *groups;
    size_t group_count;
    /* These are indexed by id, and in the file's byte order. An absent one has NULL as `data`. */
    struct cursor bodies[PERF_FEATURE_END];
    size_t table_end; /* the offset after the table that follows the records; 0 if there is none */
    bool are_damaged; /* some are, so the bodies that were not parsed are in doubt */
};

#define PERF_MAIN_PART "data"

enum {
    PERF_KERNEL_PART_COUNT = 3 /* kallsyms, modules and kcore, in kcore_dir */
};

/* A part is one of the files that a recording is made of. */
struct perf_part {
    const char *name; /* as in the directory form: "data", "data.0" or "kcore_dir/kcore" */
    const char *path; /* for messages */
    struct mapped_file bytes;
    bool has_records;
};

struct perf_file {
    const char *path;
    const char *directory;         /* for the directory form, else NULL */
    const struct bundle *bundle;   /* if `path` is one, else NULL */
    const char *origin;            /* the main part's path, before any bundling; only to show */
    int64_t modified;              /* and when it was written, in seconds since 1970 */
    const struct perf_part *parts; /* those with records first */
    size_t part_count;
    bool is_pipe;
    struct perf_section data; /* as the header gives it; zeros for a pipe */
    bool is_swapped;          /* it is big-endian */
    const struct perf_event *events;
    size_t event_count;
    const struct perf_record *records; /* in file order */
    size_t record_count;
    const struct perf_record *first_of_type[PERF_RECORD_COMPRESSED2 + 1]; /* or NULL */
    const struct perf_trace_piece *pieces;                                /* in file order */
    size_t piece_count;
    struct perf_features features;
    const struct perf_damage *damage; /* in file order */
    size_t damage_count;
    bool lacks_end;       /* some of that damage took the last records */
    bool inherits_damage; /* some was done to an earlier file; an OVF then stands for each hole */
};

/* Opens a file, a directory or a bundle. "-" reads standard input. */
MUST_USE struct error *perf_file_open(const char *path, const struct notes *notes,
                                      struct perf_file **file);

/* Opens a recording that the caller has open as `fd`, and keeps open. */
MUST_USE struct error *perf_file_open_on(int fd, const char *name, const struct notes *notes,
                                         struct perf_file **file);

/* With all zeros, a file is opened as by perf_file_open(). */
struct perf_file_options {
    bool is_thorough; /* all of the trace is searched for holes, which is else left to decoding */
    unsigned workers; /* how many threads may read its records */
    uint64_t slice_size; /* about how many bytes of those one reads at a time, or 0 to choose */
};

/* Returns that size, in whole words. No result depends on it. */
static inline size_t perf_slice_size(struct perf_file_options options)
{
    uint64_t size = MIN(MAX(options.slice_size ?: 8 << 20, 512U), 1U << 30);
    return size - size % PERF_RECORD_ALIGNMENT;
}

/* Returns about how many records a slice has. */
static inline size_t perf_slice_records(struct perf_file_options options)
{
    return perf_slice_size(options) / 128;
}

MUST_USE struct error *perf_file_open_with(const char *path, struct perf_file_options options,
                                           const struct notes *notes, struct perf_file **file);

void perf_file_destroy(struct perf_file *file);

/* Returns the recording's copy of the file that had a path, or NULL. */
const struct perf_embedded_file *perf_features_find_file(const struct perf_features *features,
                                                         const char *path);

/* Returns the first record of a type, or NULL. */
const struct perf_record *perf_file_find_record(const struct perf_file *file, uint32_t type);

/* Returns the next record of the same type, or NULL. */
const struct perf_record *perf_file_next_record(const struct perf_file *file,
                                                const struct perf_record *record);

/* Returns whether a record's size and flags suit its type, and its event if `file` is not NULL. */
bool perf_record_is_plausible(const struct perf_file *file, const struct perf_record *record);

/* Takes a feature's next string. If that is damaged, returns NULL and marks the cursor overrun. */
const char *perf_feature_string(struct cursor *body, bool is_swapped);

/* Returns NULL if no event has the id. */
const struct perf_id *perf_file_find_id(const struct perf_file *file, uint64_t id);

/* Returns the group that the event at an index leads, which may be of that event alone. */
struct perf_group perf_file_group_at(const struct perf_file *file, size_t event);

/* Returns the part that holds a byte, or NULL if the byte was decompressed or swapped. */
const struct perf_part *perf_file_part_at(const struct perf_file *file, const uint8_t *data);

/* Describes bytes that are skipped, with the name of their file and their offset in it. */
struct perf_damage perf_file_damage_at(const struct perf_file *file, const char *what,
                                       const uint8_t *data, size_t size);

/* Lets the kernel reclaim the pages of a range that has been used. It stays readable. */
void perf_file_release(const struct perf_file *file, const uint8_t *data, size_t size);

enum {
    PERF_EVENT_NAME_SIZE = 64
};

/* Writes an event's modifiers, such as ":u", ":uH" or "", and returns `buffer`. */
const char *perf_event_modifiers(const struct perf_event_attr *attr, char buffer[static 16]);

/* Returns perf's name for an event that a file does not name, such as "cycles:u" or "raw 0x1a8". */
const char *perf_event_default_name(const struct perf_event_attr *attr,
                                    char buffer[static PERF_EVENT_NAME_SIZE]);

#endif
