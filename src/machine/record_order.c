#include "machine/record_order.h"

#include <assert.h>
#include <string.h>

#include "base/order.h"
#include "base/pool.h"
#include "machine/sideband.h"

/* At the end of each round perf delivers what is no later than all of the round before. */
struct rounds {
    uint64_t latest;
    uint64_t due;
    uint64_t delivered;
};

/* Some of the list, in order. */
struct sorted_slice {
    size_t start;
    size_t count;
    bool has_failed;
};

struct ordering {
    const struct perf_file *file;
    bool lists_rounds;
    bool has_times;
    size_t slice_size;
    struct timed_record *items; /* Each slice has room for all of its records. */
    struct sorted_slice *slices;
};

/* Merges two sorted ranges that lie side by side. It moves only the records where they overlap. */
static bool merge_ranges(struct timed_record *first, struct timed_record *middle,
                         const struct timed_record *end, record_list *spare)
{
    if (first == middle || middle == end || middle[-1].time <= middle->time)
        return true;
    first += PARTITION_POINT(i, (size_t)(middle - first), first[i].time <= middle->time);
    size_t count = (size_t)(middle - first);
    assert(count > 0);
    if (!vec_reserve(spare, count))
        return false;
    const struct timed_record *earlier = memcpy(spare->items, first, count * sizeof(*first));
    while (earlier < spare->items + count)
        *first++ = middle < end && middle->time < earlier->time ? *middle++ : *earlier++;
    return true;
}

/*
 * Sorts by time, and keeps equal times in the file's order. Records are out of order only within a
 * round or two, so this takes about linear time, where qsort() would be much of a file's opening.
 * Returns false if memory ran out.
 */
static bool sort_records(struct timed_record *items, size_t count)
{
    record_list spare = {0};
    bool has_room = true;
    for (size_t width = 1; width < count; width *= 2) {
        for (size_t middle = width; middle < count && has_room; middle += 2 * width) {
            has_room = merge_ranges(items + middle - width, items + middle,
                                    items + MIN(middle + width, count), &spare);
        }
    }
    vec_deinit(&spare);
    return has_room;
}

static void order_slice(void *context, size_t index)
{
    const struct ordering *ordering = context;
    size_t start = index * ordering->slice_size;
    size_t end = MIN(start + ordering->slice_size, ordering->file->record_count), count = 0;
    struct timed_record *items = ordering->items + start;
    struct rounds rounds = {0};
    for (size_t i = start; i < end; i++) {
        const struct perf_record *record = &ordering->file->records[i];
        if (likely(record->type < PERF_RECORD_USER_TYPE_START)) {
            uint64_t time = ordering->has_times && record->time != UINT64_MAX ? record->time : 0;
            rounds.latest = MAX(rounds.latest, time);
            items[count++] = (struct timed_record){time, record};
            continue;
        }
        /* perf acts on its own records as it reads them, so they follow what it has delivered. */
        bool ends_round = record->type == PERF_RECORD_FINISHED_ROUND;
        if (ends_round)
            rounds = (struct rounds){rounds.latest, rounds.latest, rounds.due};
        if (ends_round ? ordering->lists_rounds : record->type == PERF_RECORD_AUXTRACE_ERROR)
            items[count++] = (struct timed_record){rounds.delivered, record};
    }
    ordering->slices[index] = (struct sorted_slice){start, count, !sort_records(items, count)};
}

/* Closes the gaps between the slices, and merges them into the first. False if memory ran out. */
static bool join_slices(struct timed_record *items, struct sorted_slice *slices, size_t count)
{
    bool has_room = !slices->has_failed;
    for (struct sorted_slice *slice = slices + 1; slice < slices + count; slice++) {
        size_t start = slice[-1].start + slice[-1].count;
        if (start < slice->start)
            memmove(items + start, items + slice->start, slice->count * sizeof(*items));
        slice->start = start;
        has_room &= !slice->has_failed;
    }
    record_list spare = {0};
    for (size_t width = 1; width < count; width *= 2) {
        for (size_t i = width; i < count && has_room; i += 2 * width) {
            struct sorted_slice *left = &slices[i - width], *right = &slices[i];
            has_room = merge_ranges(items + left->start, items + right->start,
                                    items + right->start + right->count, &spare);
            left->count += right->count;
        }
    }
    vec_deinit(&spare);
    return has_room;
}

struct error *order_records(const struct perf_file *file, const struct recording_options *options,
                            record_list *records)
{
    if (!file->record_count)
        return NULL;
    TRY_ALLOC(vec_reserve(records, file->record_count));
    /* The place of an error depends on all the rounds before it. */
    bool is_one_slice =
        options->file.workers < 2 || perf_file_find_record(file, PERF_RECORD_AUXTRACE_ERROR);
    struct ordering ordering = {
        .file = file,
        .lists_rounds = options->keep_file_order,
        /* Where only samples have times, sorting would take them away from their mappings. */
        .has_times =
            !options->keep_file_order && file->event_count && file->events[0].attr.sample_id_all,
        .slice_size = is_one_slice ? file->record_count : perf_slice_records(options->file),
        .items = records->items,
    };
    size_t count = (file->record_count - 1) / ordering.slice_size + 1;
    TRY_ALLOC(ordering.slices = calloc(count, sizeof(*ordering.slices)));
    run_in_parallel(options->file.workers, count, order_slice, &ordering);
    bool has_room = join_slices(records->items, ordering.slices, count);
    records->count = ordering.slices->count;
    free(ordering.slices);
    return has_room ? NULL : error_no_memory();
}

struct sideband_slice {
    record_indexes indexes;
    bool has_failed;
};

struct sideband_search {
    const record_list *records;
    bool has_all_samples;
    size_t slice_size;
    struct sideband_slice *slices;
};

/* The last sample of a thread. It counts only until a record comes that may change a thread. */
struct last_sample {
    const struct perf_record *record;
    size_t index;
};

enum {
    RECENT_THREADS = 256
};

static bool says_the_same(const struct perf_record *a, const struct perf_record *b)
{
    return a->tid == b->tid && a->pid == b->pid && a->misc == b->misc;
}

static void search_slice(void *context, size_t index)
{
    const struct sideband_search *search = context;
    struct sideband_slice found = {0};
    struct last_sample recent[RECENT_THREADS] = {0};
    size_t start = index * search->slice_size, since = start;
    size_t end = MIN(start + search->slice_size, search->records->count);
    for (size_t i = start; i < end && !found.has_failed; i++) {
        const struct perf_record *record = search->records->items[i].record;
        if (record->type != PERF_RECORD_SAMPLE || search->has_all_samples) {
            since = i + 1;
        } else {
            uint32_t key = 2 * (uint32_t)record->tid + record_is_kernel(record);
            struct last_sample *last = &recent[key % RECENT_THREADS];
            if (likely(last->record && last->index >= since && says_the_same(last->record, record)))
                continue;
            *last = (struct last_sample){record, i};
        }
        found.has_failed = !vec_push(&found.indexes, i);
    }
    search->slices[index] = found;
}

struct error *list_sideband(const record_list *records, bool has_all_samples,
                            struct perf_file_options options, record_indexes *sideband)
{
    struct sideband_search search = {records, has_all_samples, perf_slice_records(options), NULL};
    size_t count = records->count / search.slice_size + 1;
    TRY_ALLOC(search.slices = calloc(count, sizeof(*search.slices)));
    run_in_parallel(options.workers, count, search_slice, &search);

    bool has_room = true;
    sideband->count = 0;
    for (struct sideband_slice *slice = search.slices; slice < search.slices + count; slice++) {
        has_room = has_room && !slice->has_failed && vec_reserve(sideband, slice->indexes.count);
        for (size_t i = 0; has_room && i < slice->indexes.count; i++)
            sideband->items[sideband->count++] = slice->indexes.items[i];
        vec_deinit(&slice->indexes);
    }
    free(search.slices);
    return has_room ? NULL : error_no_memory();
}
