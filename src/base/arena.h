/* An arena holds small allocations of one thread that are freed together. All zeros is empty. */
#ifndef PTSCOPE_BASE_ARENA_H
#define PTSCOPE_BASE_ARENA_H

#include <stddef.h>
#include <string.h>

#include "base/macros.h"

enum {
    ARENA_ALIGNMENT = 8
};

struct arena {
    struct arena_page *page;
    char *next;  /* the unused part of that page */
    size_t room; /* its size, which is aligned */
};

/* Does the work of arena_reserve() if the last page is too small. */
void *arena_reserve_on_new_page(struct arena *arena, size_t size);

/* Returns memory that is aligned for pointers and 64-bit values, or NULL if there is none. */
static inline void *arena_reserve(struct arena *arena, size_t size)
{
    if (unlikely(size > arena->room || !arena->page))
        return arena_reserve_on_new_page(arena, size);
    size = ROUND_UP(size, ARENA_ALIGNMENT);
    void *memory = arena->next;
    arena->next += size;
    arena->room -= size;
    return memory;
}

/* Does the same, but the memory is zeros. */
static inline void *arena_alloc(struct arena *arena, size_t size)
{
    void *memory = arena_reserve(arena, size);
    return memory ? memset(memory, 0, ROUND_UP(size, ARENA_ALIGNMENT)) : NULL;
}

void *arena_copy(struct arena *arena, const void *data, size_t size);

/* Copies at most `limit` characters, and terminates the copy. */
char *arena_strndup(struct arena *arena, const char *string, size_t limit);

/* Frees every allocation, but keeps a page for the next ones. */
void arena_clear(struct arena *arena);

void arena_deinit(struct arena *arena);

/*
 * Huge pages for large tables. On a short run, a fault for every 4 KiB costs more than all that is
 * done with the table, and in a virtual machine so do the misses of the TLB.
 */

enum {
    HUGE_PAGE_SIZE = 2 << 20
};

/* Allocates memory that will all be used, aligned to a cache line at least. free() frees it. */
void *huge_alloc(size_t size);

/* Works as calloc() does, but writes every page now, so that a first read does not fault too. */
void *huge_calloc(size_t count, size_t size);

/* Asks the kernel to back any memory with huge pages. The kernel may ignore that. */
void huge_advise(void *memory, size_t size);

#endif
