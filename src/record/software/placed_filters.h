/* Where the ranges of --filter lie in one address space, and what they say of an address. */
#ifndef PTSCOPE_RECORD_SOFTWARE_PLACED_FILTERS_H
#define PTSCOPE_RECORD_SOFTWARE_PLACED_FILTERS_H

#include "perfdata/build.h"
#include "record/request.h"

enum {
    MOST_FILTERS = 8
};

struct placed_filter {
    uint64_t start;
    uint64_t size; /* 0 while its file is not mapped */
    bool stops;
};

struct placed_filters {
    size_t count;
    struct placed_filter placed[MOST_FILTERS];
};

enum filter_verdict {
    FILTER_ADMITS,
    FILTER_REJECTS,
    FILTER_STOPS,
};

void placed_filters_init(const struct record_request *request, struct placed_filters *filters);

/* Takes an executable mapping. */
void placed_filters_add_map(struct placed_filters *filters, const struct record_request *request,
                            const struct perf_mmap *map);

enum filter_verdict placed_filters_judge(const struct placed_filters *filters, uint64_t ip);

#endif
