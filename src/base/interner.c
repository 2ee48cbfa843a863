#include "base/map.h"

#include <string.h>

struct entry {
    struct entry *next; /* with the same hash */
    size_t size;
    char object[];
};

void *intern(struct interner *interner, const void *object, size_t key_offset, size_t size)
{
    const char *key = (const char *)object + key_offset;
    uint64_t hash = hash_bytes(key, size - key_offset);
    struct entry *first = map_get(&interner->by_hash, hash);
    for (struct entry *entry = first; entry; entry = entry->next) {
        if (entry->size == size && memcmp(entry->object + key_offset, key, size - key_offset) == 0)
            return entry->object;
    }

    struct entry *entry = arena_alloc(&interner->arena, sizeof(*entry) + size);
    if (!entry || !vec_push(&interner->objects, entry->object))
        return NULL;
    entry->next = first;
    entry->size = size;
    memcpy(entry->object, object, size);
    return map_put(&interner->by_hash, hash, entry) ? entry->object : NULL;
}

void interner_deinit(struct interner *interner)
{
    vec_deinit(&interner->objects);
    map_deinit(&interner->by_hash);
    arena_deinit(&interner->arena);
}
