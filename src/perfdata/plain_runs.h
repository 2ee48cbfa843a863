/*
 * Lets several threads list a file's records, although each says where the next one starts.
 *
 * A plain record needs nothing but to be listed. Each thread guesses where records start in a slice
 * of the file, and counts a run of plain ones from there. The scan takes a run only if it arrives
 * exactly at its start, so a bad guess costs time, never correctness. It then leaves room for the
 * run's records, which the threads fill in later.
 */
#ifndef PTSCOPE_PERFDATA_PLAIN_RUNS_H
#define PTSCOPE_PERFDATA_PLAIN_RUNS_H

#include "perfdata/reader.h"

static ALWAYS_INLINE bool header_is_plain(struct perf_event_header header)
{
    bool is_kernels =
        header.type < PERF_RECORD_USER_TYPE_START && is_known_record_type(header.type);
    return header.size >= sizeof(header) &&
           (is_kernels || header.type == PERF_RECORD_FINISHED_ROUND);
}

static inline bool record_is_mapping(const struct perf_record *record)
{
    return record->type == PERF_RECORD_MMAP || record->type == PERF_RECORD_MMAP2;
}

/* Steps over a plain record that another follows, in a little-endian file, or returns false. */
static ALWAYS_INLINE bool take_plain_record(struct cursor *range, struct perf_record *record)
{
    enum {
        CACHE_LINE = 64,
        LEAD = 2048,
        MOST_PREFETCHED = 512,
    };
    struct perf_event_header header, next;
    const uint8_t *data = range->data + range->position;
    size_t left = cursor_left(range);
    if (left < sizeof(header))
        return false;
    memcpy(&header, data, sizeof(header));
    if (!header_is_plain(header) || left < header.size + sizeof(next))
        return false;
    memcpy(&next, data + header.size, sizeof(next));
    if (!header_is_plain(next))
        return false;

    /* Without this, each header would be a miss of the cache that the next must wait for. */
    size_t prefetched = left > LEAD + MOST_PREFETCHED ? MIN(header.size, MOST_PREFETCHED) : 0;
    for (size_t ahead = 0; ahead < prefetched; ahead += CACHE_LINE)
        __builtin_prefetch(data + LEAD + ahead);
    *record = (struct perf_record){data, header.type, header.misc, header.size,
                                   .offset = range->position};
    range->position += header.size;
    return true;
}

/* Start with `reader` set, and the rest as zeros. */
struct plain_runs {
    struct perf_reader *reader;
    struct cursor range;        /* Its position is where the first slice starts. */
    VEC(struct plain_run) runs; /* One for each slice. */
    size_t next;                /* The scan has taken or passed those before this, */
    size_t filled;              /* and those before this have their records. */
    size_t next_start;          /* The scan need not ask for a run before it is here. */
};

void plain_runs_deinit(struct plain_runs *runs);

/* Looks for runs in the rest of the range, if it is long enough and this has not been done. */
MUST_USE struct error *plain_runs_find(struct plain_runs *runs, struct cursor range);

/* Steps over the runs that the range's position leads to, and leaves room for their records. */
MUST_USE struct error *plain_runs_take(struct plain_runs *runs, struct cursor *range);

/* Fills in the records of the runs that were taken. Until then, nothing may read the records. */
void plain_runs_fill(struct plain_runs *runs);

#endif
