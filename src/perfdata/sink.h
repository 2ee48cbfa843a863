/* Where a recording goes: standard output, a pipe, a device or a new private file. */
#ifndef PTSCOPE_PERFDATA_SINK_H
#define PTSCOPE_PERFDATA_SINK_H

#include <stdbool.h>

#include "base/error.h"

struct perf_sink {
    int fd;
    bool can_seek;
    char *name;    /* for messages */
    char *created; /* the path of the regular file that this made, or NULL */
    char *backup;  /* where the file that was there went, or NULL */
};

/* Deinitialise the sink even if this fails. */
MUST_USE struct error *perf_sink_init(const char *path, struct perf_sink *sink);

/* The same for an empty file that the caller has open, and keeps. */
MUST_USE struct error *perf_sink_init_on(int fd, const char *name, struct perf_sink *sink);

/* Undoes what perf_sink_init() did to the file system. */
void perf_sink_remove(const struct perf_sink *sink);

void perf_sink_deinit(struct perf_sink *sink);

#endif
