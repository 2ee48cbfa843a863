/* The trace of one AUX ring: a CPU's or a thread's buffers in order, with overlaps removed. */
#ifndef PTSCOPE_MACHINE_STREAM_H
#define PTSCOPE_MACHINE_STREAM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "base/order.h"

/* A buffer is never empty. */
struct stream_buffer {
    const uint8_t *data;
    size_t size;
    uint64_t offset;     /* the sum of the sizes before it, which is what `psb offs` counts */
    uint64_t reference;  /* a TSC value from shortly after its end; may be 0 */
    bool consecutive;    /* it continues the buffer before it, with nothing lost */
    bool follows_damage; /* it would have, but for damage to the file */
    bool follows_loss;   /* it continues it, but the kernel dropped trace between them */
    bool follows_pause;  /* it continues it, but the recorder had tracing off to take a snapshot */
    bool is_torn;        /* damage took its end, so `reference` may be much later */
    uint16_t least_hole; /* 0 if it has no hole; else it may, and this is for find_hole() */
    /* For AUX data in a sample, these are the epoch before it and its thread, or else 0 and -1. */
    uint32_t sample_epoch;
    int32_t sample_pid;
    int32_t sample_tid;
};

struct stream {
    int32_t ring;
    int32_t cpu;         /* -1 for a thread's stream */
    int32_t tid;         /* as recorded; -1 if any thread can appear */
    uint32_t exit_epoch; /* just before the thread's EXIT record, else the last epoch */
    const struct stream_buffer *buffers;
    size_t buffer_count; /* at least one */
    uint64_t size;
};

/* Returns the buffer that holds the offset, or the last one. */
static inline const struct stream_buffer *stream_buffer_at(const struct stream *stream,
                                                           uint64_t offset)
{
    const struct stream_buffer *buffers = stream->buffers;
    return &buffers[PARTITION_POINT(i, stream->buffer_count, buffers[i].offset <= offset) - 1];
}

/*
 * Snapshots and AUX samples are copies of a ring, so each may begin with the end of the one before.
 * This finds where the new bytes start, as perf does: by the TSC of the earlier copy's last PSB+,
 * or in a trace with no TSC by the bytes themselves. The time is linear in the buffers' sizes.
 */

/* This describes the earlier buffer, which is examined once however many are compared with it. */
struct overlap_base {
    const uint8_t *data;
    size_t size; /* with TSC, without a last PSB+ that is cut short */
    bool by_tsc;
    bool has_anchor; /* whether it has a PSB+ with a TSC */
    uint64_t tsc;
    size_t tsc_position;
};

struct overlap {
    size_t skip;      /* the bytes to drop from the front of the later buffer; may be all */
    bool consecutive; /* the rest continues the earlier buffer */
};

struct overlap_base overlap_base_over(const uint8_t *data, size_t size, bool by_tsc);

MUST_USE struct error *overlap_find(const struct overlap_base *base, const uint8_t *data,
                                    size_t size, struct overlap *overlap);

#endif
