#include "cli/cli.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "config/config.h"
#include "image/search.h"

/* Messages quote paths and recorded names, which may hold anything. */
static void print_message(void *context, const char *message)
{
    (void)context;
    struct text line = {0};
    text_add_escaped(&line, message);
    fprintf(stderr, "ptscope: %s\n", line.failed ? "out of memory" : text_string(&line));
    text_deinit(&line);
}

const struct notes cli_notes = {.write = print_message};

static int report(struct error *error, int status)
{
    if (!error)
        return EXIT_OK;
    /* Where SIGPIPE is ignored, a reader that has had enough shows as an error. */
    if (error_errno(error) == EPIPE)
        status = EXIT_CLOSED_PIPE;
    else
        print_message(NULL, error_message(error));
    error_destroy(error);
    return status;
}

int cli_finish(struct error *error)
{
    return report(error, EXIT_FAILED);
}

int cli_usage_error(struct error *error)
{
    return report(error, EXIT_USAGE);
}

struct error *cli_unsupported(const char *what)
{
    return error_create("'%s' is unsupported: this is ptscope, which has only a part of perf",
                        what);
}

struct error *cli_expect_no_arguments(int argc, char *const *argv)
{
    if (optind == argc)
        return NULL;
    return error_create("unexpected argument '%s'; a recording is given with -i", argv[optind]);
}

struct error *cli_take_recording(int argc, char *const *argv, const char **path)
{
    for (int i = optind; i < argc; i++) {
        if (*path)
            return cli_second_recording(argv[i]);
        *path = argv[i];
    }
    return NULL;
}

struct error *cli_second_recording(const char *path)
{
    return error_create("this command reads one recording, and '%s' would be a second", path);
}

struct error *cli_spare_terminal(const char *path, const char *option)
{
    if (strcmp(path, "-") != 0 || !isatty(STDOUT_FILENO))
        return NULL;
    return error_create("standard output is a terminal; name a file with %s", option);
}

struct error *cli_parse_number(const char *option, const char *text, uint64_t least, uint64_t most,
                               uint64_t *value)
{
    char *end;
    errno = 0;
    *value = strtoull(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
    if (!isdigit((unsigned char)text[0]) || *end || errno || *value < least || *value > most) {
        return error_create("%s takes a number from %" PRIu64 " to %" PRIu64 ", not '%s'", option,
                            least, most, text);
    }
    return NULL;
}

struct error *cli_parse_choice(const char *option, const char *text, const char *const *names,
                               unsigned *choice)
{
    for (*choice = 0; names[*choice]; ++*choice) {
        if (strcmp(text, names[*choice]) == 0)
            return NULL;
    }
    struct text list = {0};
    for (size_t i = 0; names[i]; i++)
        text_printf(&list, "%s%s", i == 0 ? "" : names[i + 1] ? ", " : " or ", names[i]);
    struct error *error = error_create("%s takes %s, not '%s'", option, text_string(&list), text);
    text_deinit(&list);
    return error;
}

struct error *cli_parse_duration(const char *option, const char *text, uint64_t *nanoseconds)
{
    static const struct {
        const char *name;
        double size;
    } units[] = {{"ns", 1}, {"us", 1e3}, {"µs", 1e3}, {"ms", 1e6}, {"s", 1e9}};

    char *unit;
    double number = strtod(text, &unit);
    bool is_number = unit != text && (isdigit((unsigned char)*text) || *text == '.');
    unit += *unit == ' ';
    for (size_t i = 0; is_number && i < ARRAY_SIZE(units); i++) {
        bool fits = strcmp(unit, units[i].name) == 0 || (!*unit && number == 0);
        if (fits && number * units[i].size < (double)INT64_MAX) {
            *nanoseconds = (uint64_t)(number * units[i].size + 0.5);
            return NULL;
        }
    }
    return error_create("%s takes a number with ns, us, ms or s, not '%s'", option, text);
}

struct error *cli_parse_length(const char *option, const char *text, uint64_t *length)
{
    if (text[strspn(text, "0123456789")] == '\0')
        return cli_parse_number(option, text, 0, INT64_MAX, length);
    return cli_parse_duration(option, text, length);
}

const char *cli_default_input(void)
{
    struct stat status;
    return fstat(STDIN_FILENO, &status) == 0 && S_ISFIFO(status.st_mode) ? "-" : "perf.data";
}

struct error *cli_configured_cache(char **folder)
{
    *folder = NULL;
    if (getenv(BUILD_ID_CACHE_VARIABLE))
        return NULL;

    /* No notes are wanted, since pt_settings_load() reports what is wrong with the files. */
    struct config config;
    struct error *error = config_init(CONFIG_SCOPE_ALL, NULL, &config);
    const struct config_entry *entry = error ? NULL : config_find(&config, "buildid.dir");
    if (entry && entry->value && entry->value[0]) {
        *folder = strdup(entry->value);
        error = *folder ? NULL : error_no_memory();
    }
    config_deinit(&config);
    return error;
}

struct error *cli_print(struct text *text)
{
    struct error *error = text->failed
                              ? error_no_memory()
                              : write_all(STDOUT_FILENO, text->data, text->size, "standard output");
    text_deinit(text);
    return error;
}
