/*
 * A command declares its options once, in getopt_long()'s tables. From those come what every
 * command does alike: --help, --list-opts for the shells' completion, and the errors for a
 * mistyped option or a missing value. Its own loop then meets only options that are well formed.
 */
#ifndef PTSCOPE_CLI_COMMAND_H
#define PTSCOPE_CLI_COMMAND_H

#include <getopt.h>

enum {
    /* The `val` of an option of perf's that ptscope lacks. It is refused, and never suggested. */
    OPTION_UNSUPPORTED = 255
};

struct command {
    const char *name;
    const char *summary; /* also the title of docs/NAME.md */
    const char *help;    /* from "usage: " to a last line that starts with "example: " */
    const char *short_options;
    const struct option *long_options;
    /* argv[0] is the command's name, and argv[-1] the program's. Returns the exit status. */
    int (*run)(int argc, char **argv);
    /* The question whose partial results the command writes, for `merge`. May be NULL. */
    const struct question_type *question;
};

/* Returns the exit status. */
int command_run(const struct command *command, int argc, char **argv);

#endif
