/* The command line of `report`, and its defaults from the configuration. */
#ifndef PTSCOPE_CLI_REPORT_OPTIONS_H
#define PTSCOPE_CLI_REPORT_OPTIONS_H

#include "cli/input_options.h"
#include "perf/report/report.h"

struct report_request {
    struct input_options input;
    struct report_options report;
    enum {
        SHOW_TABLES,
        SHOW_STATS,
        SHOW_HEADER,
        SHOW_DUMP,
    } action;
    bool has_header;
    bool has_full_header;
};

extern const char report_help[];
extern const char report_short_options[];
extern const struct option report_long_options[];

/* Deinitialise its `input` even if this fails. */
MUST_USE struct error *report_request_init(int argc, char **argv, struct report_request *request);

#endif
