/*
 * Both names are cut into scopes, each an identifier with optional generic arguments, and compared
 * from the innermost outwards. The same cut serves C++, Rust, Go, Java, JavaScript and Python.
 */
#include <ctype.h>
#include <stdlib.h>

#include "base/map.h"
#include "base/order.h"
#include "base/suggest.h"
#include "image/names.h"

enum {
    MOST_SCOPES = 32, /* the outer ones of a longer name are not compared */
    LEAST_PART = 3,   /* a shorter string is a part of too many names */
};

struct piece {
    const char *start;
    const char *end;
};

struct scope {
    struct piece identifier;
    struct piece arguments;
};

struct parsed_name {
    struct scope scopes[MOST_SCOPES];
    size_t count;
    struct piece parameters; /* with what follows them, such as const; `start` is NULL if none */
    bool is_loose;           /* something was dropped that the user could have typed */
};

static size_t length_of(struct piece piece)
{
    return (size_t)(piece.end - piece.start);
}

static bool starts_with(struct piece piece, const char *prefix)
{
    return length_of(piece) >= strlen(prefix) && memcmp(piece.start, prefix, strlen(prefix)) == 0;
}

static bool is_word(struct piece piece, const char *word)
{
    return length_of(piece) == strlen(word) && starts_with(piece, word);
}

static bool is_word_character(char character)
{
    return isalnum((unsigned char)character) || character == '_' || character == '$' ||
           character & 0x80;
}

static bool opens_bracket(char character)
{
    return character == '<' || character == '(' || character == '[' || character == '{';
}

/* Returns what follows the bracket that closes the one at the piece's start, or the piece's end. */
static const char *skip_brackets(struct piece piece)
{
    size_t depth = 0;
    for (const char *next = piece.start; next < piece.end; next++) {
        bool is_arrow = *next == '>' && next > piece.start && next[-1] == '-';
        depth += opens_bracket(*next);
        if (strchr(">)]}", *next) && !is_arrow && --depth == 0)
            return next + 1;
    }
    return piece.end;
}

/* Returns where the text first occurs outside all brackets, or NULL. */
static const char *find_outside_brackets(struct piece piece, const char *text)
{
    while (piece.start < piece.end && !starts_with(piece, text))
        piece.start = opens_bracket(*piece.start) ? skip_brackets(piece) : piece.start + 1;
    return piece.start < piece.end ? piece.start : NULL;
}

/* Matches what follows the dot in the name of a clone, a CPU's variant, or a part of a function. */
static bool is_clone_suffix(struct piece rest)
{
    static const char *const words[] = {
        "constprop",   "isra",   "part",   "llvm",   "lto_priv", "localalias",
        "specialized", "__uniq", "cfi",    "abi0",   "abi1",     "default",
        "org",         "mmx",    "popcnt", "bmi",    "bmi2",     "fma",
        "fma4",        "xop",    "aes",    "pclmul", "gfni",     "vpclmulqdq"};
    static const char *const prefixes[] = {"arch_", "avx", "sse", "ssse"};
    size_t length = MIN(strcspn(rest.start, "./"), length_of(rest));
    for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
        if (length == strlen(words[i]) && starts_with(rest, words[i]))
            return true;
    }
    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
        const char *after = rest.start + strlen(prefixes[i]);
        if (starts_with(rest, prefixes[i]) &&
            (i == 0 || after == rest.start + length || isdigit((unsigned char)*after)))
            return true;
    }
    return false;
}

/* Returns whether the rest of a name is only what tools have added, such as .isra.0 or .12. */
static bool is_suffix(const struct parsed_name *name, struct piece rest)
{
    if (*rest.start != '.' && *rest.start != '/')
        return false;
    rest.start++;
    /* In Go, main.run.func1.2 is a closure, but a C function has only one scope. */
    return is_clone_suffix(rest) ||
           (name->count == 1 && rest.start < rest.end && isdigit((unsigned char)*rest.start));
}

static const char *skip_identifier(struct piece rest)
{
    const char *next = rest.start;
    size_t keyword = strlen("operator");
    if (starts_with(rest, "operator") && !is_word_character(next[keyword])) {
        next += keyword;
        if (starts_with((struct piece){next, rest.end}, "()"))
            return next + 2;
        if (*next != ' ')
            return MIN(next + strspn(next, "+-*/%^&|~!=<>,[]"), rest.end);
        return next + MIN(strcspn(next, "("), (size_t)(rest.end - next));
    }
    if (*next == '{' || *next == '(')
        return skip_brackets(rest);
    while (next < rest.end && !strchr("<([./@", *next) && !(next[0] == ':' && next[1] == ':'))
        next++;
    return next;
}

static void add_scope(struct parsed_name *name, struct piece identifier)
{
    if (name->count == MOST_SCOPES)
        memmove(name->scopes, name->scopes + 1, --name->count * sizeof(*name->scopes));
    /* Go writes the receiver of a method as (*Server). */
    if (starts_with(identifier, "(*")) {
        identifier.start += 2;
        identifier.end =
            identifier.start + MIN(strcspn(identifier.start, "[)"), length_of(identifier));
    }
    name->scopes[name->count++] = (struct scope){.identifier = identifier};
}

/* The JVM joins the names of nested classes with a dollar sign. */
static void add_class_scopes(struct parsed_name *name, struct piece classes)
{
    for (const char *next = classes.start + 1; next + 1 < classes.end; next++) {
        if (*next == '$') {
            add_scope(name, (struct piece){classes.start, next});
            classes.start = ++next;
        }
    }
    add_scope(name, classes);
}

/* Takes one scope, bracket or separator. Returns what follows it, or NULL at the name's end. */
static const char *parse_next(struct parsed_name *name, struct piece rest, bool starts_scope)
{
    char first = *rest.start;
    if (name->count && (first == '<' || first == '[')) {
        const char *end = skip_brackets(rest);
        if (starts_with(rest, "[abi:"))
            return end;
        name->scopes[name->count - 1].arguments = (struct piece){rest.start + 1, end};
        return end;
    }
    if (starts_scope) {
        const char *end = MAX(skip_identifier(rest), rest.start + 1);
        bool has_member = end + 1 < rest.end && *end == '.' && !isdigit((unsigned char)end[1]) &&
                          !is_clone_suffix((struct piece){end + 1, rest.end});
        (has_member ? add_class_scopes : add_scope)(name, (struct piece){rest.start, end});
        return end;
    }
    if (first == '(') {
        /* The parameters may be those of a function that the rest of the name is local to. */
        const char *inner = find_outside_brackets(rest, "::");
        if (!inner)
            name->parameters = rest;
        return inner;
    }
    name->is_loose |= first == '@';
    return first == '@' || is_suffix(name, rest) ? NULL : rest.start + 1 + (first == ':');
}

static void parse_path(struct piece rest, struct parsed_name *name)
{
    for (bool starts_scope = true; rest.start && rest.start < rest.end;) {
        bool is_separator = !starts_scope && strchr(":./", *rest.start);
        rest.start = parse_next(name, rest, starts_scope);
        starts_scope = is_separator;
    }
}

/* Drops what V8, CPython and the JVM put around the name of a function that they have compiled. */
static struct piece without_runtime_marks(const char *text)
{
    static const char *const v8_kinds[] = {
        "JS:", "LazyCompile:", "Function:", "InterpretedFunction:"};
    struct piece piece = {text, text + strlen(text)};
    for (size_t i = 0; i < ARRAY_SIZE(v8_kinds); i++) {
        if (has_prefix(text, v8_kinds[i]) && text[strlen(v8_kinds[i])] != ':') {
            text += strlen(v8_kinds[i]);
            text += strspn(text, "~^+*'?");
            text += has_prefix(text, "get ") || has_prefix(text, "set ") ? strlen("get ") : 0;
            return (struct piece){text, text + strcspn(text, " ")};
        }
    }
    const char *file = has_prefix(text, "py::") ? strchr(text + strlen("py::"), ':') : NULL;
    if (file && file[1] != ':')
        return (struct piece){text + strlen("py::"), file};

    /* A type comes first in the JVM's map, and in the signature of a C++ template. */
    const char *space = find_outside_brackets(piece, " ");
    for (; space; space = find_outside_brackets(piece, " ")) {
        struct piece before = {piece.start, space};
        if (!strchr(space, '(') || memmem(before.start, length_of(before), "operator", 8) ||
            space[-1] == ')')
            break;
        piece.start = space + 1;
    }
    return piece;
}

/* Adds the packages and the module that the path of a Python file stands for. */
static void add_module_scopes(struct parsed_name *name, const char *path)
{
    while (*(path += strspn(path, "/"))) {
        size_t length = strcspn(path, "/");
        struct piece part = {path, path + (path[length] ? length : strcspn(path, "."))};
        if (!is_word(part, "__init__"))
            add_scope(name, part);
        path += length;
    }
}

/*
 * Some names have a second reading. Rust's <Type as Trait>::method then has the trait as its scope,
 * and Python's py::function:FILE has its module.
 */
static void parse_name(const char *text, bool is_second_reading, struct parsed_name *name)
{
    struct piece piece = without_runtime_marks(text);
    name->count = 0;
    name->parameters = (struct piece){0};
    name->is_loose = is_second_reading;
    if (is_second_reading && has_prefix(text, "py::") && *piece.end == ':')
        add_module_scopes(name, piece.end + 1);
    if (starts_with(piece, "<")) {
        const char *end = skip_brackets(piece);
        struct piece type = {piece.start + 1, MAX(end - 1, piece.start + 1)};
        const char *as = find_outside_brackets(type, " as ");
        if (as)
            type = is_second_reading ? (struct piece){as + strlen(" as "), type.end}
                                     : (struct piece){type.start, as};
        parse_path(type, name);
        piece.start = end + MIN(strspn(end, ":"), (size_t)(piece.end - end));
    }
    parse_path(piece, name);
}

/*
 * Hashes a list of types so that its spelling does not matter: spaces, scopes, the order of the
 * words within one type, and an `int` that `long` or `unsigned` already implies.
 */
static uint64_t hash_types(struct piece list)
{
    uint64_t hash = 0, words = 0;
    bool has_int = false, implies_int = false;
    for (const char *next = list.start, *end; next < list.end; next = end) {
        for (end = next + 1; is_word_character(*next) && end < list.end && is_word_character(*end);)
            end++;
        struct piece word = {next, end};
        if (is_word(word, "int")) {
            has_int = true;
        } else if (is_word_character(*next)) {
            bool is_left_out = *end == ':' || *end == '.' || (is_word(word, "void") && *end == ')');
            words += is_left_out ? 0 : hash_bytes(next, length_of(word));
            implies_int |=
                is_word(word, "long") || is_word(word, "short") || is_word(word, "unsigned");
        } else if (!strchr(" :.", *next)) {
            hash = hash_u64(hash ^ (words + (has_int && !implies_int))) + (uint8_t)*next;
            words = 0;
            has_int = implies_int = false;
        }
    }
    return hash;
}

static bool has_same_parameters(struct piece own, struct piece typed)
{
    struct piece own_list = {own.start, skip_brackets(own)};
    struct piece typed_list = {typed.start, skip_brackets(typed)};
    bool wants_const = strstr(typed_list.end, "const");
    return hash_types(own_list) == hash_types(typed_list) &&
           (!wants_const || strstr(own_list.end, "const"));
}

static enum name_fit compare_scopes(const struct parsed_name *own, const struct parsed_name *typed)
{
    if (!typed->count || typed->count > own->count)
        return FIT_NONE;
    bool is_loose = own->is_loose || typed->count < own->count;
    for (size_t i = 1; i <= typed->count; i++) {
        const struct scope *a = &own->scopes[own->count - i], *b = &typed->scopes[typed->count - i];
        if (length_of(a->identifier) != length_of(b->identifier) ||
            memcmp(a->identifier.start, b->identifier.start, length_of(a->identifier)) != 0 ||
            (b->arguments.start && hash_types(a->arguments) != hash_types(b->arguments)))
            return FIT_NONE;
        is_loose |= a->arguments.start && !b->arguments.start;
    }
    return is_loose ? FIT_LOOSE : FIT_EXACT;
}

/* A name that is given with a compiler's suffix or a runtime's marks means that one alone. */
static bool is_of_one_clone(const char *typed)
{
    const char *end = typed + strlen(typed);
    for (const char *dot = typed; (dot = strchr(dot, '.')); dot++) {
        if (is_clone_suffix((struct piece){dot + 1, end}) || isdigit((unsigned char)dot[1]))
            return true;
    }
    return !strchr(typed, '(') && without_runtime_marks(typed).start != typed;
}

static enum name_fit fit_scopes(const char *name, const struct parsed_name *typed)
{
    /* A large program has many long names, and parsing one costs far more than this search. */
    const struct piece *last = typed->count ? &typed->scopes[typed->count - 1].identifier : NULL;
    if (!last || !memmem(name, strlen(name), last->start, length_of(*last)))
        return FIT_NONE;
    struct parsed_name own;
    parse_name(name, false, &own);
    enum name_fit fit = compare_scopes(&own, typed);
    if (fit != FIT_NONE || (name[0] != '<' && !has_prefix(name, "py::")))
        return fit;
    parse_name(name, true, &own);
    return compare_scopes(&own, typed);
}

enum name_fit name_fit(const char *name, const char *signature, const char *typed)
{
    if (strcmp(name, typed) == 0 || strcmp(signature, typed) == 0)
        return FIT_EXACT;
    if (is_of_one_clone(typed)) {
        const char *found = strstr(name, typed);
        bool is_inner = found && found > name && strchr(":./", found[-1]) && !found[strlen(typed)];
        return found == name && name[strlen(typed)] == '.' ? FIT_EXACT
               : is_inner                                  ? FIT_LOOSE
                                                           : FIT_NONE;
    }
    struct parsed_name wanted, own;
    parse_name(typed, false, &wanted);
    enum name_fit fit = fit_scopes(name, &wanted);
    if (fit == FIT_NONE || !wanted.parameters.start)
        return fit;
    parse_name(signature, false, &own);
    if (!own.parameters.start)
        return FIT_LOOSE;
    return has_same_parameters(own.parameters, wanted.parameters) ? fit : FIT_NONE;
}

bool symbol_is_outlined_part(const char *symbol)
{
    const char *part = strstr(symbol, ".part.");
    return part && isdigit((unsigned char)part[strlen(".part.")]);
}

/* Ranks a name as a suggestion. Typos come first, then names that only contain what was typed. */
static size_t distance_between(const char *name, const char *typed)
{
    struct suggestion slip = {.typed = typed};
    struct parsed_name parsed;
    parse_name(name, false, &parsed);
    for (size_t i = 0; i < parsed.count; i++) {
        struct piece inner = {parsed.scopes[i].identifier.start,
                              parsed.scopes[parsed.count - 1].identifier.end};
        char text[SUGGESTION_LONGEST + 1] = "";
        if (length_of(inner) < sizeof(text))
            suggestion_offer(&slip, memcpy(text, inner.start, length_of(inner)));
    }
    if (slip.hint[0])
        return slip.distance;
    return strlen(typed) >= LEAST_PART && strcasestr(name, typed) ? strlen(name) : SIZE_MAX;
}

void nearest_names_offer(struct nearest_names *nearest, const char *name, const char *signature)
{
    /* If only the parameters were wrong, the overloads are the answer. */
    char typed[SUGGESTION_LONGEST + 1] = "";
    size_t length = strcspn(nearest->typed, "(") ?: strlen(nearest->typed);
    memcpy(typed, nearest->typed, MIN(length, sizeof(typed) - 1));
    size_t distance = distance_between(name, typed);
    if (distance == SIZE_MAX)
        return;
    struct near_name offered = {strdup(nearest->typed[length] ? signature : name), distance};
    for (struct near_name *kept = nearest->names;
         offered.name && kept < nearest->names + NEAREST_NAME_COUNT; kept++) {
        if (kept->name && strcmp(kept->name, offered.name) == 0)
            break;
        if (!kept->name ||
            (COMPARE(offered.distance, kept->distance) ?: strcmp(offered.name, kept->name)) < 0) {
            struct near_name displaced = *kept;
            *kept = offered;
            offered = displaced;
        }
    }
    free(offered.name);
}

void nearest_names_finish(struct nearest_names *nearest, struct text *out)
{
    for (size_t i = 0; i < NEAREST_NAME_COUNT && nearest->names[i].name; i++) {
        bool is_last = i + 1 == NEAREST_NAME_COUNT || !nearest->names[i + 1].name;
        const char *joint = i == 0 ? "did you mean " : is_last ? " or " : ", ";
        text_printf(out, "%s'%s'%s", joint, nearest->names[i].name, is_last ? "?" : "");
        free(nearest->names[i].name);
    }
}
