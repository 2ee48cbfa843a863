/* Comparing, sorting and searching. */
#ifndef PTSCOPE_BASE_ORDER_H
#define PTSCOPE_BASE_ORDER_H

#include <stdlib.h>

/* Gives -1, 0 or 1, as qsort() wants. It evaluates its arguments twice. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

#define vec_sort(vec, compare)                                                                     \
    ((vec)->count ? qsort((vec)->items, (vec)->count, sizeof(*(vec)->items), compare) : (void)0)

/*
 * A binary search: the first `index` below `count` for which `is_before` is false, else `count`.
 *
 *     size_t smaller = PARTITION_POINT(i, count, sorted[i] < 7);
 */
#define PARTITION_POINT(index, count, is_before)                                                   \
    ({                                                                                             \
        size_t low_ = 0;                                                                           \
        for (size_t high_ = (count); low_ < high_;) {                                              \
            size_t(index) = low_ + (high_ - low_) / 2;                                             \
            if (is_before)                                                                         \
                low_ = (index) + 1;                                                                \
            else                                                                                   \
                high_ = (index);                                                                   \
        }                                                                                          \
        low_;                                                                                      \
    })

#endif
