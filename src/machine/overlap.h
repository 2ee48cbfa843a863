/*
 * Snapshots and AUX samples are copies of a ring, so each may begin with the end of the one before.
 * This finds where the new bytes start, as perf does: by the TSC of the earlier copy's last PSB+,
 * or in a trace with no TSC by the bytes themselves. The time is linear in the buffers' sizes.
 */
#ifndef PTSCOPE_MACHINE_OVERLAP_H
#define PTSCOPE_MACHINE_OVERLAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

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
