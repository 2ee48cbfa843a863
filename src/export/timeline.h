/*
 * A timeline, for the formats of trace viewers: a track of slices for each thread, and counters.
 *
 * A slice is an interval in which one frame is on one thread's stack. On each track, the beginnings
 * and ends of slices come properly nested and never go back in time. A thread that parks its stack
 * ends all its slices, and they begin again where the stack is resumed. Threads share the clock, so
 * the software tracer's pauses cannot be cut out of it. They are slices of their own.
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
    uint32_t number;             /* Tracks are numbered from 1. */
    const struct track *process; /* NULL for a process. */
    int32_t id;                  /* A pid or a tid, or a made-up id if that is not unique. */
    const char *name;            /* Valid UTF-8. */
    const char *unit;            /* Only a counter has one. */
    uint64_t memo;               /* The format's writer may keep anything here. It starts as 0. */
};

enum slice_category {
    SLICE_CALL,
    SLICE_FOUND, /* The call was not seen. */
    SLICE_RESUMED,
    SLICE_TRACER,
    SLICE_CATEGORIES,
};

const char *slice_category_name(enum slice_category category);

/* A beginning or an end. Times are nanoseconds. */
struct slice_edge {
    struct track *track;
    uint64_t time;
    uint64_t thread_instructions; /* How many the thread has run so far. */
    const struct function *function;
    enum slice_category category;

    bool is_end;
    uint64_t instructions; /* How many the slice holds. */
    const char *ending;    /* How it ended, unless by a return or a tail call. */
};

/* A detail has a text, or else a number. */
struct instant_detail {
    const char *key;
    const char *text;
    uint64_t number;
    bool is_hex;
};

struct instant {
    struct track *track;
    uint64_t time;
    bool is_in_order; /* It comes in order among the edges of its track. */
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
    /* It is called before a track's first use. */
    void (*track)(void *context, struct track *track);
    void (*edge)(void *context, const struct slice_edge *edge);
    void (*instant)(void *context, const struct instant *instant);
    void (*counter)(void *context, const struct track *track, uint64_t time, uint64_t value);
};

MUST_USE struct error *timeline_write(const struct streamed *source,
                                      const struct timeline_writer *writer,
                                      struct export_writer *output);

/* The tracks of a timeline, each made and announced to the writer when it is first needed. */

struct open_slice {
    const struct function *function;
    uint64_t time;
    uint64_t thread_instructions;
    enum slice_category category;
};

/* Instructions that a stack has run since its last call or return, and that no slice has yet. */
struct unplaced_run {
    uint32_t stack;
    uint64_t instructions;
};

struct thread_track {
    struct track track;
    uint64_t time;
    uint64_t instructions;       /* How many of the thread's have been placed in slices. */
    uint64_t stack_instructions; /* The same moment, as its stack counts. */
    uint64_t stack_paused;       /* The `paused` of the moment at `time`. */
    uint32_t stack;              /* The stack whose frames the slices are. */
    uint32_t root;
    VEC(struct open_slice) slices;
    size_t written;                    /* How many of those have had their beginnings written. */
    VEC(struct unplaced_run) unplaced; /* Several, where the thread seems to run on several CPUs. */
};

enum gauge {
    GAUGE_FREQUENCY,
    GAUGE_C_STATE,
    GAUGES
};

/* Start with `writer` and `recording` set, and the rest as zeros. */
struct tracks {
    const struct timeline_writer *writer;
    const struct recording *recording;
    uint32_t count;
    VEC(struct thread_track *) threads;
    struct map processes; /* Keyed by pid. */
    struct map by_key;    /* Keyed by a traced thread's key. */
    struct map tids;      /* The set of ids that are taken. */
    struct map gauges;
    struct arena arena;
    struct text scratch;
};

/* These return NULL if memory ran out. */
struct thread_track *tracks_of_thread(struct tracks *tracks, const struct traced_thread *thread);
struct track *tracks_of_gauge(struct tracks *tracks, const struct stream *stream, enum gauge gauge);

void tracks_deinit(struct tracks *tracks);

#endif
