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

#endif
