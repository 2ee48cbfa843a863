/*
 * Cuts perf's event syntax into pieces, without looking up any name.
 *
 *     list   = item {"," item}
 *     item   = event | [NAME] "{" event {"," event} "}" [":" MODIFIERS]
 *     event  = NAME [":" MODIFIERS] | NAME "/" [term {"," term}] "/" [[":"] MODIFIERS]
 *     term   = NAME ["=" VALUE]
 *
 * An event's NAME may hold colons, as a tracepoint's does, and a breakpoint's may hold a slash.
 * Each piece keeps its place in the text, for errors.
 */
#ifndef PTSCOPE_EVENT_SYNTAX_H
#define PTSCOPE_EVENT_SYNTAX_H

#include "base/arena.h"
#include "base/error.h"
#include "base/vec.h"

#define MODIFIER_LETTERS "ukhpPGHSDIWe"

/* `string` is NULL for a piece that is absent. */
struct token {
    const char *string;
    const char *source;
    size_t offset;
};

struct term {
    struct token name;
    struct token value;
};

struct term_list {
    const struct term *items;
    size_t count;
};

struct event_syntax {
    const char *text; /* all of the event, without its group's part */
    struct token name;
    bool has_slashes;
    struct term_list terms;
    struct token modifiers;
    bool starts_list;

    size_t group_size; /* for the first event in braces; else 0 */
    const char *group_name;
    struct token group_modifiers;
};

/* All zeros is an empty list. */
struct syntax {
    VEC(struct event_syntax) events;
    struct arena arena;
};

/* Appends the events of a list. `text` must outlive the result. */
MUST_USE struct error *syntax_parse(const char *text, struct syntax *syntax);

/* Parses the terms of a sysfs alias. */
MUST_USE struct error *syntax_parse_terms(const char *text, struct arena *arena,
                                          struct term_list *terms);

void syntax_deinit(struct syntax *syntax);

/* Returns the place `count` characters into a token. */
struct token token_skip(struct token token, size_t count);

/* Returns an error that quotes the text and points at the token. */
RETURNS_ERROR struct error *token_error(struct token token, const char *format, ...)
    PRINTF_LIKE(2, 3);

#endif
