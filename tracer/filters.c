/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "filters.h"

#include "channel.h"

/* Where a range is in this process. */
struct place {
    Addr start;
    uint64_t size; /* 0 while it is not mapped */
};

static struct place filter_places[TRACER_MAX_FILTERS];
static struct place snapshot_place;

static bool holds(struct place place, Addr ip)
{
    return ip - place.start < place.size;
}

static void place_range(const struct tracer_range *range, const struct tracer_map *map,
                        const char *path, struct place *place)
{
    uint64_t first = MAX(range->offset, map->offset);
    uint64_t end = MIN(range->offset + range->size, map->offset + map->size);
    if (first >= end || VG_(strcmp)(range->path, path) != 0)
        return;
    struct place found = {map->start + (first - map->offset), end - first};
    /* A part that is announced again, as after mprotect(), does not narrow the range. */
    if (!holds(*place, found.start))
        *place = found;
}

void filters_place(const struct tracer_map *map, const char *path)
{
    for (size_t i = 0; i < settings->filter_count; i++)
        place_range(&settings->filters[i].range, map, path, &filter_places[i]);
    place_range(&settings->snapshot_at, map, path, &snapshot_place);
}

static void unplace_range(struct place gone, struct place *place)
{
    if (holds(gone, place->start))
        place->size = 0;
}

void filters_unplace(Addr start, size_t size)
{
    struct place gone = {start, size};
    for (size_t i = 0; i < settings->filter_count; i++)
        unplace_range(gone, &filter_places[i]);
    unplace_range(gone, &snapshot_place);
}

enum filter_verdict filters_judge(Addr ip)
{
    bool is_restricted = false;
    bool is_inside = false;
    for (size_t i = 0; i < settings->filter_count; i++) {
        if (!settings->filters[i].stops) {
            is_restricted = true;
            is_inside |= holds(filter_places[i], ip);
        } else if (holds(filter_places[i], ip)) {
            return FILTER_STOPS;
        }
    }
    return is_inside || !is_restricted ? FILTER_ADMITS : FILTER_REJECTS;
}

bool filters_trigger_snapshot(Addr ip)
{
    return holds(snapshot_place, ip);
}
