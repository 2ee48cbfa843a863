/* perf report's -g option: how to show call chains. */
#ifndef PTSCOPE_PERF_REPORT_GRAPH_STYLE_H
#define PTSCOPE_PERF_REPORT_GRAPH_STYLE_H

#include <stdint.h>

#include "base/error.h"

#define GRAPH_DEFAULT_LEAST_PERCENT 0.5

struct graph_style {
    enum {
        GRAPH_ABSOLUTE,
        GRAPH_FRACTAL, /* each percentage is of the branch above */
        GRAPH_FLAT,
        GRAPH_FOLDED,
        GRAPH_NONE,
    } shape;
    enum {
        ORDER_AUTOMATIC,
        ORDER_CALLER, /* the outermost frame first */
        ORDER_CALLEE,
    } order;
    enum {
        VALUE_PERCENT,
        VALUE_PERIOD,
        VALUE_COUNT,
    } value;
    double least_percent;
    uint64_t most_branches; /* 0 for no limit */
};

/* Changes what the words and numbers name, and leaves the rest. */
MUST_USE struct error *graph_style_parse(const char *text, struct graph_style *style);

#endif
