/* A sample with a copy of a stack or of a trace is large enough to have a whole hole in it. */
#include "perfdata/build.h"
#include "perfdata/reader.h"
#include "perfdata/zeros.h"

/* Keeps the trace after the last hole, which is what led up to the sample. */
static bool shorten_trace(struct perf_reader *reader, struct perf_record *record,
                          struct perf_sample sample, size_t *skipped)
{
    struct perf_array *trace = &sample.aux;
    /* Zeros at the start are no hole, since the ring may not have been full. */
    size_t start = count_leading_zeros(trace->data, trace->count);
    size_t kept_from = 0;
    for (size_t from = start; from < trace->count;) {
        struct zero_run hole =
            find_zero_run(trace->data + from, trace->count - from, LOST_PAGE_SIZE);
        from += hole.end;
        kept_from = from < trace->count ? from : kept_from;
    }
    *skipped = kept_from / PERF_RECORD_ALIGNMENT * PERF_RECORD_ALIGNMENT;
    if (!*skipped)
        return true;

    *trace = (struct perf_array){trace->data + *skipped, trace->count - *skipped};
    struct text rebuilt = {0};
    build_sample(&rebuilt, &sample, record->misc);
    record->data = rebuilt.failed ? NULL : arena_copy(&reader->arena, rebuilt.data, rebuilt.size);
    record->size = (uint16_t)rebuilt.size;
    text_deinit(&rebuilt);
    reader->lacks_memory |= !record->data;
    return record->data;
}

bool perf_reader_mend_sample(struct perf_reader *reader, struct perf_record *record,
                             const struct perf_sample *sample, size_t *skipped)
{
    *skipped = 0;
    if (likely(record->size < LOST_PAGE_SIZE) || record->type != PERF_RECORD_SAMPLE)
        return true;
    /* A hole that starts among the fields makes the sizes there 0. */
    if (find_zero_run(record->data, record->size, LOST_PAGE_SIZE).start < record->size &&
        framing_is_overlong_sample(&reader->file, *record))
        return false;
    return shorten_trace(reader, record, *sample, skipped);
}
