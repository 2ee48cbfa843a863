/*
 * An event to record: the attr that goes to the kernel and into the file, its name and its group.
 *
 * The parser sets what the event's own text says, and marks it in `given`. The settings of the
 * whole recording then fill in the rest.
 */
#ifndef PTSCOPE_EVENT_EVENT_H
#define PTSCOPE_EVENT_EVENT_H

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"
#include "base/vec.h"

struct pmu;

/* What the software source can count. */
enum emulated_event {
    EMULATED_NONE,
    EMULATED_INSTRUCTIONS,
    EMULATED_BRANCHES,
    EMULATED_MEM_LOADS,
    EMULATED_MEM_STORES,
};

struct event {
    struct perf_event_attr attr;
    const char *name;
    const struct pmu *pmu; /* NULL unless it was named through one */
    size_t leader;         /* an index in the list: its own, unless it follows a group's leader */
    bool is_pt;
    bool is_tracking;             /* it carries the records of maps and tasks */
    enum emulated_event emulated; /* set for the software source only */
};

/* A group's members follow their leader. All zeros is an empty list. */
struct event_list {
    VEC(struct event) events;
    struct arena strings;
};

/* NULL if there is none. */
struct event *event_list_pt(const struct event_list *list);

void event_list_deinit(struct event_list *list);

#endif
