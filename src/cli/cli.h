/* What the commands share. A command parses options, calls the library and returns a status. */
#ifndef PTSCOPE_CLI_CLI_H
#define PTSCOPE_CLI_CLI_H

#include <stdint.h>

#include "base/error.h"
#include "base/text.h"

enum {
    EXIT_OK = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 129,       /* as in perf */
    EXIT_CLOSED_PIPE = 141, /* what a shell shows after SIGPIPE */
};

/* Writes each note to stderr, as one line. */
extern const struct notes cli_notes;

/* These report and destroy an error, and return the exit status for it. NULL is success. */
int cli_finish(struct error *error);
int cli_usage_error(struct error *error);

/* The error for a '?' or ':' from getopt_long(), whose option string must start with ':'. */
RETURNS_ERROR struct error *cli_option_error(int result, char *const *argv);

/* The error for something of perf's that ptscope lacks, such as "--tui". */
RETURNS_ERROR struct error *cli_unsupported(const char *what);

/* After the options of a command that reads a recording. */
MUST_USE struct error *cli_expect_no_arguments(int argc, char *const *argv);

/* A whole number from `least` to `most`, in decimal or with 0x. `option` names it in the error. */
MUST_USE struct error *cli_parse_number(const char *option, const char *text, uint64_t least,
                                        uint64_t most, uint64_t *value);

/* As in perf, "-" if standard input is a pipe, else "perf.data". */
const char *cli_default_input(void);

/* The value of `buildid.dir`, to be freed; NULL if it is unset or --buildid-dir overrides it. */
MUST_USE struct error *cli_configured_cache(char **folder);

/* Writes the text to standard output, and deinitialises it. */
MUST_USE struct error *cli_print(struct text *text);

/* Each takes its own name as argv[0]. */
int command_buildid_list(int argc, char **argv);
int command_config(int argc, char **argv);
int command_evlist(int argc, char **argv);
int command_import(int argc, char **argv);
int command_inject(int argc, char **argv);
int command_list(int argc, char **argv);
int command_record(int argc, char **argv);
int command_report(int argc, char **argv);
int command_script(int argc, char **argv);

#endif
