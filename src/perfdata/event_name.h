/* The names that perf gives to events for which a file has none. */
#ifndef PTSCOPE_PERFDATA_EVENT_NAME_H
#define PTSCOPE_PERFDATA_EVENT_NAME_H

#include <linux/perf_event.h>

enum {
    PERF_EVENT_NAME_SIZE = 64
};

/* Such as ":u", ":uH" or "". Returns `buffer`. */
const char *perf_event_modifiers(const struct perf_event_attr *attr, char buffer[static 16]);

/* Such as "cycles:u", "raw 0x1a8" or, for Intel PT too, "unknown attr type: 8". */
const char *perf_event_default_name(const struct perf_event_attr *attr,
                                    char buffer[static PERF_EVENT_NAME_SIZE]);

#endif
