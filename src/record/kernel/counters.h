/*
 * A list of events, opened for every CPU and thread of a target, with the rings that they fill.
 *
 * The events of one CPU share a ring. Without CPUs, those of one thread do.
 */
#ifndef PTSCOPE_RECORD_KERNEL_COUNTERS_H
#define PTSCOPE_RECORD_KERNEL_COUNTERS_H

#include <poll.h>

#include "event/sysfs.h"
#include "record/kernel/ring.h"
#include "record/request.h"

/* One descriptor. */
struct counter {
    size_t event;
    size_t ring;
    int cpu; /* these two are -1 for any */
    int tid;
    int fd;
    uint64_t id;
};

struct counter_layout {
    const int_list *cpus;
    const int_list *threads; /* none to watch the CPUs themselves */
    uint64_t data_size;
    uint64_t trace_size;
    bool trace_overwrites;
};

/* All zeros is an empty set. */
struct counters {
    struct event_list *list;
    VEC(struct counter) open;
    VEC(struct ring) rings;
    VEC(size_t) watched; /* for each ring, a counter to poll; SIZE_MAX once all have ended */
};

typedef VEC(struct pollfd) poll_list;

/*
 * A thread that has just ended is left out. Where an event allows it, as with the modifiers P and
 * W, its attr is lowered to what the kernel takes. Deinitialise the set even if this fails.
 */
MUST_USE struct error *counters_open(struct event_list *list, const struct counter_layout *layout,
                                     struct counters *counters);

void counters_deinit(struct counters *counters);

enum {
    EVERY_RING = -1
};

/* Enables or disables an event, on one ring or on all. */
void counters_switch(const struct counters *counters, const struct event *event, ssize_t ring,
                     bool enable);

/* Appends one entry for each ring. Hand the same entries back after poll(). */
MUST_USE struct error *counters_add_polls(const struct counters *counters, poll_list *polls);
void counters_note_polls(struct counters *counters, const struct pollfd *polls);

/* False once every thread that was watched has ended. */
bool counters_are_live(const struct counters *counters);

/* All the records that the kernel could not store. 0 before Linux 6.0. */
uint64_t counters_read_lost(const struct counters *counters);

/* Builds the first records: the clock, the ids, the trace's set-up, the target and its tasks. */
MUST_USE struct error *opening_build(const struct record_request *request,
                                     const struct counters *counters, const int_list *threads,
                                     struct text *records);

#endif
