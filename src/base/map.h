/*
 * A hash map from any 64-bit key to a non-NULL pointer. All zeros is an empty map. To visit
 * every entry, loop over `slots` and skip the NULL values.
 */
#ifndef PTSCOPE_BASE_MAP_H
#define PTSCOPE_BASE_MAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/arena.h"
#include "base/macros.h"
#include "base/vec.h"

struct map_slot {
    uint64_t key;
    void *value;
};

struct map {
    struct map_slot *slots;
    size_t count;
    size_t capacity;
};

/* Returns NULL if the key is absent. */
void *map_get(const struct map *map, uint64_t key);

/* Adds a value, or replaces the key's. Returns false if memory ran out. */
MUST_USE bool map_put(struct map *map, uint64_t key, void *value);

/* Returns the key's value, which starts as `size` zeros from the arena, or NULL without memory. */
void *map_get_or_add(struct map *map, uint64_t key, struct arena *arena, size_t size);

void map_deinit(struct map *map);

/* Every bit of the result depends on every bit of the value (SplitMix64's finaliser). */
static inline uint64_t hash_u64(uint64_t value)
{
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
    value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
    return value ^ (value >> 31);
}

/* This hash is only for tables in memory, since its values may change between releases. */
uint64_t hash_bytes(const void *data, size_t size);

/* An interner keeps one copy of each distinct object. All zeros is an empty interner. */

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
