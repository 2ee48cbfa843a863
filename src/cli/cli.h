/*
 * What the commands share. A command parses options, calls the library and returns a status.
 *
 * It declares its options once, in getopt_long()'s tables. From those come what every command does
 * alike: --help, --list-opts for the shells' completion, and the errors for a mistyped option or a
 * missing value. Its own loop then meets only options that are well formed.
 */
#ifndef PTSCOPE_CLI_CLI_H
#define PTSCOPE_CLI_CLI_H

#include <getopt.h>
#include <stdint.h>

#include "base/error.h"
#include "base/text.h"

enum {
    /* The `val` of an option of perf's that ptscope lacks. It is refused, and never suggested. */
    OPTION_UNSUPPORTED = 255
};

struct command {
    const char *name;
    const char *summary; /* It is also the title of docs/commands/NAME.md. */
    const char *help;    /* It runs from "usage: " to a last line of "example: ". */
    const char *short_options;
    const struct option *long_options;
    /* argv[0] is the command's name, and argv[-1] the program's. Returns the exit status. */
    int (*run)(int argc, char **argv);
    /* The question whose partial results the command writes, for `merge`. May be NULL. */
    const struct question_type *question;
};

/* Returns the exit status. */
int command_run(const struct command *command, int argc, char **argv);

enum {
    EXIT_OK = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 129,       /* As in perf. */
    EXIT_CLOSED_PIPE = 141, /* What a shell shows after SIGPIPE. */
};

/*
 * Makes the standard streams safe to use, even if they are closed or non-blocking. It must be
 * called before any file is opened.
 */
void cli_prepare_streams(void);

/* Writes each note to stderr, as one line. */
extern const struct notes cli_notes;

/* These report and destroy an error, and return the exit status for it. NULL is success. */
int cli_finish(struct error *error);
int cli_usage_error(struct error *error);

/* Returns the error for something of perf's that ptscope lacks, such as "--tui". */
RETURNS_ERROR struct error *cli_unsupported(const char *what);

/* Refuses words after the options, for a command of perf's, which takes its recording with -i. */
MUST_USE struct error *cli_expect_no_arguments(int argc, char *const *argv);

/* Takes a word after the options as the recording. `*path` is what -i gave, and may stay NULL. */
MUST_USE struct error *cli_take_recording(int argc, char *const *argv, const char **path);

RETURNS_ERROR struct error *cli_second_recording(const char *path);

/* Refuses to write binary output to a terminal. `option` is the one that would name a file. */
MUST_USE struct error *cli_spare_terminal(const char *path, const char *option);

/* Parses a number from `least` to `most`, in decimal or with 0x. `option` names it in the error. */
MUST_USE struct error *cli_parse_number(const char *option, const char *text, uint64_t least,
                                        uint64_t most, uint64_t *value);

/* Parses one of `names`, which end with NULL, and gives its index. */
MUST_USE struct error *cli_parse_choice(const char *option, const char *text,
                                        const char *const *names, unsigned *choice);

/* Parses a duration such as "1.5ms". */
MUST_USE struct error *cli_parse_duration(const char *option, const char *text,
                                          uint64_t *nanoseconds);

/* Parses a duration, or a bare number: nanoseconds, or instructions if a trace has no timestamps.
 */
MUST_USE struct error *cli_parse_length(const char *option, const char *text, uint64_t *length);

/* Returns "-" if standard input is a pipe and otherwise "perf.data", as perf does. */
const char *cli_default_input(void);

/* Gives `buildid.dir` in a string to free, or NULL if it is unset or --buildid-dir overrides it. */
MUST_USE struct error *cli_configured_cache(char **folder);

/* Writes the text to standard output, and deinitialises it. */
MUST_USE struct error *cli_print(struct text *text);

/* Returns the command of that name, or NULL. */
const struct command *cli_find_command(const char *name);

extern const struct command buildid_list_command;
extern const struct command bundle_command;
extern const struct command calls_command;
extern const struct command diff_command;
extern const struct command check_command;
extern const struct command config_command;
extern const struct command evlist_command;
extern const struct command export_command;
extern const struct command import_command;
extern const struct command inject_command;
extern const struct command latency_command;
extern const struct command list_command;
extern const struct command merge_command;
extern const struct command power_command;
extern const struct command profile_command;
extern const struct command record_command;
extern const struct command repair_command;
extern const struct command selftest_command;
extern const struct command report_command;
extern const struct command script_command;
extern const struct command tail_command;
extern const struct command version_command;
extern const struct command view_command;

/* Turns two signals that would end the program without a word into errors. */

/*
 * SIGXFSZ: a write past the limit on file sizes fails as one to a full disk does.
 * SIGBUS: a mapped file that shrinks, or whose disk fails, gives one line and `status`.
 */
void signals_become_errors(int status);

#endif
