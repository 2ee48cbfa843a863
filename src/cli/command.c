
#include <limits.h>
#include <stdio.h>

#include "base/suggest.h"
#include "base/vec.h"
#include "cli/cli.h"

/* A command's tables with --help added, and a copy of its words, which getopt_long() reorders. */
struct precheck {
    const char *name;
    struct text letters;
    VEC(struct option) options;
    VEC(char *) words;
};

static struct error *precheck_init(const struct command *command, int argc, char **argv,
                                   struct precheck *check)
{
    *check = (struct precheck){.name = command->name};
    const char *letters = command->short_options;
    text_printf(&check->letters, "%s:h%s", letters[0] == '+' ? "+" : "",
                letters + strspn(letters, "+:"));

    bool fits = vec_push(&check->options, (struct option){"help", no_argument, NULL, 'h'});
    for (const struct option *option = command->long_options; option->name; option++)
        fits &= vec_push(&check->options, *option);
    fits &= vec_push(&check->options, (struct option){0});
    for (int i = 0; i <= argc; i++)
        fits &= vec_push(&check->words, argv[i]);
    return fits && !check->letters.failed ? NULL : error_no_memory();
}

static void precheck_deinit(struct precheck *check)
{
    text_deinit(&check->letters);
    vec_deinit(&check->options);
    vec_deinit(&check->words);
}

static bool is_offered(const struct option *option)
{
    return option->name && option->val != OPTION_UNSUPPORTED;
}

static void list_options(const struct precheck *check)
{
    vec_for_each (option, &check->options) {
        if (is_offered(option))
            printf("--%s ", option->name);
    }
    putchar('\n');
}

/* Lists the options that `typed` is a start of, if there are several. */
static struct error *check_abbreviation(const struct precheck *check, const char *typed)
{
    struct text names = {0};
    size_t count = 0;
    vec_for_each (option, &check->options) {
        if (is_offered(option) && strncmp(option->name, typed, strlen(typed)) == 0)
            text_printf(&names, "%s'--%s'", count++ ? " or " : "", option->name);
    }
    struct error *error = count ? error_create("option '--%s' is ambiguous; did you mean %s?",
                                               typed, text_string(&names))
                                : NULL;
    text_deinit(&names);
    return error;
}

/* `word` may be a long option with one dash, of which getopt_long() has refused a letter. */
static struct error *unknown_option(const struct precheck *check, const char *word,
                                    const char *shown)
{
    char typed[SUGGESTION_LONGEST];
    const char *name = word + (word[1] == '-' ? 2 : 1);
    snprintf(typed, sizeof(typed), "%.*s", (int)strcspn(name, "="), name);
    if (word[1] == '-' && typed[0])
        TRY(check_abbreviation(check, typed));

    struct suggestion suggestion = {.typed = typed, .prefix = "--"};
    vec_for_each (option, &check->options) {
        if (is_offered(option))
            suggestion_offer(&suggestion, option->name);
    }
    if (suggestion.hint[0])
        return error_create("unsupported or unknown option '%s'%s", shown, suggestion.hint);
    return error_create("unsupported or unknown option '%s'; see 'ptscope %s --help'", shown,
                        check->name);
}

/* At the Z of "-Za", getopt has not yet stepped past the word. */
static bool is_inside_letters(const char *word)
{
    if (!word || word[0] != '-' || word[1] == '-' || optopt <= 0 || optopt > UCHAR_MAX)
        return false;
    const char *letter = strchr(word, optopt);
    return letter && letter[1];
}

/* Returns the error that a '?' or a ':' from getopt_long() stands for. */
static struct error *option_error(const struct precheck *check, int result)
{
    char *const *words = check->words.items;
    const char *word = words[is_inside_letters(words[optind]) ? optind : optind - 1];
    char letter[] = {'-', (char)optopt, '\0'};
    bool is_long = strncmp(word, "--", 2) == 0;
    const char *shown = is_long || !optopt ? word : letter;

    if (result == ':')
        return error_create("option '%s' needs a value", shown);
    if (is_long && optopt && strchr(word, '='))
        return error_create("option '%.*s' takes no value", (int)strcspn(word, "="), word);
    return unknown_option(check, word, shown);
}

static struct error *refuse_option(const struct option *option)
{
    char what[64];
    snprintf(what, sizeof(what), "--%s", option->name);
    return cli_unsupported(what);
}

static struct error *check_options(struct precheck *check, bool *wants_help)
{
    for (;;) {
        int index = 0;
        int option = getopt_long((int)check->words.count - 1, check->words.items,
                                 text_string(&check->letters), check->options.items, &index);
        *wants_help = option == 'h';
        if (option == -1 || *wants_help)
            return NULL;
        if (option == '?' || option == ':')
            return option_error(check, option);
        if (option == OPTION_UNSUPPORTED)
            return refuse_option(&check->options.items[index]);
    }
}

int command_run(const struct command *command, int argc, char **argv)
{
    bool wants_list = argc == 2 && strcmp(argv[1], "--list-opts") == 0;
    bool wants_help = false;
    struct precheck check;
    int status = cli_finish(precheck_init(command, argc, argv, &check));
    if (status == EXIT_OK && wants_list)
        list_options(&check);
    else if (status == EXIT_OK)
        status = cli_usage_error(check_options(&check, &wants_help));
    precheck_deinit(&check);

    if (wants_help)
        fputs(command->help, stdout);
    if (status != EXIT_OK || wants_list || wants_help)
        return status;
    optind = 0; /* Makes getopt_long() start afresh. */
    return command->run(argc, argv);
}
