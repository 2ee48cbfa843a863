#include "analysis/thread.h"

#include <string.h>

#include "base/order.h"

struct traced_thread *traced_thread_copy(const struct traced_thread *thread, struct arena *arena)
{
    struct traced_thread *copy = arena_copy(arena, thread, sizeof(*copy));
    if (copy)
        copy->name = arena_strndup(arena, thread->name, SIZE_MAX);
    return copy && copy->name ? copy : NULL;
}

int traced_thread_compare(const struct traced_thread *a, const struct traced_thread *b)
{
    if (a->pid != b->pid)
        return COMPARE(a->pid, b->pid);
    return a->tid != b->tid ? COMPARE(a->tid, b->tid) : strcmp(a->name, b->name);
}
