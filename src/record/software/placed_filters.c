#include "record/software/placed_filters.h"

#include <assert.h>

void placed_filters_init(const struct record_request *request, struct placed_filters *filters)
{
    assert(request->filters.count <= MOST_FILTERS);
    *filters = (struct placed_filters){.count = request->filters.count};
    for (size_t i = 0; i < filters->count; i++)
        filters->placed[i].stops = request->filters.items[i].action == FILTER_STOP;
}

static bool holds(const struct placed_filter *filter, uint64_t ip)
{
    return ip - filter->start < filter->size;
}

void placed_filters_add_map(struct placed_filters *filters, const struct record_request *request,
                            const struct perf_mmap *map)
{
    for (size_t i = 0; i < filters->count; i++) {
        const struct code_range *range = &request->filters.items[i].range;
        struct placed_filter *filter = &filters->placed[i];
        uint64_t first = MAX(range->offset, map->offset);
        uint64_t end = MIN(range->offset + range->size, map->offset + map->size);
        uint64_t start = map->start + (first - map->offset);
        if (first >= end || !code_range_is_in(range, map->path, map->inode)) {
            if (filter->start - map->start < map->size)
                filter->size = 0;           /* other code has taken its place */
        } else if (!holds(filter, start)) { /* a part that is announced again does not narrow it */
            filter->start = start;
            filter->size = end - first;
        }
    }
}

enum filter_verdict placed_filters_judge(const struct placed_filters *filters, uint64_t ip)
{
    bool is_restricted = false, is_inside = false;
    for (size_t i = 0; i < filters->count; i++) {
        const struct placed_filter *filter = &filters->placed[i];
        if (filter->stops && holds(filter, ip))
            return FILTER_STOPS;
        is_restricted |= !filter->stops;
        is_inside |= !filter->stops && holds(filter, ip);
    }
    return is_inside || !is_restricted ? FILTER_ADMITS : FILTER_REJECTS;
}
