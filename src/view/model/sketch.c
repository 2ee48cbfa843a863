#include "view/model/sketch.h"

/* Returns the greatest shift at which a span crosses a line. It must cross one at shift 0. */
static int last_shift_of(const struct span *span)
{
    return MAX_SHIFT - __builtin_clzll((span->begin.time ^ span->end.time) |
                                       (span->begin.instructions ^ span->end.instructions));
}

static int fitting_shift(const size_t counts[static MAX_SHIFT + 1], int shift, size_t limit)
{
    size_t kept = 0;
    for (int finer = MAX_SHIFT; finer >= shift; finer--) {
        kept += counts[finer];
        if (kept > limit)
            return MIN(finer + 1, MAX_SHIFT);
    }
    return shift;
}

int spans_fitting_shift(const span_list *spans, int shift, size_t limit)
{
    size_t counts[MAX_SHIFT + 1] = {0};
    vec_for_each (span, spans)
        counts[last_shift_of(span)]++;
    return fitting_shift(counts, shift, limit);
}

/* Every span is copied, since a branch on whether it is kept would often be mispredicted. */
void spans_thin(span_list *spans, int shift)
{
    size_t kept = 0;
    vec_for_each (span, spans) {
        spans->items[kept] = *span;
        kept += last_shift_of(&spans->items[kept]) >= shift;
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

struct span_run spans_of_lane(const span_list *spans, const struct timeline_lane *lane)
{
    size_t first = PARTITION_POINT(i, spans->count, spans->items[i].lane->index < lane->index);
    size_t end = PARTITION_POINT(i, spans->count, spans->items[i].lane->index <= lane->index);
    return (struct span_run){end > first ? &spans->items[first] : NULL, end - first};
}

struct point_run points_of_lane(const point_list *points, const struct timeline_lane *lane)
{
    size_t first = PARTITION_POINT(i, points->count, points->items[i].lane->key < lane->key);
    size_t end = PARTITION_POINT(i, points->count, points->items[i].lane->key <= lane->key);
    return (struct point_run){end > first ? &points->items[first] : NULL, end - first};
}

static void merge_points(point_list *points, int shift)
{
    size_t kept = 0;
    vec_for_each (point, points) {
        if (kept && points_merge(&points->items[kept - 1], point, shift)) {
            const struct point *earlier = &points->items[--kept];
            point->count += earlier->count;
            point->value += track_has_lengths(point->track) ? earlier->value : 0;
        }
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

static struct error *take_spans(struct sketch *sketch, span_list *spans)
{
    vec_for_each (span, spans)
        sketch->span_counts[last_shift_of(span)]++;
    int shift = fitting_shift(sketch->span_counts, sketch->span_shift, sketch->max_spans);
    if (shift > sketch->span_shift)
        spans_thin(&sketch->spans, shift);
    sketch->span_shift = shift;

    vec_for_each (span, spans) {
        if (last_shift_of(span) >= shift && !vec_push(&sketch->spans, *span))
            return error_no_memory();
    }
    spans->count = 0;
    return NULL;
}

void sketch_settle(struct sketch *sketch)
{
    points_sort(&sketch->points);
    sketch->point_shift = points_thin(&sketch->points, sketch->point_shift, sketch->max_points);
}

static struct error *take_points(struct sketch *sketch, point_list *points)
{
    /* Thin only when the list would grow: with very many tracks, even the coarsest is too long. */
    if (sketch->points.count > 2 * sketch->max_points &&
        sketch->points.capacity - sketch->points.count < points->count)
        sketch_settle(sketch);
    vec_for_each (point, points) {
        TRY_ALLOC(vec_push(&sketch->points, *point));
        if (!sketch->first_point_time || point->at.time < sketch->first_point_time)
            sketch->first_point_time = point->at.time;
    }
    points->count = 0;
    return NULL;
}

struct error *sketch_take(struct sketch *sketch, span_list *spans, point_list *points)
{
    if (spans)
        TRY(take_spans(sketch, spans));
    return points ? take_points(sketch, points) : NULL;
}

void sketch_deinit(struct sketch *sketch)
{
    vec_deinit(&sketch->spans);
    vec_deinit(&sketch->points);
}
