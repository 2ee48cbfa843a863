#include <stdlib.h>

#include "cli/cli.h"
#include "config/config.h"

static const char help[] =
    "usage: ptscope config [--user | --system] [--list | SECTION.NAME[=VALUE]...]\n"
    "\n"
    "List, get or set the variables in perf's configuration files.\n"
    "\n"
    "  -l, --list    print every variable (the default)\n"
    "      --user    use ~/.perfconfig alone\n"
    "      --system  use /etc/perfconfig alone\n"
    "\n"
    "The variables that ptscope reads:\n"
    "  intel-pt.tsc_art_ratio       N:D, TSC ticks to crystal ticks, where none was recorded\n"
    "  intel-pt.max_nonturbo_ratio  the base frequency over 100 MHz, where none was recorded\n"
    "  intel-pt.mispred-all         mark every synthesized branch as mispredicted\n"
    "  intel-pt.max-loops           branches that may pass without a packet\n"
    "  intel-pt.cache-divisor       accepted, with no effect\n"
    "  buildid.dir                  the build-id cache, in place of ~/.debug\n"
    "  report.children, report.sort_order, report.percent-limit  the defaults of report\n"
    "\n"
    "example: ptscope config intel-pt.tsc_art_ratio=176:2\n";

enum {
    OPTION_USER = 256,
    OPTION_SYSTEM,
};

static const char short_options[] = "l";

static const struct option long_options[] = {
    {"list", no_argument, NULL, 'l'},
    {"user", no_argument, NULL, OPTION_USER},
    {"system", no_argument, NULL, OPTION_SYSTEM},
    {0},
};

static void add_entry(struct text *out, const struct config_entry *entry)
{
    text_add_escaped(out, entry->section);
    text_printf(out, ".%s=", entry->name);
    text_add_escaped(out, entry->value);
    text_add_char(out, '\n');
}

/* Prints one variable, if it is set, or all of them for NULL. */
static struct error *print(enum config_scope scope, const char *variable, const struct notes *notes)
{
    struct config config;
    struct text out = {0};
    struct error *error = config_init(scope, notes, &config);
    if (!error) {
        config_report_malformed(&config, notes);
        vec_for_each (entry, &config.variables) {
            if ((*entry)->value && (!variable || config_entry_is(*entry, variable)))
                add_entry(&out, *entry);
        }
        error = cli_print(&out);
    }
    config_deinit(&config);
    return error;
}

/* One word of the command line. A NULL value asks for the variable's present one. */
struct request {
    const char *variable;
    const char *value;
};

static struct error *parse_request(char *word, struct request *request)
{
    request->variable = strsep(&word, "=");
    request->value = word;
    TRY(config_check(request->variable, request->value));
    return request->value ? pt_settings_check(request->variable, request->value) : NULL;
}

/* Nothing is changed unless every word is valid. */
static struct error *serve(enum config_scope scope, char **words, size_t count,
                           struct request *requests)
{
    for (size_t i = 0; i < count; i++)
        TRY(parse_request(words[i], &requests[i]));

    const struct notes *notes = &cli_notes;
    for (size_t i = 0; i < count; i++) {
        if (requests[i].value) {
            TRY(config_set(scope, requests[i].variable, requests[i].value));
        } else {
            TRY(print(scope, requests[i].variable, notes));
            notes = NULL; /* The first reading has printed them. */
        }
    }
    return NULL;
}

static int run(int argc, char **argv)
{
    bool list = false;
    bool user = false;
    bool system = false;
    for (int option; (option = getopt_long(argc, argv, short_options, long_options, NULL)) != -1;) {
        list |= option == 'l';
        user |= option == OPTION_USER;
        system |= option == OPTION_SYSTEM;
    }

    size_t count = (size_t)(argc - optind);
    if (user && system)
        return cli_usage_error(error_create("--user and --system cannot be used together"));
    if (list && count > 0)
        return cli_usage_error(error_create("--list takes no variables"));

    enum config_scope scope = user ? CONFIG_SCOPE_USER : CONFIG_SCOPE_ALL;
    scope = system ? CONFIG_SCOPE_SYSTEM : scope;
    if (count == 0)
        return cli_finish(print(scope, NULL, &cli_notes));

    struct request *requests = calloc(count, sizeof(*requests));
    struct error *error =
        requests ? serve(scope, argv + optind, count, requests) : error_no_memory();
    free(requests);
    return cli_finish(error);
}

const struct command config_command = {
    .name = "config",
    .summary = "list, get and set the variables of perf's configuration",
    .help = help,
    .short_options = short_options,
    .long_options = long_options,
    .run = run,
};
