#include "perfdata/reader.h"

#include <zstd_errors.h>

#include "base/limits.h"
#include "perfdata/zeros.h"

#define DAMAGED_STREAM "damaged in its compressed records"

static struct error *spend(struct perf_reader *reader, uint64_t bytes)
{
    reader->expanded_size += bytes;
    if (reader->expanded_size <= EXPANSION_ALLOWANCE + reader->compressed_size * MAX_EXPANSION)
        return NULL;
    return error_create("%s expands to over %d times its size, which is the limit", reader->name,
                        MAX_EXPANSION);
}

/* Copies the whole records that are pending to the reader's memory, and lists them. */
static struct error *add_pending(struct expander *expander, struct perf_reader *reader)
{
    struct text *pending = &expander->pending;
    struct perf_record record;
    struct cursor cursor = cursor_over(pending->data, pending->size);
    size_t size = 0;
    while (framing_take(reader, &cursor, &record) && record.type > 0) {
        size = cursor.position;
        TRY(spend(reader, sizeof(record) + record.size + record.payload_size));
    }

    cursor = cursor_over(arena_copy(&reader->arena, pending->data, size), size);
    TRY_ALLOC(cursor.data);
    while (framing_take(reader, &cursor, &record)) {
        record.offset = expander->offset;
        TRY(perf_reader_add_record(reader, record));
    }
    pending->size -= size;
    memmove(pending->data, pending->data + size, pending->size);
    return NULL;
}

static struct error *expand(struct expander *expander, struct perf_reader *reader,
                            ZSTD_inBuffer *input)
{
    for (bool more = true; more;) {
        ZSTD_outBuffer output = {.size = ZSTD_DStreamOutSize()};
        output.dst = text_reserve(&expander->pending, output.size);
        TRY_ALLOC(output.dst);
        size_t result = ZSTD_decompressStream(expander->stream, &output, input);
        if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation)
            return error_no_memory();
        if (!ZSTD_isError(result)) {
            expander->pending.size += output.pos;
            TRY(add_pending(expander, reader));
        }
        /* Only damage leaves more pending than a record can hold. */
        if (ZSTD_isError(result) || expander->pending.size > PERF_RECORD_MAX_SIZE)
            expander_break(expander);
        more = !expander->is_broken && (input->pos < input->size || output.pos == output.size);
    }
    return NULL;
}

/*
 * Returns the shortest run of zeros that counts as a hole. A hole among a block's literals expands
 * to wrong records, with no error. But zstd does store some zeros as they are, if they follow much
 * that is random, as in a copy of memory.
 */
static size_t choose_least_hole(const struct perf_reader *reader)
{
    vec_for_each (event, &reader->events) {
        if (event->attr.sample_type & (PERF_SAMPLE_STACK_USER | PERF_SAMPLE_AUX | PERF_SAMPLE_RAW))
            return LOST_PAGE_SIZE;
    }
    return LOST_SECTOR_SIZE;
}

struct error *expander_add(struct expander *expander, struct perf_reader *reader,
                           const struct perf_record *record)
{
    struct cursor body = perf_record_body(record);
    size_t size = record->type == PERF_RECORD_COMPRESSED2
                      ? perf_reader_value(reader, &body, sizeof(uint64_t))
                      : cursor_left(&body);
    const uint8_t *data = cursor_bytes(&body, size);
    if (!expander->stream)
        expander->stream = ZSTD_createDCtx();
    TRY_ALLOC(expander->stream);

    if (!expander->least_hole)
        expander->least_hole = choose_least_hole(reader);
    if (!data || find_zero_run(data, size, expander->least_hole).start < size) {
        expander_break(expander);
    } else if (expander->is_broken && size >= sizeof(uint32_t) &&
               load_le(data, sizeof(uint32_t)) == ZSTD_MAGICNUMBER) {
        expander->is_broken =
            ZSTD_isError(ZSTD_DCtx_reset(expander->stream, ZSTD_reset_session_only));
    }
    expander->offset = record->offset;
    reader->compressed_size += record->size;
    if (!expander->is_broken)
        TRY(expand(expander, reader, &(ZSTD_inBuffer){data, size, 0}));
    if (expander->is_broken)
        perf_reader_skip(reader, DAMAGED_STREAM, record->offset, record->size);
    return NULL;
}

void expander_break(struct expander *expander)
{
    expander->is_broken = true;
    expander->pending.size = 0;
}

void expander_finish(struct expander *expander, struct perf_reader *reader)
{
    if (expander->pending.size > 0)
        perf_reader_skip(reader, DAMAGED_STREAM, expander->offset, expander->pending.size);
    ZSTD_freeDCtx(expander->stream);
    text_deinit(&expander->pending);
}
