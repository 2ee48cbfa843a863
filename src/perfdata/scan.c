/* Lists the records of a range, expanding compressed ones and stepping over damage. */
#include "base/limits.h"
#include "perfdata/plain_runs.h"
#include "perfdata/zeros.h"

struct scan {
    struct perf_reader *reader;
    struct cursor range;
    bool zeros_follow; /* the range */
    struct plain_runs runs;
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

struct error *perf_reader_count_mappings(struct perf_reader *reader, size_t count)
{
    reader->mapping_count += count;
    return count ? limit_check(reader->name, reader->mapping_count, MAX_MAPPINGS, "mappings")
                 : NULL;
}

struct error *perf_reader_add_record(struct perf_reader *reader, struct perf_record record)
{
    if (!is_known_record_type(record.type)) {
        reader->unknown_records++;
        return NULL;
    }
    TRY(perf_reader_count_mappings(reader, record_is_mapping(&record)));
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
    plain_runs_fill(&scan->runs);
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

/* Does what take_any_record() would, for as long as the records are plain. */
static struct error *take_plain_records(struct scan *scan)
{
    struct perf_reader *reader = scan->reader;
    /* After so many bytes of plain records, the rest of the range is likely to be of those too. */
    size_t convincing = scan->range.position + perf_slice_size(reader->options) / 16;
    for (struct perf_record record; take_plain_record(&scan->range, &record);) {
        TRY(perf_reader_count_mappings(reader, record_is_mapping(&record)));
        TRY_ALLOC(vec_push(&reader->records, record));
        if (unlikely(scan->range.position >= convincing)) {
            convincing = SIZE_MAX;
            TRY(plain_runs_find(&scan->runs, scan->range));
        }
        if (unlikely(scan->range.position >= scan->runs.next_start))
            TRY(plain_runs_take(&scan->runs, &scan->range));
    }
    return NULL;
}

static struct error *take_any_record(struct scan *scan)
{
    struct perf_record record;
    struct cursor rest = scan->range;
    bool is_whole = framing_take(scan->reader, &rest, &record);
    if (is_whole && framing_is_believable(scan->reader, &record, rest) && continues(scan, rest))
        return accept(scan, &record, rest.position);
    return recover(scan, &record, is_whole, rest);
}

static struct error *scan_records(struct scan *scan)
{
    while (cursor_left(&scan->range) > 0) {
        if (!scan->reader->file.is_swapped)
            TRY(take_plain_records(scan));
        TRY(take_any_record(scan));
    }
    plain_runs_fill(&scan->runs);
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
        .runs.reader = reader,
    };
    reader->ending.offset = records.size;
    struct error *error = scan_records(&scan);
    plain_runs_deinit(&scan.runs);
    if (reader->is_cut) {
        reader->ending.took_end = true;
        perf_reader_add_damage(reader, reader->ending);
        expander_break(&scan.expander);
    }
    expander_finish(&scan.expander, reader);
    return error;
}
