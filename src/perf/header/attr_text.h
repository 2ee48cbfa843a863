/* An event's attr as text, for `evlist -v` and the header. */
#ifndef PTSCOPE_PERF_HEADER_ATTR_TEXT_H
#define PTSCOPE_PERF_HEADER_ATTR_TEXT_H

#include <linux/perf_event.h>

#include "base/text.h"

/*
 * Appends each field that is not 0, as perf 6.1 names it. `before` leads the first field and ", "
 * the others; `between` parts a name from its value.
 */
void attr_text_write(struct text *out, const struct perf_event_attr *attr, const char *before,
                     const char *between);

#endif
