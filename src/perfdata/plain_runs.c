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

static size_t slice_start(const struct plain_runs *runs, size_t slice)
{
    return runs->range.position + slice * perf_slice_size(runs->reader->options);
}

/* Counts the plain records from the range's position on that start before `end`, into a run. */
static void count_records(struct cursor *range, size_t end, struct plain_run *run)
{
    for (struct perf_record record; range->position < end && take_plain_record(range, &record);) {
        run->count++;
        run->mappings += record_is_mapping(&record);
    }
}

static void find_run(void *context, size_t slice)
{
    const struct plain_runs *runs = context;
    struct cursor range = runs->range;
    range.position = slice_start(runs, slice);
    struct plain_run run = {.start = guess_start(range, perf_slice_size(runs->reader->options))};
    range.position = run.start;
    if (run.start)
        count_records(&range, slice_start(runs, slice + 1), &run);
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

/* Takes a run, and the few records before it, if those lead from the range's position to it. */
static struct error *try_run(struct perf_reader *reader, struct plain_run *run,
                             struct cursor *range)
{
    struct cursor ahead = *range;
    count_records(&ahead, run->start, run);
    if (ahead.position != run->start)
        return NULL;
    TRY(perf_reader_count_mappings(reader, run->mappings));
    TRY_ALLOC(vec_reserve(&reader->records, run->count));
    run->is_taken = true;
    run->start = range->position;
    run->first_record = reader->records.count;
    reader->records.count += run->count;
    range->position = run->end;
    return NULL;
}

struct error *plain_runs_take(struct plain_runs *runs, struct cursor *range)
{
    while (runs->next < runs->runs.count && slice_start(runs, runs->next) <= range->position)
        TRY(try_run(runs->reader, &runs->runs.items[runs->next++], range));
    runs->next_start = runs->next < runs->runs.count ? slice_start(runs, runs->next) : SIZE_MAX;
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
        /* This fails only if the file has changed since. An empty sample is dropped later. */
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
