#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/suggest.h"
#include "cli/cli.h"
#include "image/search.h"

/* clang-format off */
static const struct command *const commands[] = {
    &list_command,
    &record_command,
    &check_command,
    &profile_command,
    &latency_command,
    &calls_command,
    &diff_command,
    &tail_command,
    &power_command,
    &view_command,
    &export_command,
    &merge_command,
    &script_command,
    &report_command,
    &inject_command,
    &import_command,
    &bundle_command,
    &repair_command,
    &evlist_command,
    &buildid_list_command,
    &config_command,
    &selftest_command,
    &version_command,
};
/* clang-format on */

static const char *const global_options[] = {"--buildid-dir", "--help", "--no-pager", "--version"};

const struct command *cli_find_command(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
        if (strcmp(name, commands[i]->name) == 0)
            return commands[i];
    }
    return NULL;
}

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
        printf("  %-13s %s\n", commands[i]->name, commands[i]->summary);
    puts("\n'ptscope COMMAND --help' lists a command's options.\n\n"
         "example: ptscope record -- ls && ptscope profile");
    return EXIT_OK;
}

static int list_commands(void)
{
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
        printf("%s ", commands[i]->name);
    puts("help");
    return EXIT_OK;
}

static int list_options(void)
{
    for (size_t i = 0; i < ARRAY_SIZE(global_options); i++)
        printf("%s ", global_options[i]);
    putchar('\n');
    return EXIT_OK;
}

static struct error *unknown_word(const char *word)
{
    struct suggestion suggestion = {.typed = word};
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
        suggestion_offer(&suggestion, commands[i]->name);
    suggestion_offer(&suggestion, "help");
    for (size_t i = 0; i < ARRAY_SIZE(global_options); i++)
        suggestion_offer(&suggestion, global_options[i]);
    return error_create("%s '%s'%s",
                        word[0] == '-' ? "unsupported or unknown option" : "unknown command", word,
                        suggestion.hint[0] ? suggestion.hint : "; see 'ptscope --help'");
}

static struct error *replaced_command(const char *perfs, const char *ours)
{
    return error_create("'%s' is unsupported; try 'ptscope %s'", perfs, ours);
}

static int run_command(int argc, char **argv)
{
    const char *name = IS_ONE_OF(argv[0], "--version", "-v") ? "version" : argv[0];
    const struct command *command = cli_find_command(name);
    if (command)
        return command_run(command, argc, argv);
    if (strcmp(name, "annotate") == 0)
        return cli_usage_error(replaced_command(name, "profile --annotate FUNCTION"));
    if (strcmp(name, "archive") == 0)
        return cli_usage_error(replaced_command(name, "bundle"));
    if (IS_ONE_OF(name, "bench", "buildid-cache", "c2c", "daemon", "data", "ftrace", "iostat",
                  "kallsyms", "kmem", "kvm", "kwork", "lock", "mem", "probe", "sched", "stat",
                  "test", "timechart", "top", "trace"))
        return cli_usage_error(cli_unsupported(name));
    return cli_usage_error(unknown_word(name));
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
    char *program = *argv++;
    argc--;
    int status = cli_usage_error(take_global_options(&argc, &argv));
    if (status != EXIT_OK)
        return status;
    argv[-1] = program;
    if (strcmp(argv[0], "--list-cmds") == 0)
        return list_commands();
    if (strcmp(argv[0], "--list-opts") == 0)
        return list_options();
    if (!IS_ONE_OF(argv[0], "help", "--help", "-h"))
        return run_command(argc, argv);
    if (argc == 1 || IS_ONE_OF(argv[1], "help", "--help", "-h"))
        return print_help();
    return run_command(2, (char *[]){argv[1], "--help", NULL});
}

int main(int argc, char **argv)
{
    cli_prepare_streams();
    input_files_track();
    signals_become_errors(EXIT_FAILED);
    int status = run(argc, argv);
    if (fflush(stdout) != 0 && status == EXIT_OK)
        return cli_finish(error_from_errno(errno, "cannot write standard output"));
    return status;
}
