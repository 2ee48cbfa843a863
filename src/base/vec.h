/*
 * A growable array of any type. All zeros is an empty vector. Growth moves the items, and
 * reports failure by returning false. The macros evaluate `vec` more than once.
 *
 *     VEC(int) primes = {0};
 *     TRY_ALLOC(vec_push(&primes, 7));
 */
#ifndef PTSCOPE_BASE_VEC_H
#define PTSCOPE_BASE_VEC_H

#include <stdbool.h>
#include <stdlib.h>

#include "base/macros.h"

#define VEC(type)                                                                                  \
    struct {                                                                                       \
        __typeof__(type) *items;                                                                   \
        size_t count;                                                                              \
        size_t capacity;                                                                           \
    }

#define vec_room(vec) ((vec)->capacity - (vec)->count)

/* Makes room for `extra` more items. */
#define vec_reserve(vec, extra)                                                                    \
    (likely(vec_room(vec) >= (extra)) ||                                                           \
     vec_grow(&(vec)->items, &(vec)->capacity, (vec)->count, (extra), sizeof(*(vec)->items)))

/* Appends an item. The macro is variadic so that the item may be a compound literal. */
#define vec_push(vec, ...)                                                                         \
    (vec_reserve(vec, 1) && ((vec)->items[(vec)->count] = (__VA_ARGS__), (vec)->count++, true))

/* Appends items of zeros until there are at least `least`. */
#define vec_extend(vec, least)                                                                     \
    (likely((vec)->count >= (least)) ||                                                            \
     vec_add_zeros(&(vec)->items, &(vec)->capacity, &(vec)->count, (least),                        \
                   sizeof(*(vec)->items)))

/* Gives back the room that is not in use. This may move the items, but cannot fail. */
#define vec_trim(vec)                                                                              \
    vec_shrink(&(vec)->items, &(vec)->capacity, (vec)->count, sizeof(*(vec)->items))

#define vec_last(vec) (&(vec)->items[(vec)->count - 1])

/* `item` is declared as a pointer to each item in turn. */
#define vec_for_each(item, vec)                                                                    \
    for (__typeof__((vec)->items + 0)(item) = (vec)->items;                                        \
         (vec)->count && (item) < (vec)->items + (vec)->count; (item)++)

#define vec_deinit(vec)                                                                            \
    (free((vec)->items), (vec)->items = NULL, (void)((vec)->count = (vec)->capacity = 0))

/* Grows the array for vec_reserve(). Returns false if memory ran out. */
MUST_USE bool vec_grow(void *items_address, size_t *capacity, size_t count, size_t extra,
                       size_t item_size);

/* Does the work of vec_extend(). Returns false if memory ran out. */
MUST_USE bool vec_add_zeros(void *items_address, size_t *capacity, size_t *count, size_t least,
                            size_t item_size);

void vec_shrink(void *items_address, size_t *capacity, size_t count, size_t item_size);

#endif
