#ifndef PTSCOPE_EVENT_TRACEPOINT_H
#define PTSCOPE_EVENT_TRACEPOINT_H

#include "event/event.h"
#include "event/sysfs.h"

struct tracepoint {
    const char *system;
    const char *name;
    uint64_t id;
};

typedef VEC(struct tracepoint) tracepoint_list;

/* Appends the tracepoints that match two patterns, in order. Fails if tracefs is unreadable. */
MUST_USE struct error *tracepoints_find(const char *systems, const char *names, struct arena *arena,
                                        tracepoint_list *found);

/*
 * Appends perf's "tracing data", which a reader needs to parse the samples of a list's tracepoints.
 * Nothing is added for a list without any.
 */
MUST_USE struct error *tracepoints_describe(const struct event_list *list, struct text *data);

#endif
