#include "perf/script/tails.h"

#include <stdlib.h>

#include "base/arena.h"

enum {
    FIRST_SLOTS = 1 << 12,
    /* The table is kept sparse, since each probe after the first is a mispredicted branch. */
    SLOTS_PER_TAIL = 3,
};

bool tails_prepare(struct tails *tails)
{
    if (!tails->slots) {
        tails->slots = calloc(FIRST_SLOTS, sizeof(*tails->slots));
        tails->mask = FIRST_SLOTS - 1;
    }
    return tails->slots && text_reserve(&tails->texts, TAIL_SLACK);
}

void tails_deinit(struct tails *tails)
{
    free(tails->slots);
    text_deinit(&tails->texts);
}

static void insert(struct tails *tails, struct tail_slot slot)
{
    size_t i = tails_home(tails, slot.from, slot.to, slot.space);
    while (tails->slots[i].variant)
        i = (i + 1) & tails->mask;
    tails->slots[i] = slot;
}

static bool grow(struct tails *tails)
{
    size_t count = tails->mask + 1;
    struct tail_slot *old = tails->slots;
    struct tail_slot *slots = huge_calloc(2 * count, sizeof(*slots));
    if (!slots)
        return false;
    tails->slots = slots;
    tails->mask = 2 * count - 1;
    for (size_t i = 0; i < count; i++) {
        if (old[i].variant)
            insert(tails, old[i]);
    }
    free(old);
    return true;
}

const char *tails_put(struct tails *tails, struct tail_key key, const char *text, size_t size)
{
    size_t table_size = (tails->mask + 1) * sizeof(*tails->slots);
    bool is_crowded = tails->count * SLOTS_PER_TAIL > tails->mask;
    if (tails->texts.size + (table_size << is_crowded) > tails->budget ||
        (is_crowded && !grow(tails))) {
        memset(tails->slots, 0, table_size);
        tails->count = tails->texts.size = 0;
    }

    char *copy = text_reserve(&tails->texts, size + TAIL_SLACK);
    if (!copy)
        return NULL;
    insert(tails, (struct tail_slot){key.from, key.to, key.space, key.variant,
                                     (uint32_t)tails->texts.size});
    tails->count++;
    tails->texts.size += size;
    return memcpy(copy, text, size);
}
