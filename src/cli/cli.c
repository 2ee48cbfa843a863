#include "cli/cli.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"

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

struct error *cli_option_error(int result, char *const *argv)
{
    const char *word = argv[optind - 1];
    char letter[] = {'-', (char)optopt, '\0'};
    bool is_long = strncmp(word, "--", 2) == 0;
    const char *option = is_long || !optopt ? word : letter;

    if (result == ':')
        return error_create("option '%s' needs a value", option);
    if (is_long && optopt && strchr(word, '='))
        return error_create("option '%.*s' takes no value", (int)strcspn(word, "="), word);
    return error_create("unsupported or unknown option '%s'; see 'ptscope %s --help'", option,
                        argv[0]);
}

struct error *cli_unsupported(const char *what)
{
    return error_create("%s is unsupported: this is ptscope, which has only a part of perf", what);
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
