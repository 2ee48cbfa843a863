/*
 * The events of a software recording, their ids, and the records that open it. Each thread has a
 * ring of its own, as with `perf record --per-thread`, numbered in the order of their births.
 */
#ifndef PTSCOPE_RECORD_SOFTWARE_LAYOUT_H
#define PTSCOPE_RECORD_SOFTWARE_LAYOUT_H

#include "perfdata/build.h"
#include "record/request.h"

struct layout {
    struct perf_event *events; /* the request's, in its order */
    uint64_t *ids;
    const struct perf_event *pt;
    const struct perf_event *tracking;
    /*
     * Several counters are told apart by an id for each of them in each ring. A file's ids are
     * fixed before its threads are known, which limits their number. 0 for no limit.
     */
    size_t ring_limit;
};

MUST_USE struct error *layout_init(const struct record_request *request, struct layout *layout);

void layout_deinit(struct layout *layout);

/* The records that precede the kernel's. `pid` is the command's. */
void layout_build_preamble(const struct layout *layout, const struct record_request *request,
                           int32_t pid, struct text *out);

/* The records that start a ring. `origin` gives its thread and the time. */
void layout_build_ring_start(const struct layout *layout, const struct record_request *request,
                             int32_t ring, struct perf_sample origin, struct text *out);

#endif
