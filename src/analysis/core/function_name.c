#include "analysis/core/function.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/order.h"
#include "base/suggest.h"
#include "base/text.h"

enum {
    MAX_SUGGESTIONS = 5,
    LONGEST_VARIANT = 80,
    LEAST_PART = 3, /* A shorter string is a part of too many names. */
};

/* Matches what GCC and LLVM append to a function that they have specialised or made local. */
static bool is_clone_suffix(const char *rest)
{
    static const char *const suffixes[] = {".constprop", ".isra", ".llvm.", ".lto_priv", ".abi0"};
    for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
        if (strncmp(rest, suffixes[i], strlen(suffixes[i])) == 0)
            return true;
    }
    return false;
}

/* Steps over template arguments, if any start here and are closed. */
static const char *skip_arguments(const char *name)
{
    size_t depth = 0;
    for (const char *next = name; *name == '<' && *next; next++) {
        depth += *next == '<';
        if (*next == '>' && --depth == 0)
            return next + 1;
    }
    return name;
}

/* Returns the name without its outermost scope or package, or NULL if it has none. */
static const char *inner_name(const char *name)
{
    while (*(name = skip_arguments(name)) && !is_clone_suffix(name)) {
        if (name[0] == ':' && name[1] == ':')
            return name + 2;
        if (name[0] == '.' || name[0] == '/')
            return name + 1;
        name++;
    }
    return NULL;
}

static bool fits_loosely(const char *name, const char *typed)
{
    for (; *typed; name++, typed++) {
        if (*name != *typed)
            name = skip_arguments(name);
        if (*name != *typed)
            break;
    }
    /* Names are kept without their parameters. */
    if (*typed && *typed != '(')
        return false;
    name = skip_arguments(name);
    return !*name || *name == '@' || *name == '[' || is_clone_suffix(name);
}

static enum name_fit name_fit(const char *name, const char *typed)
{
    size_t length = strlen(typed);
    if (length == 0)
        return FIT_NONE;
    if (strncmp(name, typed, length) == 0 && (!name[length] || is_clone_suffix(name + length)))
        return FIT_EXACT;
    for (; name; name = inner_name(name)) {
        if (fits_loosely(name, typed))
            return FIT_LOOSE;
    }
    return FIT_NONE;
}

/* Returns what was typed after "DSO:" if that is the function's dso, and otherwise all of it. */
static const char *without_dso(const struct function *function, const char *typed)
{
    size_t length = strlen(function->module->name);
    bool has_dso = strncmp(typed, function->module->name, length) == 0 && typed[length] == ':' &&
                   typed[length + 1] != ':';
    return has_dso ? typed + length + 1 : typed;
}

static bool is_offset_of(const struct function *function, const char *typed)
{
    char *end;
    return strncmp(typed, "0x", 2) == 0 && strtoull(typed, &end, 16) == function->entry && !*end;
}

/* glibc binds a function such as memset to a variant for the CPU, such as __memset_avx2_erms. */
static bool is_variant_of(const struct function *function, const char *typed)
{
    static const char *const extensions[] = {"_sse", "_ssse", "_avx", "_evex", "_fma", "_erms"};
    const char *suffix = NULL;
    for (size_t i = 0; i < ARRAY_SIZE(extensions) && !suffix; i++)
        suffix = strstr(function->name, extensions[i]);

    char name[LONGEST_VARIANT];
    if (!suffix || snprintf(name, sizeof(name), "__%s%s", typed, suffix) >= (int)sizeof(name))
        return false;
    struct dso *dso = function->module->dso;
    return strcmp(name, function->name) == 0 ||
           (dso && dso_routine_is_called(dso, function->entry, name));
}

enum name_fit function_fit(const struct function *function, const char *typed)
{
    if (function->entry == NO_ENTRY || function->role == ROLE_STUB)
        return FIT_NONE;
    struct dso *dso = function->module->dso;
    typed = without_dso(function, typed);
    if (is_offset_of(function, typed) || is_variant_of(function, typed) ||
        (dso && dso_routine_is_called(dso, function->entry, typed)))
        return FIT_EXACT;
    return name_fit(function->name, typed);
}

struct near_name {
    const char *name;
    size_t distance;
};

/* Ranks a name as a suggestion. Typos come first, then names that only contain what was typed. */
static size_t distance_between(const char *name, const char *typed)
{
    struct suggestion slip = {.typed = typed};
    suggestion_offer(&slip, name);
    for (const char *inner = name; (inner = inner_name(inner));)
        suggestion_offer(&slip, inner);
    if (slip.hint[0])
        return slip.distance;
    return strlen(typed) >= LEAST_PART && strcasestr(name, typed) ? strlen(name) : SIZE_MAX;
}

static bool is_nearer(struct near_name a, struct near_name b)
{
    return !b.name || (COMPARE(a.distance, b.distance) ?: strcmp(a.name, b.name)) < 0;
}

static void offer(struct near_name nearest[MAX_SUGGESTIONS], struct near_name offered)
{
    for (size_t i = 0; i < MAX_SUGGESTIONS && offered.name; i++) {
        if (nearest[i].name && strcmp(nearest[i].name, offered.name) == 0)
            return;
        if (is_nearer(offered, nearest[i])) {
            struct near_name displaced = nearest[i];
            nearest[i] = offered;
            offered = displaced;
        }
    }
}

static struct error *unknown_function(struct function_table *table, const char *typed)
{
    if (function_table_count(table) == 0)
        return error_create("no function '%s' ran: no code was selected and decoded", typed);
    struct near_name nearest[MAX_SUGGESTIONS + 1] = {{0}};
    for (size_t i = 0; i < function_table_count(table); i++) {
        const struct function *function = function_table_at(table, i);
        size_t distance = distance_between(function->name, without_dso(function, typed));
        if (distance != SIZE_MAX && function->entry != NO_ENTRY && function->role != ROLE_STUB)
            offer(nearest, (struct near_name){function->name, distance});
    }

    struct text hint = {0};
    for (size_t i = 0; nearest[i].name; i++) {
        const char *joint = i == 0 ? "did you mean " : nearest[i + 1].name ? ", " : " or ";
        text_printf(&hint, "%s'%s'", joint, nearest[i].name);
    }
    text_add_string(&hint, hint.size ? "?" : "it may be inlined; 'ptscope profile' lists what ran");
    struct error *error = error_create("no function '%s' ran; %s", typed, text_string(&hint));
    text_deinit(&hint);
    return error;
}

struct error *function_best_fit(struct function_table *table, const char *typed, enum name_fit *fit)
{
    *fit = FIT_NONE;
    for (size_t i = 0; i < function_table_count(table); i++) {
        enum name_fit own = function_fit(function_table_at(table, i), typed);
        *fit = MAX(*fit, own);
    }
    return *fit == FIT_NONE ? unknown_function(table, typed) : NULL;
}
