#ifndef PTSCOPE_PERFDATA_EVENT_NAME_H
#define PTSCOPE_PERFDATA_EVENT_NAME_H

#include <linux/perf_event.h>

enum {
    PERF_EVENT_NAME_SIZE = 64
};

/* Writes an event's modifiers, such as ":u", ":uH" or "", and returns `buffer`. */
const char *perf_event_modifiers(const struct perf_event_attr *attr, char buffer[static 16]);

/* Returns perf's name for an event that a file does not name, such as "cycles:u" or "raw 0x1a8". */
const char *perf_event_default_name(const struct perf_event_attr *attr,
                                    char buffer[static PERF_EVENT_NAME_SIZE]);

#endif
