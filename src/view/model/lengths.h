/* Histograms of how long each function's calls were, with the longest call of each bucket. */
#ifndef PTSCOPE_VIEW_MODEL_LENGTHS_H
#define PTSCOPE_VIEW_MODEL_LENGTHS_H

#include "view/model/sketch.h"

enum measure {
    BY_TIME,
    BY_INSTRUCTIONS,
    MEASURE_COUNT
};

enum {
    LENGTH_BUCKETS = 128 /* The buckets are 0, 1, 2, 3, 4-5, 6-7 and so on. */
};

struct example {
    uint64_t lengths[MEASURE_COUNT];
    struct instant end;
    const struct timeline_lane *lane;
};

struct length_bucket {
    uint64_t count;
    struct example longest; /* Of equally long calls, it is the first. */
};

/* Few of a function's buckets are ever used, so only those are kept. */
struct function_lengths {
    uint16_t slots[MEASURE_COUNT][LENGTH_BUCKETS]; /* An index into `buckets` plus 1, or 0. */
    VEC(struct length_bucket) buckets;
};

/* All zeros is empty. */
struct lengths {
    VEC(struct function_lengths *) by_function;
};

void lengths_deinit(struct lengths *lengths);

MUST_USE struct error *lengths_add(struct lengths *lengths, const struct function *function,
                                   const struct example *call);
MUST_USE struct error *lengths_merge(struct lengths *lengths, const struct lengths *more);

/* Returns a bucket, or NULL if no call fell in it. */
const struct length_bucket *lengths_bucket(const struct lengths *lengths,
                                           const struct function *function, enum measure measure,
                                           unsigned index);

#endif
