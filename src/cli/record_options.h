/* The command line of `record`. */
#ifndef PTSCOPE_CLI_RECORD_OPTIONS_H
#define PTSCOPE_CLI_RECORD_OPTIONS_H

#include "cli/cli.h"
#include "record/options.h"

struct record_arguments {
    struct record_options options;
    bool is_quiet;
};

extern const char record_help[];
extern const char record_short_options[];
extern const struct option record_long_options[];

/* `argv` follows the program's own name. Free `options.events` even if this fails. */
MUST_USE struct error *record_arguments_parse(int argc, char **argv,
                                              struct record_arguments *command);

#endif
