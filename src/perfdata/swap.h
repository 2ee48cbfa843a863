/* These turn what a big-endian machine wrote into what a little-endian one would have, in place. */
#ifndef PTSCOPE_PERFDATA_SWAP_H
#define PTSCOPE_PERFDATA_SWAP_H

#include "perfdata/file.h"

static inline void swap_bytes(uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < size / 2; i++) {
        uint8_t byte = bytes[i];
        bytes[i] = bytes[size - 1 - i];
        bytes[size - 1 - i] = byte;
    }
}

void swap_attr(struct perf_event_attr *attr);

/* Reorders the flags of a branch entry, whose bytes have been swapped already. */
uint64_t swap_branch_flags(uint64_t flags);

/* Swaps the header and the fields that the type fixes. `data` is a copy of the record's bytes. */
void swap_record(const struct perf_record *record, uint8_t *data);

/* Swaps what depends on the event: a sample, or another record's end. `data` is the record's. */
void swap_sample(const struct perf_file *file, const struct perf_record *record, uint8_t *data);

#endif
