/*
 * The losses that only a decoder finds: holes in the part of a trace that was not searched when it
 * was opened, and threads that the software source had to let go. Any thread may add to the log. A
 * loss is reported once, however often it is met.
 */
#ifndef PTSCOPE_MACHINE_HOLE_LOG_H
#define PTSCOPE_MACHINE_HOLE_LOG_H

#include <pthread.h>

#include "base/map.h"
#include "base/vec.h"
#include "perfdata/file.h"

struct hole_log {
    const struct perf_file *file;
    const struct notes *notes;
    pthread_mutex_t lock;
    struct map met; /* by address */
    VEC(struct perf_damage) unreported;
    uint64_t obstacles; /* a bit for each enum software_obstacle that has been met */
    uint64_t reported_obstacles;
};

void hole_log_init(const struct perf_file *file, const struct notes *notes, struct hole_log *log);
void hole_log_deinit(struct hole_log *log);

/* Adds a hole, given as its zeros in the mapped file. Returns false if memory ran out. */
MUST_USE bool hole_log_add(struct hole_log *log, const uint8_t *hole, size_t size);

void hole_log_add_obstacle(struct hole_log *log, uint64_t obstacle);

/* Reports what is new since the last call: the holes in one note, and each obstacle in another. */
void hole_log_report(struct hole_log *log);

#endif
