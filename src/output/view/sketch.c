#include "output/view/sketch.h"

int spans_fitting_shift(const span_list *spans, int shift, size_t limit)
{
    /* By the greatest shift at which they cross a line. */
    size_t counts[MAX_SHIFT + 1] = {0};
    vec_for_each (span, spans) {
        uint64_t changed = (span->begin.time ^ span->end.time) |
                           (span->begin.instructions ^ span->end.instructions);
        counts[MAX_SHIFT - __builtin_clzll(changed | 1)]++;
    }
    size_t kept = 0;
    for (int finer = MAX_SHIFT; finer >= shift; finer--) {
        kept += counts[finer];
        if (kept > limit)
            return MIN(finer + 1, MAX_SHIFT);
    }
    return shift;
}

void spans_thin(span_list *spans, int shift)
{
    size_t kept = 0;
    vec_for_each (span, spans) {
        if (instants_cross_line(span->begin, span->end, shift))
            spans->items[kept++] = *span;
    }
    spans->count = kept;
}

static int compare_spans(const void *left, const void *right)
{
    const struct span *a = left;
    const struct span *b = right;
    if (a->lane != b->lane)
        return COMPARE(a->lane->index, b->lane->index);
    int order = instant_compare(a->begin, b->begin);
    order = order ? order : instant_compare(b->end, a->end);
    return order ? order : COMPARE(a->level, b->level);
}

void spans_sort(span_list *spans)
{
    vec_sort(spans, compare_spans);
}

static int compare_points(const void *left, const void *right)
{
    const struct point *a = left;
    const struct point *b = right;
    if (a->lane != b->lane)
        return COMPARE(a->lane->key, b->lane->key);
    if (a->track != b->track)
        return COMPARE(a->track, b->track);
    if (a->at.time != b->at.time)
        return COMPARE(a->at.time, b->at.time);
    return a->order != b->order ? COMPARE(a->order, b->order) : COMPARE(a->value, b->value);
}

void points_sort(point_list *points)
{
    vec_sort(points, compare_points);
}

struct span_run spans_of_lane(const span_list *spans, const struct lane *lane)
{
    size_t first = PARTITION_POINT(i, spans->count, spans->items[i].lane->index < lane->index);
    size_t end = PARTITION_POINT(i, spans->count, spans->items[i].lane->index <= lane->index);
    return (struct span_run){end > first ? &spans->items[first] : NULL, end - first};
}

struct point_run points_of_lane(const point_list *points, const struct lane *lane)
{
    size_t first = PARTITION_POINT(i, points->count, points->items[i].lane->key < lane->key);
    size_t end = PARTITION_POINT(i, points->count, points->items[i].lane->key <= lane->key);
    return (struct point_run){end > first ? &points->items[first] : NULL, end - first};
}

static void merge_points(point_list *points, int shift)
{
    size_t kept = 0;
    vec_for_each (point, points) {
        if (kept && points_merge(&points->items[kept - 1], point, shift))
            point->count += points->items[--kept].count;
        points->items[kept++] = *point;
    }
    points->count = kept;
}

int points_thin(point_list *points, int shift, size_t limit)
{
    merge_points(points, shift);
    while (points->count > limit && shift < MAX_SHIFT)
        merge_points(points, ++shift);
    return shift;
}

static void settle_spans(struct sketch *sketch)
{
    sketch->span_shift = spans_fitting_shift(&sketch->spans, sketch->span_shift, sketch->max_spans);
    spans_thin(&sketch->spans, sketch->span_shift);
}

static void settle_points(struct sketch *sketch)
{
    points_sort(&sketch->points);
    sketch->point_shift = points_thin(&sketch->points, sketch->point_shift, sketch->max_points);
}

struct error *sketch_take(struct sketch *sketch, span_list *spans, point_list *points)
{
    if (sketch->spans.count > sketch->max_spans)
        settle_spans(sketch);
    /* With a track for each of very many threads, even the coarsest may be over the limit. */
    if (sketch->points.count > 2 * sketch->max_points &&
        sketch->points.capacity - sketch->points.count < points->count)
        settle_points(sketch);

    if (!vec_reserve(&sketch->spans, spans->count) || !vec_reserve(&sketch->points, points->count))
        return error_no_memory();
    vec_for_each (span, spans)
        sketch->spans.items[sketch->spans.count++] = *span;
    vec_for_each (point, points) {
        sketch->points.items[sketch->points.count++] = *point;
        if (!sketch->first_point_time || point->at.time < sketch->first_point_time)
            sketch->first_point_time = point->at.time;
    }
    spans->count = points->count = 0;
    return NULL;
}

void sketch_settle(struct sketch *sketch)
{
    settle_spans(sketch);
    settle_points(sketch);
}

void sketch_deinit(struct sketch *sketch)
{
    vec_deinit(&sketch->spans);
    vec_deinit(&sketch->points);
}
