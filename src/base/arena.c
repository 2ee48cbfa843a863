#include "base/arena.h"

#include <stdint.h>
#include <stdlib.h>

enum {
    SMALLEST_PAGE = 1 << 10,
    LARGEST_PAGE = 1 << 20,
};

struct arena_page {
    struct arena_page *previous;
    size_t size;
    char data[];
};

void *arena_reserve_on_new_page(struct arena *arena, size_t size)
{
    if (size > SIZE_MAX / 2)
        return NULL;
    size = ROUND_UP(size, ARENA_ALIGNMENT);
    size_t page_size = arena->page ? MIN(arena->page->size * 2, LARGEST_PAGE) : SMALLEST_PAGE;
    page_size = MAX(page_size, size);
    struct arena_page *page = malloc(sizeof(*page) + page_size);
    if (!page)
        return NULL;
    *page = (struct arena_page){arena->page, page_size};
    *arena = (struct arena){page, page->data + size, page_size - size};
    return page->data;
}

void *arena_copy(struct arena *arena, const void *data, size_t size)
{
    void *copy = arena_reserve(arena, size);
    return copy && size ? memcpy(copy, data, size) : copy;
}

char *arena_strndup(struct arena *arena, const char *string, size_t limit)
{
    size_t length = strnlen(string, limit);
    char *copy = arena_alloc(arena, length + 1);
    return copy ? memcpy(copy, string, length) : NULL;
}

static void free_pages(struct arena_page *page)
{
    while (page) {
        struct arena_page *previous = page->previous;
        free(page);
        page = previous;
    }
}

void arena_clear(struct arena *arena)
{
    if (arena->page) {
        free_pages(arena->page->previous);
        arena->page->previous = NULL;
        arena->next = arena->page->data;
        arena->room = arena->page->size;
    }
}

void arena_deinit(struct arena *arena)
{
    free_pages(arena->page);
    *arena = (struct arena){0};
}
