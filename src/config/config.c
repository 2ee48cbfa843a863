#include "config/config.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static const char system_path[] = "/etc/perfconfig";

bool config_parse_bool(const char *text, bool *value)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", ""};
    for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *value = i % 2;
            return true;
        }
    }
    char *end;
    *value = strtol(text, &end, 0) != 0;
    return *end == '\0';
}

static bool is_switched_on(const char *environment_variable)
{
    const char *text = getenv(environment_variable);
    bool value;
    return text && (!config_parse_bool(text, &value) || value);
}

static const char *user_path(char buffer[static PATH_MAX])
{
    const char *home = getenv("HOME");
    if (!home || !*home || snprintf(buffer, PATH_MAX, "%s/.perfconfig", home) >= PATH_MAX)
        return NULL;
    return buffer;
}

/* Returns the one file that a scope covers, or NULL if it covers the system's and the user's. */
static const char *exclusive_path(enum config_scope scope, const char *user)
{
    if (scope != CONFIG_SCOPE_ALL)
        return scope == CONFIG_SCOPE_USER ? user : system_path;
    const char *path = getenv("PERF_CONFIG");
    return path && *path ? path : NULL;
}

/* Under sudo, HOME can be another user's, whose settings must not steer root. */
static bool is_trusted(const char *path, const struct notes *notes)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return false;
    if (status.st_uid == 0 || status.st_uid == geteuid())
        return true;
    notes_add(notes, "ignoring %s, which belongs to another user", path);
    return false;
}

/* A new variable goes after the others of its section, which is the order that perf lists. */
static struct error *merge(struct config *config, const struct config_entry *entry)
{
    size_t place = config->variables.count;
    for (size_t i = 0; i < config->variables.count; i++) {
        const struct config_entry **other = &config->variables.items[i];
        if (strcmp((*other)->section, entry->section) != 0)
            continue;
        if (strcmp((*other)->name, entry->name) == 0) {
            *other = entry;
            return NULL;
        }
        place = i + 1;
    }
    TRY_ALLOC(vec_reserve(&config->variables, 1));
    const struct config_entry **slot = &config->variables.items[place];
    memmove(slot + 1, slot, (config->variables.count++ - place) * sizeof(*slot));
    *slot = entry;
    return NULL;
}

static struct error *add_file(struct config *config, const char *path, const struct notes *notes)
{
    struct config_file *file = &config->files[config->file_count++];
    struct error *error = config_file_init(path, file);
    if (error && error_errno(error) != ENOMEM) {
        notes_add(notes, "ignoring a configuration file: %s", error_message(error));
        error_destroy(error);
        file->entries.count = 0;
    } else if (error) {
        return error;
    }
    vec_for_each (entry, &file->entries) {
        if (entry->name[0] && entry->section[0])
            TRY(merge(config, entry));
    }
    return NULL;
}

struct error *config_init(enum config_scope scope, const struct notes *notes, struct config *config)
{
    *config = (struct config){0};
    char buffer[PATH_MAX];
    const char *user = user_path(buffer);
    const char *only = exclusive_path(scope, user);
    if (only || scope != CONFIG_SCOPE_ALL)
        return only ? add_file(config, only, notes) : NULL;

    if (!is_switched_on("PERF_CONFIG_NOSYSTEM"))
        TRY(add_file(config, system_path, notes));
    if (!is_switched_on("PERF_CONFIG_NOGLOBAL") && user && is_trusted(user, notes))
        TRY(add_file(config, user, notes));
    return NULL;
}

void config_deinit(struct config *config)
{
    for (size_t i = 0; i < config->file_count; i++)
        config_file_deinit(&config->files[i]);
    vec_deinit(&config->variables);
}

const struct config_entry *config_find(const struct config *config, const char *variable)
{
    vec_for_each (entry, &config->variables) {
        if (config_entry_is(*entry, variable))
            return *entry;
    }
    return NULL;
}

void config_report_malformed(const struct config *config, const struct notes *notes)
{
    for (size_t i = 0; i < config->file_count; i++) {
        vec_for_each (entry, &config->files[i].entries) {
            if (entry->kind == CONFIG_MALFORMED) {
                notes_add(
                    notes,
                    "%s:%u: ignoring this line; expected [SECTION], or NAME = VALUE under one",
                    entry->path, entry->line);
            }
        }
    }
}

struct error *config_check(const char *variable, const char *value)
{
    const char *dot = strrchr(variable, '.');
    bool valid = dot && variable[0] != '.' && isalpha((unsigned char)dot[1]);
    for (const char *next = variable; valid && *next; next++)
        valid = config_is_name_character(*next) || *next == '.';
    if (!valid)
        return error_create("'%s' is not a variable; expected SECTION.NAME", variable);
    if (value && !*value)
        return error_create("%s needs a value after '='", variable);
    if (value && strchr(value, '\r'))
        return error_create("the value of %s cannot hold a carriage return", variable);
    return NULL;
}

struct error *config_set(enum config_scope scope, const char *variable, const char *value)
{
    char buffer[PATH_MAX];
    const char *user = user_path(buffer);
    const char *only = exclusive_path(scope, user);
    if (!only && !user)
        return error_create("cannot find ~/.perfconfig, since HOME is not set");
    return config_file_set(only ? only : user, variable, value);
}
