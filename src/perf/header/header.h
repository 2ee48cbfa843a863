/* --header: what a recording says about itself and its machine, in perf's text. */
#ifndef PTSCOPE_PERF_HEADER_HEADER_H
#define PTSCOPE_PERF_HEADER_HEADER_H

#include <linux/perf_event.h>

#include "base/text.h"
#include "machine/recording.h"
#include "perfdata/file.h"

/* Without `is_full`, the topologies and the caches are only mentioned. */
void header_write(struct text *out, const struct perf_file *file, bool is_full);

/* One moment on the samples' clock and on the calendar's, in nanoseconds. */
struct clock_reference {
    uint32_t clock_id;
    uint64_t time_of_day;
    uint64_t time;
};

/* Reads the recording's clock reference. Returns false if it has none. */
bool header_clock_reference(const struct perf_file *file, struct clock_reference *clock);

/* Writes the local date and time, to the second. */
void write_date(struct text *out, uint64_t time_of_day);

/* Appends each field of an attr that is not 0, as perf 6.1 names it. `before` leads the first field
 * and ", " the others. `between` parts a name from its value. */
void attr_text_write(struct text *out, const struct perf_event_attr *attr, const char *before,
                     const char *between);

/*
 * Appends the lines of `perf buildid-list`. A recording with no table of build ids lists the
 * binaries that its samples hit. A trace is not decoded, and is taken to hit everything.
 */
void build_ids_write(struct text *out, const struct recording *recording, bool only_hits);

#endif
