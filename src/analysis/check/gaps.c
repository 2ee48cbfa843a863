#include "analysis/check/audit.h"

#include <string.h>

#include "base/order.h"

static int compare_gaps(const struct gap *a, const struct gap *b)
{
    int order = COMPARE(a->time, b->time);
    order = order ?: COMPARE(a->cpu, b->cpu);
    order = order ?: COMPARE(a->tid, b->tid);
    order = order ?: COMPARE(a->offset, b->offset);
    order = order ?: COMPARE(a->address, b->address);
    order = order ?: COMPARE(a->bytes, b->bytes);
    return order ?: COMPARE(a->duration, b->duration);
}

static bool list_gap(struct gap_group *group, const struct gap *gap)
{
    size_t count = group->earliest.count;
    size_t place = PARTITION_POINT(i, count, compare_gaps(&group->earliest.items[i], gap) <= 0);
    if (place == MOST_LISTED_GAPS)
        return true;
    if (count < MOST_LISTED_GAPS && !vec_push(&group->earliest, *gap))
        return false;
    struct gap *slot = &group->earliest.items[place];
    memmove(slot + 1, slot, (group->earliest.count - 1 - place) * sizeof(*slot));
    *slot = *gap;
    return true;
}

struct error *gaps_add(struct gaps *gaps, enum gap_cause cause, struct dso *dso,
                       const struct gap *gap)
{
    /* A binary is absent for only one cause, so it can be the key. Other keys are odd. */
    uint64_t key = dso ? (uintptr_t)dso : (gap->obstacle << 8 | cause) << 1 | 1;
    struct gap_group *group = map_get_or_add(&gaps->index, key, &gaps->arena, sizeof(*group));
    if (!group || (!group->count && !vec_push(&gaps->groups, group)) || !list_gap(group, gap))
        return error_no_memory();
    group->cause = cause;
    group->dso = dso;
    group->obstacle = gap->obstacle;
    group->count++;
    group->bytes += gap->bytes;
    group->duration += gap->duration;
    gaps->count++;
    return NULL;
}

static int compare_groups(const void *first, const void *second)
{
    const struct gap_group *a = *(struct gap_group *const *)first;
    const struct gap_group *b = *(struct gap_group *const *)second;
    int order = COMPARE(a->cause, b->cause);
    order = order ?: COMPARE(a->obstacle, b->obstacle);
    order = order ?: COMPARE(b->bytes, a->bytes);
    order = order ?: a->dso ? strcmp(dso_name(a->dso), dso_name(b->dso)) : 0;
    return order ?: compare_gaps(a->earliest.items, b->earliest.items);
}

void gaps_sort(struct gaps *gaps)
{
    vec_sort(&gaps->groups, compare_groups);
}

void gaps_deinit(struct gaps *gaps)
{
    vec_for_each (group, &gaps->groups)
        vec_deinit(&(*group)->earliest);
    vec_deinit(&gaps->groups);
    map_deinit(&gaps->index);
    arena_deinit(&gaps->arena);
}
