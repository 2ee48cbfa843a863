#include "analysis/core/batch_view.h"

#include <string.h>

#include "base/order.h"

struct traced_thread *traced_thread_copy(const struct traced_thread *thread, struct arena *arena)
{
    struct traced_thread *copy = arena_copy(arena, thread, sizeof(*copy));
    if (copy)
        copy->name = arena_strndup(arena, thread->name, SIZE_MAX);
    return copy && copy->name ? copy : NULL;
}

void *traced_thread_enrol(struct map *threads, const struct traced_thread *like,
                          struct arena *arena, size_t size)
{
    struct traced_thread *thread = map_get_or_add(threads, like->key, arena, size);
    if (thread && !thread->name) {
        *thread = *like;
        thread->name = arena_strndup(arena, like->name, SIZE_MAX);
        thread->index = (uint32_t)threads->count - 1;
    }
    return thread && thread->name ? thread : NULL;
}

int traced_thread_compare(const struct traced_thread *a, const struct traced_thread *b)
{
    if (a->pid != b->pid)
        return COMPARE(a->pid, b->pid);
    return a->tid != b->tid ? COMPARE(a->tid, b->tid) : strcmp(a->name, b->name);
}
