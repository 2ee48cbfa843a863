/*
 * A tail: what follows the head in the lines of a sample of the flow. It is the same each time that
 * code runs, so each worker formats it once and keeps it. The table grows with the code that ran,
 * up to a budget, and then starts afresh.
 */
#ifndef PTSCOPE_PERF_SCRIPT_TAILS_H
#define PTSCOPE_PERF_SCRIPT_TAILS_H

#include "base/text.h"
#include "machine/space.h"

/* So many bytes past a tail's end may be read. */
enum {
    TAIL_SLACK = 64
};

struct tail_key {
    uint64_t from;
    uint64_t to;
    const struct space *space;
    uint32_t variant; /* It is never 0. */
};

struct tail_slot {
    uint64_t from;
    uint64_t to;
    const struct space *space;
    uint32_t variant;
    uint32_t start; /* The tail's offset in `texts`. */
};

/* Set `budget`, in bytes, and leave the rest as zeros. */
struct tails {
    size_t budget;
    struct tail_slot *slots;
    size_t mask;
    size_t count;
    struct text texts;
};

/* Call this before the first lookup. It returns false if memory ran out. */
MUST_USE bool tails_prepare(struct tails *tails);

void tails_deinit(struct tails *tails);

/* Caches a tail. Returns the copy, which lasts until the next call, or NULL if memory ran out. */
const char *tails_put(struct tails *tails, struct tail_key key, const char *text, size_t size);

/* Returns the slot at which the search for a key begins. */
static ALWAYS_INLINE size_t tails_home(const struct tails *tails, uint64_t from, uint64_t to,
                                       const struct space *space)
{
    uint64_t mixed = from + (to << 20) + (uintptr_t)space * 0xbf58476d1ce4e5b9;
    return mixed * 0x9e3779b97f4a7c15 >> 40 & tails->mask;
}

/* Returns the tail of a key, or NULL if there is none. */
static ALWAYS_INLINE const char *tails_get(const struct tails *tails, struct tail_key key)
{
    for (size_t i = tails_home(tails, key.from, key.to, key.space);; i = (i + 1) & tails->mask) {
        const struct tail_slot *slot = &tails->slots[i];
        if (likely(slot->from == key.from && slot->to == key.to && slot->space == key.space &&
                   slot->variant == key.variant))
            return tails->texts.data + slot->start;
        if (!slot->variant)
            return NULL;
    }
}

#endif
