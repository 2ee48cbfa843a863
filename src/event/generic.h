/* The events that the kernel knows by number on any machine: hardware, software and cache. */
#ifndef PTSCOPE_EVENT_GENERIC_H
#define PTSCOPE_EVENT_GENERIC_H

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>

struct generic_event {
    const char *name;
    const char *synonym; /* NULL if there is none */
    uint32_t type;
    uint64_t config;
};

/* These set the attr's type and config. A raw event is rNNNN, in hexadecimal. */
bool generic_event_find(const char *name, struct perf_event_attr *attr);
bool raw_event_parse(const char *name, struct perf_event_attr *attr);

/* Visits each event under its usual name, which is valid during the call. */
void generic_events_visit(void (*visit)(void *context, const struct generic_event *event),
                          void *context);

#endif
