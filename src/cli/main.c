#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "image/search.h"

/* Tools choose their options by the version of perf, so a link of that name gives one. */
static int command_version(int argc, char **argv)
{
    if (argc > 1)
        return cli_usage_error(cli_unsupported(argv[1]));
    puts(strcmp(program_invocation_short_name, "perf") == 0
             ? "perf version 6.1 (ptscope " PTSCOPE_VERSION ")"
             : "ptscope version " PTSCOPE_VERSION);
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
    {"report", command_report, "add up the samples by function, with call graphs"},
    {"inject", command_inject, "rewrite a recording with samples in place of its trace"},
    {"evlist", command_evlist, "list a recording's events"},
    {"buildid-list", command_buildid_list, "list the build ids of a recording's binaries"},
    {"import", command_import, "wrap a raw trace from another tool into a perf.data"},
    {"config", command_config, "list, get and set the variables of perf's configuration"},
    {"version", command_version, "print the version"},
};

static bool is_one_of(const char *word, const char *const *words)
{
    while (*words && strcmp(word, *words) != 0)
        words++;
    return *words;
}

#define IS_ONE_OF(word, ...) is_one_of(word, (const char *const[]){__VA_ARGS__, NULL})

static int print_help(void)
{
    puts("usage: ptscope [--buildid-dir DIR] COMMAND [OPTION]...\n\n"
         "Record and decode Intel Processor Trace, in perf's file format.\n");
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
        printf("  %-13s %s\n", commands[i].name, commands[i].summary);
    puts("\n'ptscope COMMAND --help' lists a command's options.");
    return EXIT_OK;
}

static int list_commands(void)
{
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
        printf("%s ", commands[i].name);
    puts("help");
    return EXIT_OK;
}

static int run_command(int argc, char **argv)
{
    const char *name = IS_ONE_OF(argv[0], "--version", "-v") ? "version" : argv[0];
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
        if (strcmp(name, commands[i].name) == 0)
            return commands[i].run(argc, argv);
    }
    if (IS_ONE_OF(name, "annotate", "archive", "bench", "buildid-cache", "c2c", "daemon", "data",
                  "diff", "ftrace", "iostat", "kallsyms", "kmem", "kvm", "kwork", "lock", "mem",
                  "probe", "sched", "stat", "test", "timechart", "top", "trace"))
        return cli_usage_error(cli_unsupported(name));
    return cli_usage_error(
        error_create("%s '%s'; see 'ptscope --help'",
                     name[0] == '-' ? "unsupported or unknown option" : "unknown command", name));
}

/* Steps over the options of perf's that come before a command. */
static struct error *take_global_options(int *argc, char ***argv)
{
    for (; *argc > 0; --*argc, ++*argv) {
        if (strcmp(**argv, "--buildid-dir") == 0) {
            if (--*argc == 0)
                return error_create("option '--buildid-dir' needs a value");
            if (setenv(BUILD_ID_CACHE_VARIABLE, *++*argv, true) != 0)
                return error_no_memory();
        } else if (strcmp(**argv, "--no-pager") != 0) {
            return NULL;
        }
    }
    return error_create("no command given; see 'ptscope --help'");
}

static int run(int argc, char **argv)
{
    int status = cli_usage_error(take_global_options(&argc, &argv));
    if (status != EXIT_OK)
        return status;
    if (strcmp(argv[0], "--list-cmds") == 0)
        return list_commands();
    if (!IS_ONE_OF(argv[0], "help", "--help", "-h"))
        return run_command(argc, argv);
    if (argc == 1 || IS_ONE_OF(argv[1], "help", "version"))
        return print_help();
    return run_command(2, (char *[]){argv[1], "--help", NULL});
}

int main(int argc, char **argv)
{
    int status = run(argc - 1, argv + 1);
    if (fflush(stdout) != 0 && status == EXIT_OK)
        return cli_finish(error_from_errno(errno, "cannot write standard output"));
    return status;
}
