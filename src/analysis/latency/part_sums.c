#include "analysis/latency/part_sums.h"

enum {
    FIRST_CAPACITY = 16
};

static bool grow(struct part_positions *positions)
{
    if (positions->capacity > UINT32_MAX / 2)
        return false;
    struct part_positions larger = {
        .count = positions->count,
        .capacity = MAX(2 * positions->capacity, (uint32_t)FIRST_CAPACITY),
    };
    larger.slots = calloc(larger.capacity, sizeof(*larger.slots));
    if (!larger.slots)
        return false;
    for (size_t i = 0; i < positions->capacity; i++) {
        if (positions->slots[i].key)
            *position_slot(&larger, positions->slots[i].key - 1) = positions->slots[i];
    }
    free(positions->slots);
    *positions = larger;
    return true;
}

bool part_positions_add(struct part_positions *positions, uint32_t part)
{
    if (positions->count >= positions->capacity / 2 && !grow(positions))
        return false;
    *position_slot(positions, part) = (struct position_slot){part + 1, positions->count++};
    return true;
}

void part_positions_deinit(struct part_positions *positions)
{
    free(positions->slots);
    *positions = (struct part_positions){0};
}

static struct part_entry *find_or_add(struct part_sums *sums, uint32_t part, bool is_branch)
{
    uint32_t position = part_position(&sums->positions, part);
    if (position == NO_POSITION) {
        if (!vec_reserve(&sums->entries, 1) || !part_positions_add(&sums->positions, part))
            return NULL;
        position = (uint32_t)sums->entries.count++;
        sums->entries.items[position] = (struct part_entry){part, .is_branch = is_branch};
    }
    return &sums->entries.items[position];
}

struct part_entry *part_sums_get(struct part_sums *sums, const struct part *part)
{
    return find_or_add(sums, part->index, part_is_branch(part));
}

bool part_sums_add(struct part_sums *sums, const struct part *part, const struct part_sum *more)
{
    struct part_entry *entry = part_sums_get(sums, part);
    if (entry)
        part_sum_add(&entry->sum, more);
    return entry;
}

bool part_sums_add_all(struct part_sums *sums, const struct part_sums *more)
{
    vec_for_each (other, &more->entries) {
        struct part_entry *entry = find_or_add(sums, other->part, other->is_branch);
        if (!entry)
            return false;
        part_sum_add(&entry->sum, &other->sum);
    }
    return true;
}

bool part_sums_take(struct part_sums *sums, struct part_sums *more)
{
    if (sums->entries.count < more->entries.count) {
        struct part_sums smaller = *sums;
        *sums = *more;
        *more = smaller;
    }
    bool fits = part_sums_add_all(sums, more);
    part_sums_deinit(more);
    return fits;
}

void part_sums_deinit(struct part_sums *sums)
{
    vec_deinit(&sums->entries);
    part_positions_deinit(&sums->positions);
}
