#include "perfdata/reader.h"

#include "perfdata/sample.h"
#include "perfdata/zeros.h"

enum {
    HEADER_SIZE = sizeof(struct perf_event_header),
    WORD = sizeof(uint64_t),
    /* After damage, this many records in a row are taken to be no accident. */
    CONVINCING_RUN = 3,
    /* Inside a trace it takes more, since packets with small payloads look like headers. */
    CONVINCING_RUN_IN_TRACE = 8,
    /* A record's end is compared with those of a few records of its type, among the last ones. */
    PEERS = 4,
    PEER_DISTANCE = 256,
    LONGEST_COMPARED_END = 256,
};

/* This limits the bytes between a record's header and its origin. Other types have no limit. */
static const struct body_size {
    uint8_t least;
    bool is_exact;
} body_sizes[PERF_RECORD_COMPRESSED2 + 1] = {
    [PERF_RECORD_MMAP] = {40, false},
    [PERF_RECORD_LOST] = {16, true},
    [PERF_RECORD_COMM] = {16, false},
    [PERF_RECORD_EXIT] = {24, true},
    [PERF_RECORD_THROTTLE] = {24, true},
    [PERF_RECORD_UNTHROTTLE] = {24, true},
    [PERF_RECORD_FORK] = {24, true},
    [PERF_RECORD_READ] = {16, false},
    [PERF_RECORD_MMAP2] = {72, false},
    [PERF_RECORD_AUX] = {24, true},
    [PERF_RECORD_ITRACE_START] = {8, true},
    [PERF_RECORD_LOST_SAMPLES] = {8, true},
    [PERF_RECORD_SWITCH] = {0, true},
    [PERF_RECORD_SWITCH_CPU_WIDE] = {8, true},
    [PERF_RECORD_NAMESPACES] = {16, false},
    [PERF_RECORD_KSYMBOL] = {24, false},
    [PERF_RECORD_BPF_EVENT] = {16, true},
    [PERF_RECORD_CGROUP] = {16, false},
    [PERF_RECORD_TEXT_POKE] = {16, false},
    [PERF_RECORD_AUX_OUTPUT_HW_ID] = {8, true},
    [PERF_RECORD_FINISHED_ROUND] = {0, true},
    [PERF_RECORD_AUXTRACE] = {sizeof(struct perf_auxtrace), true},
    [PERF_RECORD_FINISHED_INIT] = {0, true},
};

static struct perf_record take_header(const struct perf_reader *reader, struct cursor *cursor)
{
    struct perf_record record = {.offset = cursor->position};
    record.type = (uint32_t)perf_reader_value(reader, cursor, sizeof(record.type));
    record.misc = (uint16_t)perf_reader_value(reader, cursor, sizeof(record.misc));
    record.size = (uint16_t)perf_reader_value(reader, cursor, sizeof(record.size));
    return record;
}

bool framing_take(const struct perf_reader *reader, struct cursor *cursor,
                  struct perf_record *record)
{
    struct cursor fields = *cursor;
    *record = take_header(reader, &fields);
    if (record->size < HEADER_SIZE || record->size > cursor_left(cursor))
        return false;

    fields.size = cursor->position + record->size;
    uint64_t payload_size = 0;
    if (record->type == PERF_RECORD_AUXTRACE)
        payload_size = perf_reader_value(reader, &fields, sizeof(uint64_t));
    else if (record->type == PERF_RECORD_HEADER_TRACING_DATA)
        payload_size = perf_reader_value(reader, &fields, sizeof(uint32_t));

    record->data = cursor_bytes(cursor, record->size);
    record->payload_size = MIN(payload_size, cursor_left(cursor));
    if (record->type == PERF_RECORD_AUXTRACE || payload_size)
        record->payload = cursor_bytes(cursor, record->payload_size);
    return record->payload_size == payload_size;
}

bool framing_has_header(const struct perf_reader *reader, struct cursor cursor)
{
    struct perf_record header = take_header(reader, &cursor);
    return cursor.overrun ||
           (header.size >= HEADER_SIZE && header.type > 0 && header.type <= UINT8_MAX);
}

bool framing_is_believable(const struct perf_reader *reader, const struct perf_record *record,
                           struct cursor rest)
{
    if (record->type <= UINT8_MAX)
        return record->type > 0;
    struct perf_record next;
    return !cursor_left(&rest) ||
           (framing_take(reader, &rest, &next) && is_known_record_type(next.type));
}

/* Returns the size of the sample_id_all fields at a record's end, or -1 if it has no event. */
static ssize_t find_origin_size(const struct perf_file *file, const struct perf_record *record)
{
    struct perf_sample sample;
    struct error *error = perf_sample_parse(file, record, &sample);
    error_destroy(error);
    return error                                ? -1
           : record->type == PERF_RECORD_SAMPLE ? 0
                                                : (ssize_t)perf_origin_size(sample.event);
}

static bool can_parse(const struct perf_reader *reader)
{
    return !reader->file.is_swapped && reader->events.count > 0 &&
           reader->file.event_count == reader->events.count;
}

bool perf_record_is_plausible(const struct perf_file *file, const struct perf_record *record)
{
    struct body_size expected = body_sizes[record->type];
    ssize_t size = record->size - HEADER_SIZE;
    if (record->type >= PERF_RECORD_USER_TYPE_START) {
        if (record->misc && record->type != PERF_RECORD_HEADER_BUILD_ID)
            return false;
    } else if ((record->misc & PERF_RECORD_MISC_CPUMODE_MASK) > PERF_RECORD_MISC_GUEST_USER) {
        return false;
    } else if (file) {
        ssize_t origin_size = find_origin_size(file, record);
        if (origin_size < 0)
            return false;
        size -= origin_size;
    } else {
        expected.is_exact = false;
    }
    return expected.is_exact ? size == expected.least : size >= expected.least;
}

static bool is_plausible(const struct perf_reader *reader, const struct perf_record *record)
{
    return perf_record_is_plausible(can_parse(reader) ? &reader->file : NULL, record);
}

bool framing_is_overlong_sample(const struct perf_file *file, struct perf_record record)
{
    if (record.type != PERF_RECORD_SAMPLE || record.size < HEADER_SIZE + WORD)
        return false;
    record.size -= WORD;
    return find_origin_size(file, &record) >= 0;
}

static size_t count_final_zeros(const struct perf_record *record)
{
    size_t size = MIN(record->size - (size_t)HEADER_SIZE, LONGEST_COMPARED_END);
    return count_trailing_zeros(record->data + record->size - size, size);
}

/* Many intact records end in zeros, so this compares the record with others of its type. */
static bool ends_in_hole(const struct perf_reader *reader, const struct perf_record *record)
{
    size_t zeros = count_final_zeros(record);
    size_t into_sector = (record->offset + record->size) % LOST_SECTOR_SIZE;
    if (into_sector >= WORD && into_sector <= zeros)
        return true;

    size_t usual = 0, peers = 0;
    size_t count = reader->records.count;
    for (size_t back = 1; back <= MIN(count, PEER_DISTANCE) && peers < PEERS; back++) {
        const struct perf_record *other = &reader->records.items[count - back];
        if (other->type == record->type && !reader->file.is_swapped) {
            size_t own = count_final_zeros(other);
            usual = MAX(usual, own);
            peers++;
        }
    }
    return peers ? zeros > usual : zeros >= WORD;
}

bool framing_is_intact(const struct perf_reader *reader, const struct perf_record *record,
                       bool zeros_follow)
{
    if (!is_known_record_type(record->type) || !is_plausible(reader, record) ||
        (can_parse(reader) && framing_is_overlong_sample(&reader->file, *record)))
        return false;
    return !(zeros_follow && !record->payload && ends_in_hole(reader, record));
}

/* Returns whether enough plausible records start here. Fewer will do at the end of the range. */
static bool starts_run(const struct perf_reader *reader, struct cursor cursor, int length)
{
    struct perf_record record;
    bool is_whole = framing_take(reader, &cursor, &record);
    if (!record.data || !is_known_record_type(record.type) || !is_plausible(reader, &record))
        return false;
    /* Where records are compressed, one of the kernel's may be part of a block that zstd stored. */
    if (reader->compressed_size && record.type < PERF_RECORD_USER_TYPE_START)
        return false;
    for (int count = 1; is_whole && count < length; count++) {
        if (cursor_left(&cursor) < HEADER_SIZE)
            return true;
        is_whole = framing_take(reader, &cursor, &record);
        if (!is_known_record_type(record.type) || record.size < HEADER_SIZE ||
            (record.data && length > CONVINCING_RUN && !is_plausible(reader, &record)))
            return false;
    }
    /* Any four bytes would pass for the size of tracing data that was cut. */
    return is_whole || (reader->ending.what && record.type != PERF_RECORD_HEADER_TRACING_DATA);
}

static size_t find_run(const struct perf_reader *reader, struct cursor range, size_t from,
                       size_t limit, int length)
{
    for (range.position = from; range.position < limit; range.position++) {
        /* No type is 0, so all zeros can be skipped, except those that start a big-endian type. */
        size_t zeros = count_leading_zeros(range.data + range.position, limit - range.position);
        range.position += zeros - MIN(zeros, sizeof(uint32_t));
        struct cursor type = range;
        if (is_known_record_type((uint32_t)perf_reader_value(reader, &type, sizeof(uint32_t))) &&
            starts_run(reader, range, length))
            return range.position;
    }
    return limit;
}

size_t framing_resume(const struct perf_reader *reader, struct cursor range, size_t from)
{
    return find_run(reader, range, from, range.size, CONVINCING_RUN);
}

size_t framing_find_trace_end(const struct perf_reader *reader, struct cursor range, size_t start,
                              size_t claimed_end)
{
    return find_run(reader, range, start, claimed_end, CONVINCING_RUN_IN_TRACE);
}
