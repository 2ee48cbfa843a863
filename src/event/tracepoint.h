/* The kernel's tracepoints, as tracefs lists them. */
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

/* Appends those that match two shell patterns, in order. Fails only if tracefs is unreadable. */
MUST_USE struct error *tracepoints_find(const char *systems, const char *names, struct arena *arena,
                                        tracepoint_list *found);

/* perf's "tracing data": what a reader needs to take the samples of a list's tracepoints apart.
 * Nothing is added for a list without any. */
MUST_USE struct error *tracepoints_describe(const struct event_list *list, struct text *data);

#endif
