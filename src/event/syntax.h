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
#include "event/event.h"
#include "event/pmu.h"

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

/* Gives meaning to the terms between an event's slashes, and to the modifiers after them. */

/*
 * Applies generic terms, and those of `event->pmu`. `alias` is one of that PMU's aliases, or NULL.
 * A user's term replaces an alias's wherever it stands, and otherwise the last one wins.
 * `event->name` is set by a name term, and lives in `arena` or with the terms.
 */
MUST_USE struct error *event_apply_terms(struct event *event, const char *alias,
                                         struct term_list terms, struct arena *arena);

/* Applies an event's own modifiers and its group's. Either token may be absent. */
MUST_USE struct error *event_apply_modifiers(struct event *event, struct token own,
                                             struct token group, bool is_leader);

/*
 * Turns parsed event syntax into events, by looking up its names.
 *
 * One name can stand for several events: a tracepoint pattern, an alias that several PMUs have,
 * or a hardware event on a CPU with two kinds of core.
 */

/* Appends to `list`, whose events then point into the catalog and the syntax. */
MUST_USE struct error *events_resolve(const struct event_syntax *syntax, size_t count,
                                      const struct pmu_catalog *catalog, struct event_list *list);

#endif
