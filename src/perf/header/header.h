/* --header: what a recording says about itself and its machine, in perf's text. */
#ifndef PTSCOPE_PERF_HEADER_HEADER_H
#define PTSCOPE_PERF_HEADER_HEADER_H

#include "base/text.h"
#include "perfdata/file.h"

/* Without `is_full`, the topologies and the caches are only mentioned. */
void header_write(struct text *out, const struct perf_file *file, bool is_full);

/* One moment on the samples' clock and on the calendar's, in nanoseconds. */
struct clock_reference {
    uint32_t clock_id;
    uint64_t time_of_day;
    uint64_t time;
};

/* False if the recording has none. */
bool header_clock_reference(const struct perf_file *file, struct clock_reference *clock);

/* The local date and time, to the second. */
void write_date(struct text *out, uint64_t time_of_day);

#endif
