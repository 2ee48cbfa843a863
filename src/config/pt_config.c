#include "config/config.h"

#include <ctype.h>

/* Returns what follows the number and its spaces, or NULL if it is not from 1 to `most`. */
static const char *take_positive(const char *text, uint32_t most, uint32_t *value)
{
    char *end;
    text += strspn(text, " ");
    unsigned long number = strtoul(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
    if (!isdigit((unsigned char)*text) || number < 1 || number > most)
        return NULL;
    *value = (uint32_t)number;
    return end + strspn(end, " ");
}

bool pt_parse_ratio(const char *text, uint32_t *numerator, uint32_t *denominator)
{
    text = take_positive(text, UINT32_MAX, numerator);
    text = text && *text == ':' ? take_positive(text + 1, UINT32_MAX, denominator) : NULL;
    return text && !*text;
}

/* perf's own variables are read as perf reads them: 010 is eight, and 1k is 1024. */
static bool parse_perf_integer(const char *text, uint32_t *value)
{
    static const char units[] = "kmg";
    char *end;
    unsigned long number = strtoul(text, &end, 0);
    const char *unit = *end ? strchr(units, tolower((unsigned char)*end)) : NULL;
    unsigned shift = unit ? 10 * (unsigned)(unit - units + 1) : 0;
    *value = (uint32_t)(number << shift);
    return end > text && !end[unit != NULL] && number <= (unsigned long)INT32_MAX >> shift;
}

static bool parse_tsc_ratio(const char *text, struct pt_settings *settings)
{
    return pt_parse_ratio(text, &settings->tsc_ratio_numerator, &settings->tsc_ratio_denominator);
}

static bool parse_max_nonturbo(const char *text, struct pt_settings *settings)
{
    text = take_positive(text, UINT8_MAX, &settings->max_nonturbo_ratio);
    return text && !*text;
}

static bool parse_mispredict_all(const char *text, struct pt_settings *settings)
{
    return config_parse_bool(text, &settings->mispredict_all);
}

static bool parse_max_loops(const char *text, struct pt_settings *settings)
{
    return parse_perf_integer(text, &settings->max_loops);
}

static bool parse_cache_divisor(const char *text, struct pt_settings *settings)
{
    return parse_perf_integer(text, &settings->cache_divisor) && settings->cache_divisor > 0;
}

static bool parse_fast_paths(const char *text, struct pt_settings *settings)
{
    bool is_on = true;
    bool is_valid = config_parse_bool(text, &is_on);
    settings->no_fast_paths = !is_on;
    return is_valid;
}

static const struct variable {
    const char *name;
    bool (*parse)(const char *text, struct pt_settings *settings);
    const char *form;
} variables[] = {
    {PT_TSC_RATIO_VARIABLE, parse_tsc_ratio, PT_RATIO_FORM},
    {"intel-pt.max_nonturbo_ratio", parse_max_nonturbo, "a whole number from 1 to 255"},
    {"intel-pt.mispred-all", parse_mispredict_all, "true or false"},
    {"intel-pt.max-loops", parse_max_loops, "a whole number from 0 to 2147483647"},
    {"intel-pt.cache-divisor", parse_cache_divisor, "a whole number from 1 to 2147483647"},
    {"intel-pt.fast-paths", parse_fast_paths, "true or false"},
};

/* `value` is NULL if its line is malformed. */
static struct error *parse(const struct variable *variable, const char *value,
                           struct pt_settings *settings)
{
    if (!value)
        return error_create("%s takes '=' and then %s", variable->name, variable->form);
    if (!variable->parse(value, settings))
        return error_create("%s takes %s, not '%s'", variable->name, variable->form, value);
    return NULL;
}

struct error *pt_settings_check(const char *variable, const char *value)
{
    struct pt_settings unused;
    for (size_t i = 0; i < ARRAY_SIZE(variables); i++) {
        if (strcasecmp(variable, variables[i].name) == 0)
            return parse(&variables[i], value, &unused);
    }
    return NULL;
}

/* Our variables mix '-' and '_', and the wrong one would otherwise be ignored in silence. */
static void report_misspelling(const struct config *config, const char *name,
                               const struct notes *notes)
{
    char other[64];
    size_t length = strlen(name);
    memcpy(other, name, length + 1);
    for (char *next = strchr(other, '.'); (next = strpbrk(next, "-_")); next++)
        *next = *next == '-' ? '_' : '-';

    const struct config_entry *entry = config_find(config, other);
    if (entry)
        notes_add(notes, "%s:%u: ignoring %s; the variable is %s", entry->path, entry->line, other,
                  name);
}

static struct error *take_settings(const struct config *config, const struct notes *notes,
                                   struct pt_settings *settings)
{
    for (size_t i = 0; i < ARRAY_SIZE(variables); i++) {
        const struct config_entry *entry = config_find(config, variables[i].name);
        struct error *error = entry ? parse(&variables[i], entry->value, settings) : NULL;
        if (error)
            return error_wrap(error, "%s:%u", entry->path, entry->line);
        report_misspelling(config, variables[i].name, notes);
    }
    config_report_malformed(config, notes);
    return NULL;
}

struct error *pt_settings_load(const struct notes *notes, struct pt_settings *settings)
{
    *settings = (struct pt_settings){0};
    struct config config;
    struct error *error = config_init(CONFIG_SCOPE_ALL, notes, &config);
    if (!error)
        error = take_settings(&config, notes, settings);
    config_deinit(&config);
    return error;
}
