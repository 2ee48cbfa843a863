/*
 * The holes that decoders meet in the part of a trace that was not searched when it was opened.
 * Any thread may add to the log. A hole is reported once, however often it is met.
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
};

void hole_log_init(const struct perf_file *file, const struct notes *notes, struct hole_log *log);
void hole_log_deinit(struct hole_log *log);

/* Adds a hole, given as its zeros in the mapped file. Returns false if memory ran out. */
MUST_USE bool hole_log_add(struct hole_log *log, const uint8_t *hole, size_t size);

/* Sums up in one note the holes that are new since the last call, if there are any. */
void hole_log_report(struct hole_log *log);

#endif
