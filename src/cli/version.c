#include <errno.h>
#include <stdio.h>

#include "base/optional.h"
#include "cli/cli.h"

enum {
    OPTION_BUILD_OPTIONS = 256
};

static const struct option long_options[] = {
    {"build-options", no_argument, NULL, OPTION_BUILD_OPTIONS},
    {0},
};

static const char help[] = "usage: ptscope version [--build-options]\n"
                           "\n"
                           "Print the version.\n"
                           "\n"
                           "      --build-options  and which optional libraries this build has\n"
                           "\n"
                           "example: ptscope version --build-options\n";

static int run(int argc, char **argv)
{
    bool lists_options = false;
    while (getopt_long(argc, argv, "", long_options, NULL) != -1)
        lists_options = true;
    if (optind < argc)
        return cli_usage_error(error_create("unexpected argument '%s'", argv[optind]));

    /* Tools choose their options by the version of perf, so a link of that name gives one. */
    puts(strcmp(program_invocation_short_name, "perf") == 0
             ? "perf version 6.1 (ptscope " PTSCOPE_VERSION ")"
             : "ptscope version " PTSCOPE_VERSION);
    for (const struct optional *part = optional_parts; lists_options && part->name; part++)
        printf("%22s: [ %-3s ]  # %s\n", part->name, part->is_built ? "on" : "OFF", part->purpose);
    return EXIT_OK;
}

const struct command version_command = {
    .name = "version",
    .summary = "print the version, and what this build can do",
    .help = help,
    .short_options = "",
    .long_options = long_options,
    .run = run,
};
