/* An arena holds small allocations of one thread that are freed together. All zeros is empty. */
#ifndef PTSCOPE_BASE_ARENA_H
#define PTSCOPE_BASE_ARENA_H

#include <stddef.h>

struct arena {
    struct arena_page *page;
    size_t used;
};

/* Returns zeros that are aligned for pointers and 64-bit values, or NULL if memory ran out. */
void *arena_alloc(struct arena *arena, size_t size);

void *arena_copy(struct arena *arena, const void *data, size_t size);

/* Copies at most `limit` characters, and terminates the copy. */
char *arena_strndup(struct arena *arena, const char *string, size_t limit);

/* Frees every allocation, but keeps a page for the next ones. */
void arena_clear(struct arena *arena);

void arena_deinit(struct arena *arena);

#endif
