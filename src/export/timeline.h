/*
 * A timeline, for the formats of trace viewers: a track of slices for each thread, and counters.
 *
 * A slice is a stay of one frame on one thread. On each track, the beginnings and ends of slices
 * come properly nested and never go back in time. A thread that parks its stack ends all its
 * slices, and they begin again where the stack is resumed.
 */
#ifndef PTSCOPE_EXPORT_TIMELINE_H
#define PTSCOPE_EXPORT_TIMELINE_H

#include "export/export.h"

enum track_kind {
    TRACK_PROCESS,
    TRACK_THREAD,
    TRACK_COUNTER,
};

struct track {
    enum track_kind kind;
    uint32_t number;             /* from 1 */
    const struct track *process; /* NULL for a process */
    int32_t id;                  /* a pid or a tid. One is made up where that would not be unique */
    const char *name;            /* valid UTF-8 */
    const char *unit;            /* of a counter */
    uint64_t memo;               /* the writer's own; 0 at first */
};

enum slice_category {
    SLICE_CALL,
    SLICE_FOUND, /* the call was not seen */
    SLICE_RESUMED,
    SLICE_CATEGORIES,
};

const char *slice_category_name(enum slice_category category);

/* A beginning or an end. Times are nanoseconds. */
struct slice_edge {
    struct track *track;
    uint64_t time;
    uint64_t thread_instructions; /* so far */
    const struct function *function;
    enum slice_category category;

    bool is_end;
    uint64_t instructions; /* in the slice */
    const char *ending;    /* how, unless by a return or a tail call */
};

/* It has a text, or else a number. */
struct instant_detail {
    const char *key;
    const char *text;
    uint64_t number;
    bool is_hex;
};

struct instant {
    struct track *track;
    uint64_t time;
    bool is_in_order; /* among the edges of its track */
    const char *category;
    const char *name;
    struct instant_detail details[6];
    size_t detail_count;
};

/* Each function appends to the writer. All names but a function's are valid UTF-8. */
struct timeline_writer {
    void *context;
    /* No time is before `origin`. The note says what the clock is; NULL if it is a real one. */
    void (*begin)(void *context, uint64_t origin, const char *note);
    void (*track)(void *context, struct track *track); /* before its first use */
    void (*edge)(void *context, const struct slice_edge *edge);
    void (*instant)(void *context, const struct instant *instant);
    void (*counter)(void *context, const struct track *track, uint64_t time, uint64_t value);
};

MUST_USE struct error *timeline_write(const struct streamed *source,
                                      const struct timeline_writer *writer,
                                      struct export_writer *output);

#endif
