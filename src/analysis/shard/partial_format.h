/* What the writer and the reader of partial results agree on. */
#ifndef PTSCOPE_ANALYSIS_SHARD_PARTIAL_FORMAT_H
#define PTSCOPE_ANALYSIS_SHARD_PARTIAL_FORMAT_H

#include <stddef.h>
#include <stdint.h>

#define PARTIAL_MAGIC "ptscope partial\n"

enum {
    PARTIAL_MAGIC_SIZE = sizeof(PARTIAL_MAGIC) - 1,
    /* A change to the kinds and flags of moves and frames, or to the roles, needs a new one too. */
    PARTIAL_VERSION = 1,
};

/* FNV-1a, in 64 bits. A file ends with that of all before it, and names its recording by one. */
static inline uint64_t partial_hash(const void *data, size_t size)
{
    const uint8_t *bytes = data;
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ bytes[i]) * 0x100000001b3;
    return hash;
}

#endif
