/*
 * The filters that must see each sample in order. One is --dlfilter: a shared object, written for
 * perf, that sees each sample and may hide it. dlfilter.c loads it, dlfilter_services.c answers its
 * questions, and filters.c applies it together with --graph-function and --switch-on.
 */
#ifndef PTSCOPE_PERF_SCRIPT_DLFILTER_H
#define PTSCOPE_PERF_SCRIPT_DLFILTER_H

#include "perf/script/dlfilter_abi.h"
#include "perf/script/printer.h"

enum dlfilter_stage {
    DLFILTER_EARLY, /* It runs before every other filter. */
    DLFILTER_LATE,
    DLFILTER_STAGES,
};

struct dlfilter;

/* A bare name is looked for in the working directory, in perf's folder, and then as a library. */
MUST_USE struct error *dlfilter_create(const struct filter_options *options,
                                       struct dlfilter **filter);

/* Stops the plug-in if it has started. */
void dlfilter_destroy(struct dlfilter *filter);

bool dlfilter_has_stage(const struct dlfilter *filter, enum dlfilter_stage stage);

/* Starts the plug-in, whose questions will be answered from the printer's cache of places. */
MUST_USE struct error *dlfilter_start(struct dlfilter *filter, struct printer *printer);

/* Leaves `passes` alone if the filter lacks the stage. */
MUST_USE struct error *dlfilter_ask(struct dlfilter *filter, enum dlfilter_stage stage,
                                    const struct sample *sample, bool *passes);

/* Lists the filters that a bare name can stand for, with their own descriptions. */
void dlfilter_list(bool is_verbose, struct text *out);

/* The `context` that a plug-in hands back. Start with `options` and `printer` set, and zeros. */
struct plugin_context {
    const struct filter_options *options;
    struct printer *printer;
    const struct sample *sample; /* NULL outside a filter's call. */
    struct plugin_sample told;
    struct plugin_place ip; /* These two have a size of 0 until they are asked for. */
    struct plugin_place addr;
    struct thread_name name;
    struct map build_ids; /* Keyed by dso. */
    struct arena arena;
};

extern const struct plugin_services plugin_services;

/* Makes the sample the current one, and fills `told`. */
void plugin_context_enter(struct plugin_context *context, const struct sample *sample);

void plugin_context_deinit(struct plugin_context *context);

/* The state of --graph-function, --switch-on, --switch-off and --dlfilter. */

struct sample_filters {
    struct printer *printer; /* It lends its cache of places. */
    struct dlfilter *dlfilter;
    const struct event_layout *switch_on;
    const struct event_layout *switch_off;
    bool is_switched_off;
    struct map graphs; /* Keyed by thread. */
    struct arena arena;
};

bool filters_is_needed(const struct filter_options *options);

/* `dlfilter` may be NULL. */
MUST_USE struct error *filters_init(struct printer *printer, struct dlfilter *dlfilter,
                                    struct sample_filters *filters);

void filters_deinit(struct sample_filters *filters);

MUST_USE struct error *filters_sample(struct sample_filters *filters, const struct sample *sample,
                                      bool *passes);

#endif
