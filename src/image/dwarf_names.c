/*
 * Names an inlined function as its symbol would be named. GCC gives no mangled name to a static
 * function or a lambda, so such a name is put together from the scopes and the types.
 */
#include <dwarf.h>

#include "image/dwarf_units.h"
#include "image/names.h"

/* This bounds every chain of references, which a damaged file could make endless. */
enum {
    MOST_LINKS = 24
};

static bool follow(Dwarf_Die *die, unsigned name, Dwarf_Die *target)
{
    Dwarf_Attribute attribute;
    return dwarf_formref_die(dwarf_attr(die, name, &attribute), target) != NULL;
}

static const char *string_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static Dwarf_Die declaration_of(Dwarf_Die die)
{
    Dwarf_Die next;
    for (unsigned i = 0; i < MOST_LINKS && (follow(&die, DW_AT_abstract_origin, &next) ||
                                            follow(&die, DW_AT_specification, &next));
         i++)
        die = next;
    return die;
}

static const char *own_name(Dwarf_Die *die)
{
    return string_of(die, DW_AT_name)
               ?: dwarf_tag(die) == DW_TAG_namespace ? "(anonymous namespace)"
              : dwarf_tag(die) == DW_TAG_subprogram  ? "[unknown]"
                                                     : "{unnamed type}";
}

/* Returns -1 if the entry's unit does not state it, as those of dwz and LTO may not. */
static int language_of(Dwarf_Die *die)
{
    Dwarf_Die unit;
    return dwarf_diecu(die, &unit, NULL, NULL) ? dwarf_srclang(&unit) : -1;
}

static bool is_c(Dwarf_Die *die)
{
    int language = language_of(die);
    return language == DW_LANG_C || language == DW_LANG_C89 || language == DW_LANG_C99 ||
           language == DW_LANG_C11;
}

static bool is_cxx(Dwarf_Die *die)
{
    int language = language_of(die);
    return language == DW_LANG_C_plus_plus || language == DW_LANG_C_plus_plus_03 ||
           language == DW_LANG_C_plus_plus_11 || language == DW_LANG_C_plus_plus_14;
}

static void add_full_name(struct source_table *table, Dwarf_Die die, struct text *out)
{
    const char *names[MOST_LINKS];
    size_t count = 0;
    for (bool has_more = true; has_more && count < MOST_LINKS;) {
        names[count++] = own_name(&die);
        Dwarf_Die declaration = declaration_of(die);
        if (is_c(&declaration))
            break;
        const struct scopes *scopes = scopes_of(table, &declaration, INDEX_EVERYTHING);
        out->failed |= !scopes;
        has_more = scopes && scopes_find_outer(scopes, &declaration, &die);
    }
    while (count--) {
        text_add_string(out, names[count]);
        text_add_string(out, count ? "::" : "");
    }
}

/* Returns what a type adds to the one that it is made from, or NULL if it stands by itself. */
static const char *modifier_of(int tag)
{
    switch (tag) {
    case DW_TAG_pointer_type:
        return "*";
    case DW_TAG_reference_type:
        return "&";
    case DW_TAG_rvalue_reference_type:
        return "&&";
    case DW_TAG_const_type:
        return " const";
    case DW_TAG_volatile_type:
        return " volatile";
    case DW_TAG_typedef:
    case DW_TAG_restrict_type:
        return "";
    default:
        return NULL;
    }
}

static void add_type(struct source_table *table, Dwarf_Die parameter, struct text *out)
{
    const char *modifiers[MOST_LINKS];
    size_t count = 0;
    Dwarf_Die type = declaration_of(parameter);
    bool has_type = true;
    for (unsigned i = 0; i < MOST_LINKS && (has_type = follow(&type, DW_AT_type, &type)); i++) {
        const char *modifier = modifier_of(dwarf_tag(&type));
        if (!modifier)
            break;
        /* A parameter's own const is no part of the signature. */
        if (count || modifier[0] == '*' || modifier[0] == '&')
            modifiers[count++] = modifier;
    }
    if (has_type)
        add_full_name(table, type, out);
    else
        text_add_string(out, "void");
    while (count--)
        text_add_string(out, modifiers[count]);
}

static void add_parameters(struct source_table *table, Dwarf_Die *declaration, struct text *out)
{
    const char *separator = "";
    Dwarf_Die child;
    text_add_char(out, '(');
    for (int status = dwarf_child(declaration, &child); status == 0;
         status = dwarf_siblingof(&child, &child)) {
        if (dwarf_tag(&child) != DW_TAG_formal_parameter || dwarf_hasattr(&child, DW_AT_artificial))
            continue;
        text_add_string(out, separator);
        add_type(table, child, out);
        separator = ", ";
    }
    text_add_char(out, ')');
}

static bool name_function(struct source_table *table, Dwarf_Die *call, Dwarf_Die *origin,
                          struct source_function *function)
{
    struct text name = {0}, signature = {0};
    const char *mangled =
        string_of(origin, DW_AT_linkage_name) ?: string_of(origin, DW_AT_MIPS_linkage_name);
    /* In C, a linkage name is an alias for the linker, such as glibc's __GI_memcpy. */
    if (mangled && (has_prefix(mangled, "_Z") || has_prefix(mangled, "_R"))) {
        spell_name(mangled, &name);
        spell_signature(mangled, &signature);
    } else {
        struct text raw = {0};
        Dwarf_Die declaration = declaration_of(*origin);
        add_full_name(table, *origin, &raw);
        text_add_escaped(&name, text_string(&raw));
        if (is_cxx(&declaration) || is_cxx(call))
            add_parameters(table, &declaration, &raw);
        text_add_escaped(&signature, text_string(&raw));
        name.failed |= raw.failed;
        text_deinit(&raw);
    }
    function->name = arena_strndup(&table->arena, text_string(&name), name.size);
    function->signature = arena_strndup(&table->arena, text_string(&signature), signature.size);
    bool is_named = function->name && function->signature && !name.failed && !signature.failed;
    text_deinit(&name);
    text_deinit(&signature);
    return is_named;
}

const struct source_function *source_function_of(struct source_table *table, Dwarf_Die *call)
{
    Dwarf_Die origin;
    if (!follow(call, DW_AT_abstract_origin, &origin))
        origin = *call;
    struct source_function *function =
        map_get_or_add(&table->functions, (uintptr_t)origin.addr, &table->arena, sizeof(*function));
    if (function && (!function->name || !function->signature) &&
        !name_function(table, call, &origin, function))
        return NULL;
    return function;
}
