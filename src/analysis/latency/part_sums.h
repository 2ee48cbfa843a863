/*
 * What some calls have spent on each of the parts that they had.
 *
 * A large program has millions of these sums. Calls come to their parts mostly in the order in
 * which those were numbered, so neighbouring parts are kept near each other in memory.
 */
#ifndef PTSCOPE_ANALYSIS_LATENCY_PART_SUMS_H
#define PTSCOPE_ANALYSIS_LATENCY_PART_SUMS_H

#include "analysis/latency/call_costs.h"
#include "analysis/latency/parts.h"

#define NO_POSITION UINT32_MAX

/* Says where in a list each of some parts is. All zeros is empty. */
struct part_positions {
    struct position_slot {
        uint32_t key; /* The part's index plus 1, or 0 in a free slot. */
        uint32_t position;
    } * slots;
    uint32_t count;
    uint32_t capacity;
};

/* Returns the part's slot, or the free one where it belongs. There must be slots. */
static ALWAYS_INLINE struct position_slot *position_slot(const struct part_positions *positions,
                                                         uint32_t part)
{
    enum {
        NEIGHBOURS = 8,
        STEP = NEIGHBOURS + 1, /* It is odd, and so reaches every slot. */
    };
    for (size_t i = (part / NEIGHBOURS * 0x9e3779b97f4a7c15 >> 32) + part % NEIGHBOURS;;
         i += STEP) {
        struct position_slot *slot = &positions->slots[i & (positions->capacity - 1)];
        if (likely(slot->key == part + 1) || !slot->key)
            return slot;
    }
}

/* Returns NO_POSITION if the part has none. */
static ALWAYS_INLINE uint32_t part_position(const struct part_positions *positions, uint32_t part)
{
    const struct position_slot *slot = positions->count ? position_slot(positions, part) : NULL;
    return slot && slot->key ? slot->position : NO_POSITION;
}

/* Gives a part that has no position the next one. Returns false if memory ran out. */
MUST_USE bool part_positions_add(struct part_positions *positions, uint32_t part);

void part_positions_deinit(struct part_positions *positions);

struct part_sum {
    uint64_t calls; /* How many calls had the part at all. */
    struct tally tally;
    uint64_t ranks; /* The sum of how many other branches those calls had come to before it. */
};

static inline void part_sum_add(struct part_sum *sum, const struct part_sum *more)
{
    sum->calls += more->calls;
    sum->ranks += more->ranks;
    tally_add(&sum->tally, &more->tally);
}

struct part_entry {
    uint32_t part; /* Its index. */
    bool is_branch;
    struct part_sum sum;
};

/* All zeros is empty. */
struct part_sums {
    VEC(struct part_entry) entries; /* Their order differs from run to run. */
    struct part_positions positions;
};

/* Returns NULL if there is no sum for the part. */
static ALWAYS_INLINE struct part_entry *part_sums_find(const struct part_sums *sums, uint32_t part)
{
    uint32_t position = part_position(&sums->positions, part);
    return position == NO_POSITION ? NULL : &sums->entries.items[position];
}

/* Finds a part's entry, or adds one of zeros. Returns NULL if memory ran out. */
struct part_entry *part_sums_get(struct part_sums *sums, const struct part *part);

/* These return false if memory ran out. */
MUST_USE bool part_sums_add(struct part_sums *sums, const struct part *part,
                            const struct part_sum *more);
MUST_USE bool part_sums_add_all(struct part_sums *sums, const struct part_sums *more);

/* Does what part_sums_add_all() does, but leaves `more` empty, and so need copy only the smaller.
 */
MUST_USE bool part_sums_take(struct part_sums *sums, struct part_sums *more);

void part_sums_deinit(struct part_sums *sums);

#endif
