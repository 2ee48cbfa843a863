/*
 * A lane is a row of the page's timeline. Each thread has one, and so has each CPU with a track.
 *
 * The overview's pass makes them, on any worker. They are then put in order and stay as they are,
 * so that every later pass over a window finds the same ones.
 */
#ifndef PTSCOPE_VIEW_MODEL_LANES_H
#define PTSCOPE_VIEW_MODEL_LANES_H

#include <pthread.h>

#include "analysis/core/calls.h"
#include "base/map.h"

/* The tracks, in the order in which they are drawn. Each comment says what a point's value is. */
enum track {
    TRACK_THREAD,    /* The tid of the thread that a CPU runs. */
    TRACK_SWITCHES,  /* An enum switch_value. */
    TRACK_FREQUENCY, /* The frequency in MHz. */
    TRACK_SLEEP,     /* The C-state. */
    TRACK_PEBS,      /* The instruction's address. */
    TRACK_PTWRITE,   /* The payload. */
    TRACK_GAPS,      /* Whether the label is a missing binary, and not the cause itself. */
    TRACK_RUNNING,   /* Whether the thread is in traced code. */
    TRACK_COUNT,
};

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

#endif
