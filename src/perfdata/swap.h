/* Turns what a big-endian machine wrote into what a little-endian one would have, in place. */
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

/* The flags of a branch entry, after their bytes were swapped. */
uint64_t swap_branch_flags(uint64_t flags);

/* The header and the fields that the type fixes. `data` is a copy of the record's. */
void swap_record(const struct perf_record *record, uint8_t *data);

/* What depends on the event: a sample, or the end of another record. `data` is the record's. */
void swap_sample(const struct perf_file *file, const struct perf_record *record, uint8_t *data);

#endif
