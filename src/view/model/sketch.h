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

#include <pthread.h>

#include "analysis/core/calls.h"
#include "base/map.h"
#include "base/order.h"

/*
 * A lane is a row of the page's timeline. Each thread has one, and so has each CPU with a track.
 *
 * The overview's pass makes them, on any worker. They are then put in order and stay as they are,
 * so that every later pass over a window finds the same ones.
 */

/* The tracks, in the order in which they are drawn. Each comment says what a point's value is. */
enum track {
    TRACK_THREAD,    /* The tid of the thread that a CPU runs. */
    TRACK_SWITCHES,  /* An enum switch_value. */
    TRACK_FREQUENCY, /* The frequency in MHz. */
    TRACK_SLEEP,     /* The C-state. */
    TRACK_PEBS,      /* The instruction's address. */
    TRACK_PTWRITE,   /* The payload. */
    TRACK_FAULTS,    /* How long the page faults took, or 0 if that is unknown. */
    TRACK_PAUSES,    /* How long the software tracer paused, or 0 if hardware had tracing off. */
    TRACK_SNAPSHOTS, /* The length of the call that set a snapshot off, or 0. */
    TRACK_GAPS,      /* Whether the label is a missing binary, and not the cause itself. */
    TRACK_RUNNING,   /* Whether the thread is in traced code. */
    TRACK_COUNT,
};

/* Whether the track's values are lengths of time, which add up where points are merged. */
static inline bool track_has_lengths(enum track track)
{
    return track == TRACK_FAULTS || track == TRACK_PAUSES;
}

/* Returns the name by which the page knows the track. */
const char *track_name(enum track track);

struct timeline_lane {
    uint64_t key;
    int32_t cpu; /* It is -1 for a thread. */
    int32_t pid;
    int32_t tid;
    const char *name;

    /* The rest is known once the lanes are in order. */
    uint32_t index;
    uint32_t depth;
    uint32_t tracks; /* It has a bit for each track with points. */
    uint64_t instructions;
    uint64_t begin; /* All that it has is drawn between these two times. */
    uint64_t end;
};

/* Start with `lock` initialised, and the rest as zeros. */
struct lanes {
    VEC(struct timeline_lane *) all;
    struct map by_key;
    struct arena arena;
    pthread_mutex_t lock;
    bool is_closed;
};

void lanes_deinit(struct lanes *lanes);

/* These find or add a lane. After lanes_close() they add none, and give NULL instead. */
MUST_USE struct error *lanes_of_thread(struct lanes *lanes, const struct traced_thread *thread,
                                       struct timeline_lane **lane);
MUST_USE struct error *lanes_of_cpu(struct lanes *lanes, int32_t cpu, struct timeline_lane **lane);

/* Returns the thread's lane, or NULL if it has none. */
struct timeline_lane *lanes_find(struct lanes *lanes, uint64_t thread_key);

/* Puts the lanes in order: the threads by process, and then the CPUs. */
void lanes_close(struct lanes *lanes);

/* A place in one thread's life. */
struct instant {
    uint64_t time; /* See enum timebase. */
    uint64_t instructions;
};

enum timebase {
    TIMEBASE_STAMPS,       /* The time of the last stamp, as --time has it. */
    TIMEBASE_CLOCK,        /* The time between two stamps is shared among the instructions. */
    TIMEBASE_INSTRUCTIONS, /* The thread's instructions, for a trace without timestamps. */
};

/* Converts a moment of a thread's current stay on a stack. */
static ALWAYS_INLINE struct instant instant_of(enum timebase timebase,
                                               const struct stack_stay *stay, struct cost moment)
{
    uint64_t instructions = moment.instructions + stay->other_instructions;
    return (struct instant){timebase == TIMEBASE_STAMPS  ? moment.stamped
                            : timebase == TIMEBASE_CLOCK ? cost_clock(moment)
                                                         : instructions,
                            instructions};
}

static inline int instant_compare(struct instant a, struct instant b)
{
    return a.time != b.time ? COMPARE(a.time, b.time) : COMPARE(a.instructions, b.instructions);
}

/* The flags of a span, beside those of enum frame_flag. */
enum {
    SPAN_STAY = 1 << 15,    /* It is one stay of a frame whose stack gets parked. */
    SPAN_INLINED = 1 << 16, /* It is a run or an inlined frame. See inlined_runs.h. */
    SPAN_SAMPLED = 1 << 17, /* It is an inlined frame that was made of only some of its runs. */
    SPAN_CUT = 1 << 18,     /* It is an inlined frame that may go on beyond its window. */
};

/* Two members of a stack's moment. Only the moments of one pass can be compared. */
struct own_time {
    uint64_t time;
    uint64_t paused;
};

struct span {
    struct instant begin;
    struct instant end;
    struct timeline_lane *lane;
    const struct function *function;
    union {
        struct { /* A call has these, as in a frame. */
            const struct function *call_scope;
            uint64_t return_address;
        };
        struct own_time start; /* A run has this. */
    };
    int32_t level; /* It orders the spans that begin and end together. See also spans_nest(). */
    uint32_t flags;
    uint64_t length; /* Its share of the time between stamps, without the tracer's pauses. */
    uint64_t paused;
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
    union {
        uint64_t address; /* The data address of a PEBS record, or 0. */
        uint64_t offset;  /* How long after its stamp a fault or a pause began. */
    };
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

/* Returns the greatest shift whose grid has a line in any range of that length, or UNMERGED. */
static inline int shift_within(double length)
{
    return length < 1 ? UNMERGED : MAX_SHIFT - __builtin_clzll((uint64_t)MIN(length, 0x1p62));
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

/* The part of a timeline that is asked for. The times are the recording's, and inclusive. */
struct extent {
    uint64_t from;
    uint64_t to;
    const bool *lanes; /* Whether each lane is wanted, by index. NULL wants all. */
};

static inline bool extent_holds(const struct extent *extent, const struct timeline_lane *lane,
                                uint64_t from, uint64_t to)
{
    return to >= extent->from && from <= extent->to &&
           (!extent->lanes || extent->lanes[lane->index]);
}

/* Histograms of how long each function's calls were, with the longest call of each bucket. */

enum measure {
    BY_TIME,
    BY_INSTRUCTIONS,
    MEASURE_COUNT
};

enum {
    LENGTH_BUCKETS = 128 /* The buckets are 0, 1, 2, 3, 4-5, 6-7 and so on. */
};

struct example {
    uint64_t lengths[MEASURE_COUNT];
    uint64_t begin; /* The `time` of that instant. */
    struct instant end;
    const struct timeline_lane *lane;
};

struct length_bucket {
    uint64_t count;
    struct example longest; /* Of equally long calls, it is the first. */
};

/* Few of a function's buckets are ever used, so only those are kept. */
struct function_lengths {
    uint16_t slots[MEASURE_COUNT][LENGTH_BUCKETS]; /* An index into `buckets` plus 1, or 0. */
    VEC(struct length_bucket) buckets;
};

/* All zeros is empty. */
struct lengths {
    VEC(struct function_lengths *) by_function;
};

void lengths_deinit(struct lengths *lengths);

MUST_USE struct error *lengths_add(struct lengths *lengths, const struct function *function,
                                   const struct example *call);
MUST_USE struct error *lengths_merge(struct lengths *lengths, const struct lengths *more);

/* Returns the index of the bucket for a length. */
unsigned lengths_index(uint64_t length);

/* Returns a bucket, or NULL if no call fell in it. */
const struct length_bucket *lengths_bucket(const struct lengths *lengths,
                                           const struct function *function, enum measure measure,
                                           unsigned index);

#endif
