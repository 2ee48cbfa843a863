/*
 * The events of a software recording, their ids, and the records that open it. Each thread has a
 * ring of its own, as with `perf record --per-thread`, numbered in the order of their births.
 */
#ifndef PTSCOPE_RECORD_SOFTWARE_LAYOUT_H
#define PTSCOPE_RECORD_SOFTWARE_LAYOUT_H

#include "record/output.h"
#include "record/software/tsc.h"

struct layout {
    const struct record_request *request;
    struct perf_event *events; /* the request's, in its order */
    id_list *ids;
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

/* The fields that end a record of the event about a thread. */
struct perf_sample layout_origin(const struct perf_event *event, int32_t pid, int32_t tid,
                                 uint64_t time);

/* Writes the records that precede the kernel's. `pid` is the first process's. */
MUST_USE struct error *layout_write_preamble(const struct layout *layout, const struct tsc *tsc,
                                             int32_t pid, struct output *output);

/* Writes the records that start a ring. */
MUST_USE struct error *layout_write_ring_start(const struct layout *layout, int32_t ring,
                                               const struct perf_task *task, uint64_t time,
                                               struct output *output);

#endif
