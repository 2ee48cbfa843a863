/* The command line of `record`. */
#ifndef PTSCOPE_CLI_RECORD_OPTIONS_H
#define PTSCOPE_CLI_RECORD_OPTIONS_H

#include "record/options.h"

struct record_command {
    struct record_options options;
    bool is_quiet;
    bool wants_help;
};

extern const char record_usage[];

/* `argv` follows the program's own name. Free `options.events` even if this fails. */
MUST_USE struct error *record_command_parse(int argc, char **argv, struct record_command *command);

#endif
