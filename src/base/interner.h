/* An interner keeps one copy of each distinct object. All zeros is an empty interner. */
#ifndef PTSCOPE_BASE_INTERNER_H
#define PTSCOPE_BASE_INTERNER_H

#include "base/arena.h"
#include "base/map.h"
#include "base/vec.h"

struct interner {
    VEC(void *) objects; /* in the order that they came */
    struct map by_hash;
    struct arena arena;
};

/*
 * Returns the kept object with the same key, which is a copy of this one if there was none. The key
 * is the bytes from `key_offset` to `size`, so it must have no padding. Returns NULL if memory ran
 * out.
 */
void *intern(struct interner *interner, const void *object, size_t key_offset, size_t size);

void interner_deinit(struct interner *interner);

#endif
