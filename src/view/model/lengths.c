#include "view/model/sketch.h"

void lengths_deinit(struct lengths *lengths)
{
    vec_for_each (function, &lengths->by_function) {
        if (*function)
            vec_deinit(&(*function)->buckets);
        free(*function);
    }
    vec_deinit(&lengths->by_function);
}

unsigned lengths_index(uint64_t length)
{
    if (length < 2)
        return (unsigned)length;
    unsigned power = 63U - (unsigned)__builtin_clzll(length);
    return 2 * power + (length >> (power - 1) & 1);
}

/* Returns NULL if memory ran out. */
static struct function_lengths *lengths_of(struct lengths *lengths, size_t function)
{
    while (unlikely(lengths->by_function.count <= function)) {
        if (!vec_push(&lengths->by_function, NULL))
            return NULL;
    }
    struct function_lengths **found = &lengths->by_function.items[function];
    if (unlikely(!*found))
        *found = calloc(1, sizeof(**found));
    return *found;
}

static bool is_better(const struct example *a, const struct example *b, enum measure measure)
{
    if (likely(a->lengths[measure] != b->lengths[measure]))
        return a->lengths[measure] > b->lengths[measure];
    int order = instant_compare(a->end, b->end);
    return order ? order < 0 : a->lane->key < b->lane->key;
}

/* Returns false if memory ran out. */
static ALWAYS_INLINE bool count_calls(struct function_lengths *function, enum measure measure,
                                      const struct example *longest, uint64_t count)
{
    uint16_t *slot = &function->slots[measure][lengths_index(longest->lengths[measure])];
    if (unlikely(!*slot)) {
        if (!vec_push(&function->buckets, (struct length_bucket){.longest = *longest}))
            return false;
        *slot = (uint16_t)function->buckets.count;
    }
    struct length_bucket *bucket = &function->buckets.items[*slot - 1];
    bucket->count += count;
    if (unlikely(is_better(longest, &bucket->longest, measure)))
        bucket->longest = *longest;
    return true;
}

struct error *lengths_add(struct lengths *lengths, const struct function *function,
                          const struct example *call)
{
    struct function_lengths *own = lengths_of(lengths, function->index);
    bool is_counted =
        own && count_calls(own, BY_TIME, call, 1) && count_calls(own, BY_INSTRUCTIONS, call, 1);
    return is_counted ? NULL : error_no_memory();
}

static const struct length_bucket *bucket_at(const struct function_lengths *function,
                                             enum measure measure, unsigned index)
{
    unsigned slot = function ? function->slots[measure][index] : 0;
    return slot ? &function->buckets.items[slot - 1] : NULL;
}

static bool merge_function(struct function_lengths *own, const struct function_lengths *more)
{
    for (enum measure measure = 0; measure < MEASURE_COUNT; measure++) {
        for (unsigned i = 0; i < LENGTH_BUCKETS; i++) {
            const struct length_bucket *bucket = bucket_at(more, measure, i);
            if (bucket && !count_calls(own, measure, &bucket->longest, bucket->count))
                return false;
        }
    }
    return true;
}

struct error *lengths_merge(struct lengths *lengths, const struct lengths *more)
{
    for (size_t i = 0; i < more->by_function.count; i++) {
        if (!more->by_function.items[i])
            continue;
        struct function_lengths *own = lengths_of(lengths, i);
        TRY_ALLOC(own && merge_function(own, more->by_function.items[i]));
    }
    return NULL;
}

const struct length_bucket *lengths_bucket(const struct lengths *lengths,
                                           const struct function *function, enum measure measure,
                                           unsigned index)
{
    if (function->index >= lengths->by_function.count)
        return NULL;
    return bucket_at(lengths->by_function.items[function->index], measure, index);
}
