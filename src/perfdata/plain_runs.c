#include "perfdata/plain_runs.h"

#include "base/pool.h"

enum {
    /* A guess must lead through so many records. If it was wrong, it has likely met a true one. */
    PROBED_RECORDS = 4,
};

struct plain_run {
    size_t start; /* In the file. It is 0 if the slice has no run. */
    size_t end;
    size_t count;
    size_t mappings;
    size_t first_record;
    bool is_taken;
};

void plain_runs_deinit(struct plain_runs *runs)
{
    vec_deinit(&runs->runs);
}

/* Returns where a record seems to start, soon after the range's position, or 0. */
static size_t guess_start(struct cursor range, size_t slice_size)
{
    size_t last = MIN(range.position + MIN(slice_size, (size_t)UINT16_MAX), range.size);
    for (; range.position < last; range.position += PERF_RECORD_ALIGNMENT) {
        struct cursor probe = range;
        struct perf_record record;
        size_t count = 0;
        while (count < PROBED_RECORDS && take_plain_record(&probe, &record))
            count++;
        if (count == PROBED_RECORDS)
            return probe.position;
    }
    return 0;
}

static void find_run(void *context, size_t slice)
{
    const struct plain_runs *runs = context;
    size_t size = perf_slice_size(runs->reader->options);
    struct cursor range = runs->range;
    range.position += slice * size;
    size_t end = range.position + size;
    struct plain_run run = {.start = guess_start(range, size)};
    range.position = run.start;
    for (struct perf_record record;
         run.start && range.position < end && take_plain_record(&range, &record);) {
        run.count++;
        run.mappings += record_is_mapping(&record);
    }
    run.end = range.position;
    runs->runs.items[slice] = run;
}

struct error *plain_runs_find(struct plain_runs *runs, struct cursor range)
{
    struct perf_file_options options = runs->reader->options;
    size_t slices = cursor_left(&range) / perf_slice_size(options) + 1;
    if (runs->runs.count || options.workers < 2 || slices < 2)
        return NULL;
    TRY_ALLOC(vec_extend(&runs->runs, slices));
    runs->range = range;
    runs->next_start = 0;
    run_in_parallel(options.workers, slices, find_run, runs);
    return NULL;
}

struct error *plain_runs_take(struct plain_runs *runs, struct cursor *range)
{
    while (runs->next < runs->runs.count && runs->runs.items[runs->next].start < range->position)
        runs->next++;
    struct plain_run *run = runs->next < runs->runs.count ? &runs->runs.items[runs->next] : NULL;
    runs->next_start = run ? run->start : SIZE_MAX;
    if (!run || run->start != range->position)
        return NULL;

    struct perf_reader *reader = runs->reader;
    TRY(perf_reader_count_mappings(reader, run->mappings));
    TRY_ALLOC(vec_reserve(&reader->records, run->count));
    run->is_taken = true;
    run->first_record = reader->records.count;
    reader->records.count += run->count;
    range->position = run->end;
    runs->next++;
    return NULL;
}

static void fill_run(void *context, size_t index)
{
    const struct plain_runs *runs = context;
    const struct plain_run *run = &runs->runs.items[runs->filled + index];
    struct cursor range = runs->range;
    range.position = run->start;
    for (size_t i = 0; run->is_taken && i < run->count; i++) {
        struct perf_record *record = &runs->reader->records.items[run->first_record + i];
        /* Only a file that has changed since can fail here. A sample of no bytes is then dropped.
         */
        if (!take_plain_record(&range, record))
            *record =
                (struct perf_record){range.data, PERF_RECORD_SAMPLE, .offset = range.position};
    }
}

void plain_runs_fill(struct plain_runs *runs)
{
    run_in_parallel(runs->reader->options.workers, runs->next - runs->filled, fill_run, runs);
    runs->filled = runs->next;
}
