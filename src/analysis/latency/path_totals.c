/* Adds up what a group of calls spent in each path and below it. */
#include "analysis/latency/comparison.h"

void path_total_add(struct path_total *sum, const struct path_total *more, uint64_t factor)
{
    sum->tally.instructions += factor * more->tally.instructions;
    sum->tally.busy += factor * more->tally.busy;
    sum->tally.time += factor * more->tally.time;
    for (size_t i = 0; i < ASPECT_COUNT; i++) {
        sum->aspects[i].count += factor * more->aspects[i].count;
        sum->aspects[i].time += factor * more->aspects[i].time;
    }
}

/* Lists a path, after any of its callers that are not listed yet. Returns NULL without memory. */
static struct path_total *total_of(struct path_totals *totals, const struct part *path)
{
    uint32_t position = NO_POSITION;
    size_t missing = 0;
    for (const struct part *step = path;
         step && (position = part_position(&totals->positions, step->index)) == NO_POSITION;
         step = step->caller)
        missing++;
    if (!vec_reserve(&totals->paths, missing))
        return NULL;

    struct totalled_path *added = totals->paths.items + totals->paths.count;
    for (size_t i = missing; i--; path = path->caller)
        added[i] = (struct totalled_path){.path = path};
    for (size_t i = 0; i < missing; i++) {
        if (!part_positions_add(&totals->positions, added[i].path->index))
            return NULL;
        added[i].caller = position;
        position = (uint32_t)totals->paths.count++;
    }
    return &totals->paths.items[position].total;
}

bool path_totals_init(const struct part_table *parts, const struct call_group *group,
                      struct path_totals *totals)
{
    *totals = (struct path_totals){0};
    if (!total_of(totals, parts->root))
        return false;
    vec_for_each (entry, &group->parts.entries) {
        const struct part *part = entry->is_branch ? NULL : part_table_at(parts, entry->part);
        const struct part *path = part && part->kind == PART_ASPECT ? part->caller : part;
        if (!path || !part_is_path(path))
            continue;
        struct path_total *total = total_of(totals, path);
        if (!total)
            return false;
        if (part == path) {
            tally_add(&total->tally, &entry->sum.tally);
        } else {
            total->aspects[part->aspect].count += entry->sum.tally.count;
            total->aspects[part->aspect].time += entry->sum.tally.time;
        }
    }
    struct totalled_path *paths = totals->paths.items;
    for (size_t i = totals->paths.count; i--;) {
        if (paths[i].caller != NO_POSITION)
            path_total_add(&paths[paths[i].caller].total, &paths[i].total, 1);
    }
    return true;
}

void path_totals_deinit(struct path_totals *totals)
{
    vec_deinit(&totals->paths);
    part_positions_deinit(&totals->positions);
}

struct path_total path_totals_find(const struct path_totals *totals, const struct part *path)
{
    uint32_t position = part_position(&totals->positions, path->index);
    return position == NO_POSITION ? (struct path_total){0} : totals->paths.items[position].total;
}

struct path_total path_totals_own(const struct path_totals *totals)
{
    struct path_total own = totals->paths.items[0].total;
    vec_for_each (callee, &totals->paths) {
        if (callee->caller == 0)
            path_total_add(&own, &callee->total, UINT64_MAX);
    }
    return own;
}
