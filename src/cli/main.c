#include <stdio.h>
#include <string.h>

#include "cli/cli.h"

static int command_version(int argc, char **argv)
{
    if (argc > 1)
        return cli_usage_error(error_create("'%s' takes no arguments", argv[0]));
    puts("ptscope version " PTSCOPE_VERSION);
    return EXIT_OK;
}

static const struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {"list", command_list, "list the events, and what Intel PT can do here"},
    {"record", command_record, "run a command, or watch running code, and save its trace"},
    {"script", command_script, "decode a recording and print its samples"},
    {"import", command_import, "wrap a raw trace from another tool into a perf.data"},
    {"config", command_config, "list, get and set the variables of perf's configuration"},
    {"version", command_version, "print the version"},
};

static int print_help(void)
{
    puts("usage: ptscope COMMAND [OPTION]...\n\n"
         "Record and decode Intel Processor Trace, in perf's file format.\n");
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
        printf("  %-9s %s\n", commands[i].name, commands[i].summary);
    puts("\n'ptscope COMMAND --help' lists a command's options.");
    return EXIT_OK;
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return cli_usage_error(error_create("no command given; see 'ptscope --help'"));

    const char *name = argv[1];
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0)
        return print_help();
    if (strcmp(name, "--version") == 0)
        name = "version";

    for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
        if (strcmp(name, commands[i].name) == 0)
            return commands[i].run(argc - 1, argv + 1);
    }
    return cli_usage_error(error_create("unknown command '%s'; see 'ptscope --help'", name));
}
