/* Gives meaning to the terms between an event's slashes, and to the modifiers after them. */
#ifndef PTSCOPE_EVENT_TERMS_H
#define PTSCOPE_EVENT_TERMS_H

#include "event/event.h"
#include "event/syntax.h"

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

#endif
