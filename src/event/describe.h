#ifndef PTSCOPE_EVENT_DESCRIBE_H
#define PTSCOPE_EVENT_DESCRIBE_H

#include "base/text.h"
#include "event/event.h"

/* Appends the line that `perf evlist -v` prints: the name, and each field that is not 0. */
void event_describe(const struct event *event, struct text *text);

#endif
