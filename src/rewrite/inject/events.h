/*
 * The events of the new file, and the header that describes them.
 *
 * Events of different sample types can share a file only if each record names its event in a
 * fixed place. So where events are added, all get PERF_SAMPLE_IDENTIFIER, and an id if they lack
 * one.
 */
#ifndef PTSCOPE_REWRITE_INJECT_EVENTS_H
#define PTSCOPE_REWRITE_INJECT_EVENTS_H

#include "rewrite/derived_file.h"
#include "rewrite/inject/inject.h"
#include "samples/synthesized.h"

struct injected_events {
    struct synthesized_events made;
    struct perf_event *events;
    size_t count;
    /* NULL for an event that the new file does not have. */
    struct perf_event **recorded; /* by index in the old file */
    struct perf_event *synthesized[SAMPLE_SYNTHESIZED_KINDS];
    struct arena arena;
};

/* Deinitialise them even if this fails. */
MUST_USE struct error *injected_events_init(const struct decode_setup *setup,
                                            const struct inject_options *options,
                                            struct injected_events *events);

void injected_events_deinit(struct injected_events *events);

/* Starts the new file, with the old one's features and build ids. */
MUST_USE struct error *injected_file_create(const struct perf_file *old,
                                            const struct injected_events *events,
                                            const struct inject_options *options,
                                            struct derived_file *file);

#endif
