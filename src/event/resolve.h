/*
 * Turns parsed event syntax into events, by looking up its names.
 *
 * One name can stand for several events: a tracepoint pattern, an alias that several PMUs have,
 * or a hardware event on a CPU with two kinds of core.
 */
#ifndef PTSCOPE_EVENT_RESOLVE_H
#define PTSCOPE_EVENT_RESOLVE_H

#include "event/pmu.h"
#include "event/syntax.h"

/* Appends to `list`, whose events then point into the catalog and the syntax. */
MUST_USE struct error *events_resolve(const struct event_syntax *syntax, size_t count,
                                      const struct pmu_catalog *catalog, struct event_list *list);

#endif
