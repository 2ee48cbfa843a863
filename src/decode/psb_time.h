/* Finds a time in a stream without decoding it, by the TSC that each PSB+ restates. */
#ifndef PTSCOPE_DECODE_PSB_TIME_H
#define PTSCOPE_DECODE_PSB_TIME_H

#include "decode/period.h"
#include "decode/reader.h"

/* The ticks in the PSB+ at `offset`, or NEVER. */
uint64_t stream_psb_time(const struct stream *stream, unsigned errata, uint64_t offset);

/* The last PSB from `offset` on whose time is before `ticks`, or NO_OFFSET. */
uint64_t stream_find_psb_before(const struct stream *stream, unsigned errata, uint64_t offset,
                                uint64_t ticks);

#endif
