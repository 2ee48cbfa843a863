/*
 * A sketch is as much of a timeline as fits in a given amount of memory.
 *
 * Think of a grid with a line every 2^shift nanoseconds, and another with one every 2^shift of a
 * thread's instructions. A sketch keeps exactly the calls that cross a line. So it has every call
 * that is longer than the spacing, a fair sample of the rest, and the whole stack at each line. The
 * callers of a call that it keeps are kept too, so depths follow from how the calls nest. Of a
 * track's points it keeps the last between two lines of a grid of their own.
 *
 * When a sketch is full its spacing doubles, so the result does not depend on the order of arrival.
 */
#ifndef PTSCOPE_VIEW_MODEL_SKETCH_H
#define PTSCOPE_VIEW_MODEL_SKETCH_H

#include "base/order.h"
#include "view/model/lanes.h"

/* A place in one thread's life. Without timestamps, `time` counts its instructions too. */
struct instant {
    uint64_t time;
    uint64_t instructions;
};

static inline int instant_compare(struct instant a, struct instant b)
{
    return a.time != b.time ? COMPARE(a.time, b.time) : COMPARE(a.instructions, b.instructions);
}

/* A flag beside those of enum frame_flag: the span is one stay of a frame whose stack gets
 * parked. */
enum {
    SPAN_STAY = 1 << 15
};

struct span {
    struct instant begin;
    struct instant end;
    struct timeline_lane *lane;
    const struct function *function;
    uint64_t return_address;
    int32_t level; /* It only orders the spans that begin and end together. */
    uint32_t flags;
};

enum switch_value {
    SWITCHED_IN,
    SWITCHED_OUT,
    PREEMPTED,
};

struct point {
    struct instant at; /* It has 0 instructions if only the time is known. */
    uint64_t order;    /* It orders the points of one time. */
    uint64_t count;    /* How many points it stands for. */
    struct timeline_lane *lane;
    enum track track;
    uint64_t value;
    uint64_t address;  /* The data address of a PEBS record, or 0. */
    const char *label; /* The name of a thread, an event or a gap, or NULL. */
};

typedef VEC(struct span) span_list;
typedef VEC(struct point) point_list;

/* A part of such a list. */
struct span_run {
    struct span *items;
    size_t count;
};

struct point_run {
    struct point *items;
    size_t count;
};

enum {
    MAX_SHIFT = 63,
    UNMERGED = -1, /* The shift of points of which none has been dropped. */
};

/* Start with the limits and shifts set, and the rest as zeros. */
struct sketch {
    span_list spans;
    point_list points;
    size_t max_spans;
    size_t max_points;
    int span_shift;
    int point_shift;
    uint64_t first_point_time; /* That point may have been merged away. It is 0 without points. */
    /* How many were taken, by the greatest shift that keeps them. */
    size_t span_counts[MAX_SHIFT + 1];
};

static inline bool crosses_line(uint64_t from, uint64_t to, int shift)
{
    return (from ^ to) >> shift;
}

static inline bool instants_cross_line(struct instant begin, struct instant end, int shift)
{
    return crosses_line(begin.time, end.time, shift) ||
           crosses_line(begin.instructions, end.instructions, shift);
}

static inline bool points_merge(const struct point *a, const struct point *b, int shift)
{
    return shift != UNMERGED && a->lane == b->lane && a->track == b->track &&
           !crosses_line(a->at.time, b->at.time, shift);
}

/* Returns the least shift from `shift` on at which at most `limit` of the spans cross a line. */
int spans_fitting_shift(const span_list *spans, int shift, size_t limit);

/* Keeps the spans that cross a line, in the order that they have. */
void spans_thin(span_list *spans, int shift);

/* Sorts by lane, and then with callers before their callees. The lanes must be in order. */
void spans_sort(span_list *spans);

/* Sorts by the key of the lane, then by track, and then in order of time. */
void points_sort(point_list *points);

/* These return a lane's part of a sorted list. */
struct span_run spans_of_lane(const span_list *spans, const struct timeline_lane *lane);
struct point_run points_of_lane(const point_list *points, const struct timeline_lane *lane);

/* Merges sorted points, at the least shift from `shift` on that leaves `limit`, and returns it. */
int points_thin(point_list *points, int shift, size_t limit);

/* Moves the lists' items into the sketch. Either may be NULL. */
MUST_USE struct error *sketch_take(struct sketch *sketch, span_list *spans, point_list *points);

/* Sorts its points, and brings them within their limit. */
void sketch_settle(struct sketch *sketch);

void sketch_deinit(struct sketch *sketch);

#endif
