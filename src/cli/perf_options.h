/* The command lines of `script` and `report`, which are perf's. */
#ifndef PTSCOPE_CLI_PERF_OPTIONS_H
#define PTSCOPE_CLI_PERF_OPTIONS_H

#include "cli/input_options.h"
#include "perf/report/report.h"
#include "perf/script/script.h"

struct script_request {
    struct input_options input;
    struct script_options script;
    VEC(char *) dlfilter_arguments;
    bool lists_dlfilters;
    bool dumps;
    bool shows_header;
    bool shows_only_header;
    bool shows_full_header;
};

extern const char script_help[];
extern const char script_short_options[];
extern const struct option script_long_options[];

/* The caller must deinitialise the result even if this fails. */
MUST_USE struct error *script_request_init(int argc, char **argv, struct script_request *request);

void script_request_deinit(struct script_request *request);

/* `report` also takes defaults from the configuration. */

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
