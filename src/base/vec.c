#include "base/vec.h"

#include <string.h>

#include "base/arena.h"

enum {
    FIRST_CAPACITY = 8
};

bool vec_grow(void *items_address, size_t *capacity, size_t count, size_t extra, size_t item_size)
{
    size_t needed;
    if (__builtin_add_overflow(count, extra, &needed))
        return false;
    size_t doubled = MAX(*capacity * 2, (size_t)FIRST_CAPACITY);
    size_t new_capacity = MAX(needed, doubled);

    /* The pointer's type varies, so it is copied and never cast. */
    void *items;
    memcpy(&items, items_address, sizeof(items));
    items = reallocarray(items, new_capacity, item_size);
    if (!items)
        return false;
    if (new_capacity * item_size >= 2 * HUGE_PAGE_SIZE)
        huge_advise(items, new_capacity * item_size);
    memcpy(items_address, &items, sizeof(items));
    *capacity = new_capacity;
    return true;
}

bool vec_add_zeros(void *items_address, size_t *capacity, size_t *count, size_t least,
                   size_t item_size)
{
    size_t extra = least - *count;
    if (least > *capacity && !vec_grow(items_address, capacity, *count, extra, item_size))
        return false;
    char *items;
    memcpy(&items, items_address, sizeof(items));
    memset(items + *count * item_size, 0, extra * item_size);
    *count = least;
    return true;
}

void vec_shrink(void *items_address, size_t *capacity, size_t count, size_t item_size)
{
    size_t new_capacity = MAX(count, (size_t)1);
    if (new_capacity >= *capacity)
        return;

    /* Shrinking in place would leave the heap with many gaps that are just too small to use. */
    void *items, *copy = malloc(new_capacity * item_size);
    if (!copy)
        return;
    memcpy(&items, items_address, sizeof(items));
    memcpy(copy, items, count * item_size);
    free(items);
    memcpy(items_address, &copy, sizeof(copy));
    *capacity = new_capacity;
}
