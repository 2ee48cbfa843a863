/* Lists the records of a range, expanding compressed ones and stepping over damage. */
#include <zstd.h>

#include "base/text.h"
#include "perfdata/reader.h"
#include "perfdata/swap.h"

enum {
    LAST_KERNEL_TYPE = PERF_RECORD_AUX_OUTPUT_HW_ID,
    /* After damage, this many records in a row are taken to be no accident. */
    CONVINCING_RUN = 4,
    /* Compressed records may grow to this many times their size, plus the allowance. */
    MAX_EXPANSION = 1000,
    EXPANSION_ALLOWANCE = 64 << 20,
};

/* The compressed records of a file are one stream, which cuts the records in it anywhere. */
struct expander {
    ZSTD_DCtx *stream;
    struct text pending;
    uint64_t room;
    bool broken;
};

static bool is_known_type(uint32_t type)
{
    return (type >= PERF_RECORD_MMAP && type <= LAST_KERNEL_TYPE) ||
           (type >= PERF_RECORD_USER_TYPE_START && type <= PERF_RECORD_COMPRESSED2);
}

/*
 * Steps over a record and its payload. Returns false if that is impossible; `record` then has
 * `data` only if all that is missing is the end of the payload.
 */
static bool take_record(const struct reader *reader, struct cursor *cursor,
                        struct perf_record *record)
{
    struct cursor fields = *cursor;
    *record = (struct perf_record){.offset = cursor->position};
    record->type = (uint32_t)reader_value(reader, &fields, sizeof(record->type));
    record->misc = (uint16_t)reader_value(reader, &fields, sizeof(record->misc));
    record->size = (uint16_t)reader_value(reader, &fields, sizeof(record->size));
    if (record->size < sizeof(struct perf_event_header) || record->size > cursor_left(cursor))
        return false;

    fields.size = cursor->position + record->size;
    uint64_t payload_size = 0;
    if (record->type == PERF_RECORD_AUXTRACE)
        payload_size = reader_value(reader, &fields, sizeof(uint64_t));
    else if (record->type == PERF_RECORD_HEADER_TRACING_DATA)
        payload_size = reader_value(reader, &fields, sizeof(uint32_t));

    record->data = cursor_bytes(cursor, record->size);
    record->payload_size = MIN(payload_size, cursor_left(cursor));
    if (record->type == PERF_RECORD_AUXTRACE || payload_size)
        record->payload = cursor_bytes(cursor, record->payload_size);
    return record->payload_size == payload_size;
}

/* Whether `count` known records follow, or fewer that end exactly where the range does. */
static bool records_follow(const struct reader *reader, struct cursor cursor, unsigned count)
{
    for (; count > 0 && cursor_left(&cursor) > 0; count--) {
        struct perf_record record;
        if (!take_record(reader, &cursor, &record) || !is_known_type(record.type))
            return false;
    }
    return true;
}

static struct error *read_attr_record(struct reader *reader, struct cursor body)
{
    struct cursor fields = body;
    cursor_u32(&fields);
    size_t size = reader_value(reader, &fields, sizeof(uint32_t));
    size = size ? size : PERF_ATTR_SIZE_VER0;
    const uint8_t *attr = cursor_bytes(&body, size);
    if (attr && size >= PERF_ATTR_SIZE_VER0)
        return reader_add_event(reader, cursor_over(attr, size), body);
    reader_report_damage(reader, "has a damaged event");
    return NULL;
}

/* Takes from a record, still in the file's byte order, what a header would otherwise hold. */
static struct error *read_header_record(struct reader *reader, const struct perf_record *record)
{
    struct cursor body = perf_record_body(record);
    switch (record->type) {
    case PERF_RECORD_HEADER_ATTR:
        return reader->file.is_pipe ? read_attr_record(reader, body) : NULL;
    case PERF_RECORD_HEADER_BUILD_ID:
        return reader_add_build_id(reader, record->misc, body);
    case PERF_RECORD_HEADER_TRACING_DATA:
        reader_add_feature(reader, PERF_FEATURE_TRACING_DATA,
                           cursor_over(record->payload, record->payload_size));
        return NULL;
    case PERF_RECORD_HEADER_FEATURE: {
        uint64_t id = reader_value(reader, &body, sizeof(id));
        reader_add_feature(reader, id, cursor_over(body.data + body.position, cursor_left(&body)));
        return NULL;
    }
    case PERF_RECORD_AUXTRACE_INFO:
        reader->file.features.has_auxtrace = true;
        return NULL;
    default:
        return NULL;
    }
}

static struct error *add_record(struct reader *reader, struct perf_record record)
{
    if (!is_known_type(record.type)) {
        reader->unknown_records++;
        return NULL;
    }
    TRY(read_header_record(reader, &record));
    if (reader->swapped) {
        uint8_t *copy = arena_copy(&reader->arena, record.data, record.size);
        if (!copy)
            return error_no_memory();
        swap_record(&record, copy);
        record.data = copy;
    }
    return vec_push(&reader->records, record) ? NULL : error_no_memory();
}

/* Moves the whole records that are pending to lasting memory, and lists them. */
static struct error *add_expanded(struct reader *reader, struct text *pending, uint64_t offset)
{
    struct perf_record record;
    struct cursor cursor = cursor_over(pending->data, pending->size);
    size_t size = 0;
    while (take_record(reader, &cursor, &record))
        size = cursor.position;

    cursor = cursor_over(arena_copy(&reader->arena, pending->data, size), size);
    if (!cursor.data)
        return error_no_memory();
    while (take_record(reader, &cursor, &record)) {
        record.offset = offset;
        TRY(add_record(reader, record));
    }
    pending->size -= size;
    memmove(pending->data, pending->data + size, pending->size);
    return NULL;
}

static struct error *expand(struct reader *reader, struct expander *expander,
                            const struct perf_record *record)
{
    struct cursor body = perf_record_body(record);
    size_t size = record->type == PERF_RECORD_COMPRESSED2
                      ? reader_value(reader, &body, sizeof(uint64_t))
                      : cursor_left(&body);
    ZSTD_inBuffer input = {cursor_bytes(&body, size), size, 0};
    expander->broken |= body.overrun;
    expander->room += (uint64_t)record->size * MAX_EXPANSION;
    if (!expander->stream)
        expander->stream = ZSTD_createDCtx();

    for (bool more = true; more && !expander->broken;) {
        ZSTD_outBuffer output = {.size = ZSTD_DStreamOutSize()};
        output.dst = text_reserve(&expander->pending, output.size);
        if (!output.dst || !expander->stream)
            return error_no_memory();
        expander->broken = ZSTD_isError(ZSTD_decompressStream(expander->stream, &output, &input));
        if (output.pos > expander->room)
            return error_create("%s expands to over %d times its size", reader->name,
                                MAX_EXPANSION);
        expander->room -= output.pos;
        expander->pending.size += output.pos;
        TRY(add_expanded(reader, &expander->pending, record->offset));
        /* Only damage leaves more pending than a record can hold. */
        expander->broken |= expander->pending.size > PERF_RECORD_MAX_SIZE;
        more = input.pos < input.size || output.pos == output.size;
    }
    if (expander->broken)
        reader_report_damage(reader, "has damaged compressed data at offset %#zx",
                             (size_t)record->offset);
    return NULL;
}

/* The first place after `position` where records seem to start again, or the end. */
static size_t find_next_run(const struct reader *reader, struct cursor range, size_t position)
{
    range.position = position + 1;
    while (!records_follow(reader, range, CONVINCING_RUN))
        range.position++;
    return range.position;
}

static struct error *recover(struct reader *reader, struct cursor *range,
                             const struct perf_record *record)
{
    bool is_torn = (reader->cut || reader->file.is_pipe) && is_known_type(record->type) &&
                   record->size >= sizeof(struct perf_event_header);
    if (is_torn) {
        reader_report_damage(reader, "is cut short");
        range->position = range->size;
        /* The intact start of a trace is worth having. */
        return record->data && record->type == PERF_RECORD_AUXTRACE ? add_record(reader, *record)
                                                                    : NULL;
    }

    range->position = find_next_run(reader, *range, record->offset);
    if (cursor_left(range) == 0)
        reader_report_damage(reader, "is damaged or cut short at offset %#zx",
                             (size_t)record->offset);
    else
        reader_report_damage(reader, "is damaged at offset %#zx", (size_t)record->offset);
    return NULL;
}

/* An unknown type is new, rather than noise, if it is small or a known record follows. */
static bool is_believable(const struct reader *reader, const struct perf_record *record,
                          const struct cursor *rest)
{
    return is_known_type(record->type) || (record->type > 0 && record->type <= UINT8_MAX) ||
           records_follow(reader, *rest, 1);
}

static struct error *scan(struct reader *reader, struct cursor *range, struct expander *expander)
{
    while (cursor_left(range) > 0) {
        struct perf_record record;
        if (!take_record(reader, range, &record) || !is_believable(reader, &record, range))
            TRY(recover(reader, range, &record));
        else if (record.type == PERF_RECORD_COMPRESSED || record.type == PERF_RECORD_COMPRESSED2)
            TRY(expand(reader, expander, &record));
        else
            TRY(add_record(reader, record));
    }
    if (expander->pending.size > 0)
        reader_report_damage(reader, "ends inside a compressed record");
    return NULL;
}

struct error *reader_scan(struct reader *reader, struct cursor records)
{
    struct expander expander = {.room = EXPANSION_ALLOWANCE};
    struct error *error = scan(reader, &records, &expander);
    ZSTD_freeDCtx(expander.stream);
    text_deinit(&expander.pending);
    return error;
}
