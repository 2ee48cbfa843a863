#include "analysis/core/function.h"

#include <stdlib.h>

#include "base/text.h"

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

/* glibc binds memset to a variant such as __memset_avx2_erms. A merge has no IFUNC to say so. */
static bool is_variant_of(const char *name, const char *typed)
{
    static const char *const extensions[] = {"_sse", "_ssse", "_avx", "_evex", "_fma", "_erms"};
    if (!has_prefix(name, "__") || !has_prefix(name + 2, typed))
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(extensions); i++) {
        if (has_prefix(name + 2 + strlen(typed), extensions[i]))
            return true;
    }
    return false;
}

static bool can_be_named(const struct function *function)
{
    return function->is_inlined || (function->entry != NO_ENTRY && function->role != ROLE_STUB);
}

enum name_fit function_fit(const struct function *function, const char *typed)
{
    if (!can_be_named(function))
        return FIT_NONE;
    struct dso *dso = function->module->dso;
    typed = without_dso(function, typed);
    enum name_fit fit = name_fit(function->plain_name, function->signature, typed);
    if (function->is_inlined)
        return fit;
    if (is_offset_of(function, typed) || is_variant_of(function->plain_name, typed))
        return FIT_EXACT;
    enum name_fit alias = dso ? dso_routine_fit(dso, function->entry, typed) : FIT_NONE;
    return MAX(fit, alias);
}

void function_mark_run(const struct function *function)
{
    for (; function && !function_has_run(function); function = function->outer) {
        ((struct function *)function)->has_run = true;
        if (function->source)
            ((struct function *)function->source)->has_run = true;
    }
}

static void offer(struct nearest_names *nearest, const struct function *function, const char *typed)
{
    nearest->typed = without_dso(function, typed);
    if (can_be_named(function) && !function->source && function_fit(function, typed) == FIT_NONE)
        nearest_names_offer(nearest, function->plain_name, function->signature);
}

static struct error *unknown_function(struct function_table *table, const char *typed)
{
    struct nearest_names nearest = {0};
    bool has_any = false;
    for (size_t i = 0; i < function_table_count(table); i++) {
        const struct function *function = function_table_at(table, i);
        has_any |= function_has_run(function);
        if (function_has_run(function))
            offer(&nearest, function, typed);
    }
    if (!has_any)
        return error_create("no function '%s' ran: no code was selected and decoded", typed);
    size_t count;
    const struct function *inlined = function_table_suggestions(table, &count);
    for (size_t i = 0; i < count; i++)
        offer(&nearest, &inlined[i], typed);

    struct text hint = {0};
    nearest_names_finish(&nearest, &hint);
    if (!hint.size)
        text_add_string(&hint, "it may be inlined, which only debug information shows; 'ptscope "
                               "profile' lists what ran");
    struct error *error = error_create("no function '%s' ran; %s", typed, text_string(&hint));
    text_deinit(&hint);
    return error;
}

struct error *function_best_fit(struct function_table *table, const char *typed, enum name_fit *fit)
{
    *fit = FIT_NONE;
    for (size_t i = 0; i < function_table_count(table); i++) {
        const struct function *function = function_table_at(table, i);
        enum name_fit own = function_has_run(function) ? function_fit(function, typed) : FIT_NONE;
        *fit = MAX(*fit, own);
    }
    return *fit == FIT_NONE ? unknown_function(table, typed) : NULL;
}
