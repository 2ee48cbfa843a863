/* What the writer and the reader of partial results agree on. */
#ifndef PTSCOPE_ANALYSIS_SHARD_PARTIAL_FORMAT_H
#define PTSCOPE_ANALYSIS_SHARD_PARTIAL_FORMAT_H

#include "base/map.h"

#define PARTIAL_MAGIC "ptscope partial\n"

enum {
    PARTIAL_MAGIC_SIZE = sizeof(PARTIAL_MAGIC) - 1,
    /* A change to the kinds and flags of moves and frames, or to the roles, needs a new one too. */
    PARTIAL_VERSION = 1,
};

/* Of all that comes before it, at the end of the file: FNV-1a, in 64 bits. */
static inline uint64_t partial_checksum(const void *data, size_t size)
{
    return hash_bytes(data, size);
}

#endif
