/*
 * One buffer that the kernel fills: a ring of records, and perhaps an AUX ring of trace beside it.
 *
 * The kernel moves a head, and the reader a tail. A ring that is mapped read-only has no tail: the
 * kernel overwrites its oldest bytes, which is what snapshots and AUX samples want.
 */
#ifndef PTSCOPE_RECORD_KERNEL_RING_H
#define PTSCOPE_RECORD_KERNEL_RING_H

#include <linux/perf_event.h>
#include <sys/uio.h>

#include "base/error.h"
#include "base/text.h"
#include "perfdata/pt_info.h"

struct ring {
    int cpu; /* -1 for a thread's ring */
    int tid;
    bool is_backward; /* its records are overwritten, and run from the newest to the oldest */
    int fd;
    struct perf_event_mmap_page *page; /* NULL until it is mapped */
    const uint8_t *data;
    uint64_t data_size;
    uint64_t data_read;

    const uint8_t *trace; /* NULL without an AUX ring */
    uint64_t trace_size;
    uint64_t trace_read; /* a position in all that the ring ever held */
    struct text witness; /* for snapshots: the bytes before `trace_read`, as they were */
};

/* A run of trace, which is in two pieces if it wraps. */
struct trace_span {
    uint64_t position;
    uint64_t size;
    struct iovec pieces[2];
};

/* These two return 0 or an errno, for the caller to explain. */
MUST_USE int ring_map(struct ring *ring, int fd, uint64_t size);
MUST_USE int ring_map_trace(struct ring *ring, int fd, uint64_t size, bool overwrites);

void ring_deinit(struct ring *ring);

/* Replaces `records` with those that are new, and gives their room back to the kernel. */
MUST_USE struct error *ring_take_records(struct ring *ring, struct text *records);

/* The trace that is new. Release it once it is saved. */
struct trace_span ring_peek_trace(const struct ring *ring);
void ring_release_trace(struct ring *ring, const struct trace_span *span);

/*
 * At most `limit` bytes that end with the newest, or none if nothing is new since the last
 * snapshot. The tracer must be off until they are saved.
 */
MUST_USE struct error *ring_snapshot(struct ring *ring, uint64_t limit, uint64_t psb_period,
                                     struct trace_span *span);

/* False if the kernel's clock does not follow from the TSC, as in many virtual machines. */
bool ring_read_clock(const struct ring *ring, struct time_conversion *clock);

/* Returns the first timestamp from which a snapshot can be decoded, or 0. */
uint64_t trace_span_first_tsc(const struct trace_span *span);

#endif
