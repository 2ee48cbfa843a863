/*
 * The executable memory of the cache. Code goes into a region near its own address where possible,
 * so that an operand relative to RIP needs only a new displacement. The caller holds the lock.
 */
#ifndef PTSCOPE_TRACER_REGIONS_H
#define PTSCOPE_TRACER_REGIONS_H

#include "emit.h"

struct region {
    struct emitter out;
    uint8_t *start;
    struct block **blocks; /* in the order of their code */
    size_t block_count;
};

/* One with room for a block of the code at the address. NULL if there is no memory. */
struct region *regions_choose(uint64_t address);

/* Whether an edge or a pad still fits. */
bool region_has_room(const struct region *region);

/* The one that holds a translated address, or NULL. It needs no lock. */
const struct region *regions_find(uint64_t code);

void regions_release(void);

#endif
