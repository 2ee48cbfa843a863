/*
 * One version of an address space. It is immutable, and NULL is the empty space, so two versions
 * are the same exactly when their pointers are.
 */
#ifndef PTSCOPE_MACHINE_SPACE_H
#define PTSCOPE_MACHINE_SPACE_H

#include "image/dso.h"

struct space;

struct mapping {
    uint64_t start;
    uint64_t end;
    uint64_t offset; /* the dso offset of `start` */
    struct dso *dso;
    /*
     * The bytes from `start` on where they are not the dso's: patched kernel text or generated
     * code. They may run past `end`, for an instruction that straddles it.
     */
    struct code_bytes patch;
};

static inline uint64_t mapping_offset(const struct mapping *mapping, uint64_t address)
{
    return address - mapping->start + mapping->offset;
}

/* Returns the mapping at an address, or NULL. The mapping lives as long as the recording. */
const struct mapping *space_find(const struct space *space, uint64_t address);

/* Returns the lowest mapping that starts at or after `address`, or NULL. */
const struct mapping *space_find_next(const struct space *space, uint64_t address);

/* Returns the code from `address` on, which must lie in the mapping. It may run past its end. */
struct code_bytes mapping_code(const struct mapping *mapping, uint64_t address);

#endif
