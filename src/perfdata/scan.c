/* Lists the records of a range, expanding compressed ones and stepping over damage. */
#include "base/limits.h"
#include "perfdata/reader.h"
#include "perfdata/zeros.h"

struct scan {
    struct perf_reader *reader;
    struct cursor range;
    bool zeros_follow; /* the range */
    size_t prefetched; /* how far into the range */
    struct expander expander;
};

static struct error *read_attr_record(struct perf_reader *reader, struct cursor body)
{
    struct cursor fields = body;
    cursor_u32(&fields);
    size_t size = perf_reader_value(reader, &fields, sizeof(uint32_t));
    size = size ? size : PERF_ATTR_SIZE_VER0;
    const uint8_t *attr = cursor_bytes(&body, size);
    if (attr && size >= PERF_ATTR_SIZE_VER0)
        return perf_reader_add_event(reader, cursor_over(attr, size), body);
    perf_reader_skip_bytes(reader, DAMAGED_EVENTS, body.data, body.size);
    return NULL;
}

/* Takes from a record, still in the file's byte order, what a header would otherwise hold. */
static struct error *read_header_record(struct perf_reader *reader,
                                        const struct perf_record *record)
{
    struct cursor body = perf_record_body(record);
    switch (record->type) {
    case PERF_RECORD_HEADER_ATTR:
        return reader->file.is_pipe ? read_attr_record(reader, body) : NULL;
    case PERF_RECORD_HEADER_BUILD_ID:
        return perf_reader_add_build_id(reader, record->misc, body);
    case PERF_RECORD_HEADER_TRACING_DATA:
        perf_reader_add_feature(reader, PERF_FEATURE_TRACING_DATA,
                                cursor_over(record->payload, record->payload_size));
        return NULL;
    case PERF_RECORD_HEADER_FEATURE: {
        uint64_t id = perf_reader_value(reader, &body, sizeof(id));
        perf_reader_add_feature(reader, id,
                                cursor_over(body.data + body.position, cursor_left(&body)));
        return NULL;
    }
    case PERF_RECORD_AUXTRACE_INFO:
        reader->file.features.has_auxtrace = true;
        return NULL;
    default:
        return NULL;
    }
}

struct error *perf_reader_add_record(struct perf_reader *reader, struct perf_record record)
{
    if (!is_known_record_type(record.type)) {
        reader->unknown_records++;
        return NULL;
    }
    if (record.type == PERF_RECORD_MMAP || record.type == PERF_RECORD_MMAP2)
        TRY(limit_check(reader->name, ++reader->mapping_count, MAX_MAPPINGS, "mappings"));
    TRY(read_header_record(reader, &record));
    if (reader->file.is_swapped) {
        uint8_t *copy = arena_copy(&reader->arena, record.data, record.size);
        TRY_ALLOC(copy);
        swap_record(&record, copy);
        record.data = copy;
    }
    return vec_push(&reader->records, record) ? NULL : error_no_memory();
}

static struct error *accept(struct scan *scan, const struct perf_record *record, size_t end)
{
    scan->range.position = end;
    if (record->type == PERF_RECORD_COMPRESSED || record->type == PERF_RECORD_COMPRESSED2)
        return expander_add(&scan->expander, scan->reader, record);
    return perf_reader_add_record(scan->reader, *record);
}

/* Skips to where records resume. What is skipped at the end of a cut file is part of the cut. */
static void skip_damage(struct scan *scan, size_t start, size_t resumption)
{
    struct perf_reader *reader = scan->reader;
    scan->range.position = resumption;
    expander_break(&scan->expander);
    if (resumption < scan->range.size || !reader->ending.what) {
        perf_reader_skip(reader, DAMAGED, start, resumption - start);
    } else {
        reader->ending.offset = start;
        reader->ending.size = resumption - start;
        reader->is_cut = true;
    }
}

/* Handles a trace that no record follows. It may be cut, meet a hole, or claim too many bytes. */
static struct error *recover_trace(struct scan *scan, struct perf_record record, bool is_whole,
                                   bool zeros_follow)
{
    size_t start = record.offset + record.size;
    size_t claimed_end = start + record.payload_size;
    size_t end = framing_find_trace_end(scan->reader, scan->range, start, claimed_end);
    if (end < claimed_end) {
        perf_reader_skip(scan->reader, DAMAGED, record.offset, 0);
        record.payload_size = end - start;
        return accept(scan, &record, end);
    }

    if (zeros_follow || !is_whole)
        record.payload_size -= count_trailing_zeros(record.payload, record.payload_size);
    TRY(accept(scan, &record, end));
    if (start + record.payload_size < end || !is_whole) {
        skip_damage(scan, start + record.payload_size,
                    framing_resume(scan->reader, scan->range, end));
    }
    return NULL;
}

/* Handles a record that is broken, or after which nothing at `rest` could be a record. */
static struct error *recover(struct scan *scan, const struct perf_record *record, bool is_whole,
                             struct cursor rest)
{
    struct perf_reader *reader = scan->reader;
    if (!reader->file.event_count)
        TRY(perf_reader_index_events(reader));

    struct cursor next = rest;
    bool zeros_follow = cursor_left(&rest) ? cursor_u32(&next) == 0 : scan->zeros_follow;
    if (record->data && framing_is_intact(reader, record, zeros_follow)) {
        if (record->type == PERF_RECORD_AUXTRACE)
            return recover_trace(scan, *record, is_whole, zeros_follow);
        if (is_whole)
            return accept(scan, record, rest.position);
    }
    size_t end = scan->range.size;
    bool is_last = reader->ending.what && is_known_record_type(record->type) &&
                   record->size > end - record->offset;
    skip_damage(scan, record->offset,
                is_last ? end : framing_resume(reader, scan->range, record->offset + 1));
    return NULL;
}

/* Returns whether the chain of records goes on, or ends in good order. */
static bool continues(const struct scan *scan, struct cursor rest)
{
    if (!cursor_left(&rest))
        return !scan->zeros_follow;
    struct perf_record next;
    return likely(framing_has_header(scan->reader, rest)) ||
           (framing_take(scan->reader, &rest, &next) &&
            framing_is_believable(scan->reader, &next, rest));
}

/* Each header says where the next one is, so without this each would be a miss of the cache. */
static void read_ahead(struct scan *scan)
{
    enum {
        CACHE_LINE = 64,
        LEAD = 2048,
        STEP = 512,
    };
    size_t start = MAX(scan->prefetched, scan->range.position + LEAD - STEP);
    size_t end = MIN(scan->range.position + LEAD, scan->range.size);
    for (scan->prefetched = start; scan->prefetched < end; scan->prefetched += CACHE_LINE)
        __builtin_prefetch(scan->range.data + scan->prefetched);
}

/* Does what the loop below would for a whole sample that another follows, in a native file. */
static ALWAYS_INLINE bool take_plain_sample(struct scan *scan)
{
    struct perf_reader *reader = scan->reader;
    struct cursor *range = &scan->range;
    struct perf_event_header header, next;
    const uint8_t *data = range->data + range->position;
    if (reader->file.is_swapped || cursor_left(range) < UINT16_MAX + sizeof(next))
        return false;
    memcpy(&header, data, sizeof(header));
    memcpy(&next, data + header.size, sizeof(next));
    if (header.type != PERF_RECORD_SAMPLE || next.type != PERF_RECORD_SAMPLE ||
        MIN(header.size, next.size) < sizeof(header) || !vec_reserve(&reader->records, 1))
        return false;
    reader->records.items[reader->records.count++] = (struct perf_record){
        data, header.type, header.misc, header.size, .offset = range->position};
    range->position += header.size;
    return true;
}

static struct error *scan_records(struct scan *scan)
{
    while (cursor_left(&scan->range) > 0) {
        struct perf_record record;
        struct cursor rest = scan->range;
        read_ahead(scan);
        if (take_plain_sample(scan))
            continue;
        bool is_whole = framing_take(scan->reader, &rest, &record);
        if (is_whole && framing_is_believable(scan->reader, &record, rest) && continues(scan, rest))
            TRY(accept(scan, &record, rest.position));
        else
            TRY(recover(scan, &record, is_whole, rest));
    }
    return NULL;
}

struct error *perf_reader_scan(struct perf_reader *reader, const struct mapped_file *input,
                               struct cursor records)
{
    struct cursor after = cursor_over(input->data, input->size);
    after.position = records.size;
    struct scan scan = {
        .reader = reader,
        .range = records,
        .zeros_follow = cursor_u64(&after) == 0 && !after.overrun,
    };
    reader->ending.offset = records.size;
    struct error *error = scan_records(&scan);
    if (reader->is_cut) {
        reader->ending.took_end = true;
        perf_reader_add_damage(reader, reader->ending);
        expander_break(&scan.expander);
    }
    expander_finish(&scan.expander, reader);
    return error;
}
