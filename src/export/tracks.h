/* The tracks of a timeline, each made and announced to the writer when it is first needed. */
#ifndef PTSCOPE_EXPORT_TRACKS_H
#define PTSCOPE_EXPORT_TRACKS_H

#include "export/timeline.h"

struct open_slice {
    const struct function *function;
    uint64_t time;
    uint64_t thread_instructions;
    enum slice_category category;
};

struct thread_track {
    struct track track;
    uint64_t time;
    uint64_t instructions;       /* How many the thread has run. */
    uint64_t stack_instructions; /* The same moment, as its stack counts. */
    uint32_t stack;              /* The stack whose frames the slices are. */
    uint32_t root;
    VEC(struct open_slice) slices;
    size_t written; /* How many of those have had their beginnings written. */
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
