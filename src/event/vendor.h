/*
 * The CPU vendor's event names, such as INST_RETIRED.ANY_P, through libpfm4.
 *
 * Its tables take milliseconds to relocate, which every command would pay at start-up, so it is
 * loaded only for a name that nothing else knows. Without it there are no such names.
 */
#ifndef PTSCOPE_EVENT_VENDOR_H
#define PTSCOPE_EVENT_VENDOR_H

#include <linux/perf_event.h>
#include <stdbool.h>

/* Sets the attr's type and its three config words. */
bool vendor_event_find(const char *name, struct perf_event_attr *attr);

/* Visits this CPU's events, in lower case. The strings are valid during the call. */
void vendor_events_visit(void (*visit)(void *context, const char *name, const char *description),
                         void *context);

#endif
