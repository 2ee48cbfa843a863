#include "base/map.h"

#include <stdlib.h>

#include "base/cursor.h"

enum {
    FIRST_CAPACITY = 16
};

/* Returns the key's slot, or the free one where it belongs. At least half of the slots are free. */
static struct map_slot *find_slot(const struct map *map, uint64_t key)
{
    size_t mask = map->capacity - 1;
    size_t index = hash_u64(key) & mask;
    while (map->slots[index].value && map->slots[index].key != key)
        index = (index + 1) & mask;
    return &map->slots[index];
}

static bool grow(struct map *map)
{
    struct map larger = {.count = map->count};
    larger.capacity = map->capacity ? map->capacity * 2 : FIRST_CAPACITY;
    larger.slots = huge_calloc(larger.capacity, sizeof(*larger.slots));
    if (!larger.slots)
        return false;
    for (size_t i = 0; i < map->capacity; i++) {
        if (map->slots[i].value)
            *find_slot(&larger, map->slots[i].key) = map->slots[i];
    }
    free(map->slots);
    *map = larger;
    return true;
}

void *map_get(const struct map *map, uint64_t key)
{
    return map->count ? find_slot(map, key)->value : NULL;
}

bool map_put(struct map *map, uint64_t key, void *value)
{
    if (map->count * 2 >= map->capacity && !grow(map))
        return false;
    struct map_slot *slot = find_slot(map, key);
    map->count += !slot->value;
    *slot = (struct map_slot){key, value};
    return true;
}

void *map_get_or_add(struct map *map, uint64_t key, struct arena *arena, size_t size)
{
    void *value = map_get(map, key);
    if (value)
        return value;
    value = arena_alloc(arena, size);
    return value && map_put(map, key, value) ? value : NULL;
}

void map_deinit(struct map *map)
{
    free(map->slots);
    *map = (struct map){0};
}

uint64_t hash_bytes(const void *data, size_t size)
{
    const uint8_t *bytes = data;
    uint64_t hash = hash_u64(size);
    for (; size >= sizeof(hash); bytes += sizeof(hash), size -= sizeof(hash))
        hash = hash_u64(hash ^ load_le(bytes, sizeof(hash)));
    return size ? hash_u64(hash ^ load_le(bytes, size)) : hash;
}
