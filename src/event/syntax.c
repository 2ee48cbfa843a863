#include "event/syntax.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/limits.h"
#include "base/text.h"

#define SPACE " \t\r\n"

struct scanner {
    const char *text;
    size_t position;
    struct arena *arena;
};

struct token token_skip(struct token token, size_t count)
{
    return (struct token){token.string + count, token.source, token.offset + count};
}

struct error *token_error(struct token token, const char *format, ...)
{
    char *message = FORMAT_OWN_ARGUMENTS(format);
    TRY_ALLOC(message);
    struct error *error =
        error_create("in '%s' at column %zu: %s", token.source, token.offset + 1, message);
    free(message);
    return error;
}

/* Returns the next character that is not white space. */
static char peek(struct scanner *scanner)
{
    scanner->position += strspn(scanner->text + scanner->position, SPACE);
    return scanner->text[scanner->position];
}

static bool accept(struct scanner *scanner, char character)
{
    bool found = peek(scanner) == character;
    scanner->position += found;
    return found;
}

static struct error *expected(struct scanner *scanner, const char *what)
{
    char found = peek(scanner);
    struct token here = {.source = scanner->text, .offset = scanner->position};
    return found ? token_error(here, "expected %s, not '%c'", what, found)
                 : token_error(here, "expected %s at the end", what);
}

static struct error *take(struct scanner *scanner, size_t length, struct token *token)
{
    const char *string = arena_strndup(scanner->arena, scanner->text + scanner->position, length);
    *token = (struct token){string, scanner->text, scanner->position};
    scanner->position += length;
    return string ? NULL : error_no_memory();
}

static size_t word_length(struct scanner *scanner)
{
    peek(scanner);
    return strcspn(scanner->text + scanner->position, ",/{}=" SPACE);
}

static struct error *take_word(struct scanner *scanner, const char *what, struct token *token)
{
    size_t length = word_length(scanner);
    return length ? take(scanner, length, token) : expected(scanner, what);
}

static struct error *take_value(struct scanner *scanner, struct token *value)
{
    if (!accept(scanner, '\''))
        return take_word(scanner, "a value", value);
    TRY(take(scanner, strcspn(scanner->text + scanner->position, "'"), value));
    return accept(scanner, '\'') ? NULL : expected(scanner, "a closing quote");
}

static struct error *take_term(struct scanner *scanner, struct term *term)
{
    TRY(take_word(scanner, "a term", &term->name));
    return accept(scanner, '=') ? take_value(scanner, &term->value) : NULL;
}

static struct error *take_terms(struct scanner *scanner, struct term_list *list)
{
    VEC(struct term) terms = {0};
    struct error *error;
    do {
        struct term term = {0};
        error = take_term(scanner, &term);
        if (!error && !vec_push(&terms, term))
            error = error_no_memory();
    } while (!error && accept(scanner, ','));

    list->items = arena_copy(scanner->arena, terms.items, terms.count * sizeof(struct term));
    list->count = terms.count;
    vec_deinit(&terms);
    return error || list->items ? error : error_no_memory();
}

/* In mem:ADDRESS/LENGTH:ACCESS the slash starts no terms. */
static size_t name_length(struct scanner *scanner)
{
    size_t length = word_length(scanner);
    const char *name = scanner->text + scanner->position;
    if (strncmp(name, "mem:", 4) == 0 && name[length] == '/' &&
        isdigit((unsigned char)name[length + 1]))
        length += 1 + strcspn(name + length + 1, ",/{}" SPACE);
    return length;
}

/* Returns the length of a name without what follows its last colon, if that could be modifiers. */
static size_t without_modifiers(const char *name, size_t length)
{
    const char *colon = memrchr(name, ':', length);
    if (!colon || colon == name)
        return length;
    size_t before = (size_t)(colon - name);
    size_t letters = strspn(colon + 1, MODIFIER_LETTERS);
    return letters && before + 1 + letters == length ? before : length;
}

static struct error *take_event(struct scanner *scanner, struct event_syntax *event)
{
    size_t length = name_length(scanner);
    size_t start = scanner->position;
    if (!length)
        return expected(scanner, "an event");
    event->has_slashes = scanner->text[start + length] == '/';
    if (!event->has_slashes)
        length = without_modifiers(scanner->text + start, length);
    TRY(take(scanner, length, &event->name));

    if (event->has_slashes) {
        scanner->position++;
        if (peek(scanner) != '/')
            TRY(take_terms(scanner, &event->terms));
        if (!accept(scanner, '/'))
            return expected(scanner, "',' or a closing '/'");
    }
    char next = scanner->text[scanner->position];
    if (next == ':' || isalpha((unsigned char)next)) {
        scanner->position += next == ':';
        TRY(take_word(scanner, "modifiers", &event->modifiers));
    }

    event->text = arena_strndup(scanner->arena, scanner->text + start, scanner->position - start);
    return event->text ? NULL : error_no_memory();
}

static struct error *add_event(struct scanner *scanner, struct syntax *syntax)
{
    struct event_syntax event = {0};
    TRY(take_event(scanner, &event));
    return vec_push(&syntax->events, event) ? NULL : error_no_memory();
}

static struct error *add_item(struct scanner *scanner, struct syntax *syntax)
{
    size_t length = word_length(scanner);
    if (scanner->text[scanner->position + length] != '{')
        return add_event(scanner, syntax);

    struct token name;
    TRY(take(scanner, length, &name));
    scanner->position++;
    size_t first = syntax->events.count;
    do {
        TRY(add_event(scanner, syntax));
    } while (accept(scanner, ','));
    if (!accept(scanner, '}'))
        return expected(scanner, "',' or a closing '}'");

    struct event_syntax *leader = &syntax->events.items[first];
    leader->group_size = syntax->events.count - first;
    leader->group_name = length ? name.string : NULL;
    return accept(scanner, ':') ? take_word(scanner, "modifiers", &leader->group_modifiers) : NULL;
}

struct error *syntax_parse(const char *text, struct syntax *syntax)
{
    TRY(limit_check("the event string", strlen(text), MAX_EVENT_STRING_SIZE, "bytes"));
    struct scanner scanner = {.text = text, .arena = &syntax->arena};
    size_t first = syntax->events.count;
    do {
        TRY(add_item(&scanner, syntax));
    } while (accept(&scanner, ','));
    syntax->events.items[first].starts_list = true;
    return peek(&scanner) ? expected(&scanner, "','") : NULL;
}

struct error *syntax_parse_terms(const char *text, struct arena *arena, struct term_list *terms)
{
    struct scanner scanner = {.text = text, .arena = arena};
    TRY(take_terms(&scanner, terms));
    return peek(&scanner) ? expected(&scanner, "','") : NULL;
}

void syntax_deinit(struct syntax *syntax)
{
    vec_deinit(&syntax->events);
    arena_deinit(&syntax->arena);
}
