/* The command line of `script`. */
#ifndef PTSCOPE_CLI_SCRIPT_OPTIONS_H
#define PTSCOPE_CLI_SCRIPT_OPTIONS_H

#include "cli/input_options.h"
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

#endif
