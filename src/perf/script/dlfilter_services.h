/* What a dlfilter is told of a sample, and the answers to its questions. */
#ifndef PTSCOPE_PERF_SCRIPT_DLFILTER_SERVICES_H
#define PTSCOPE_PERF_SCRIPT_DLFILTER_SERVICES_H

#include "perf/script/dlfilter_abi.h"
#include "perf/script/printer.h"

/* The `context` that a plug-in hands back. Set the first two, and leave the rest zero. */
struct plugin_context {
    const struct screen_options *options;
    struct printer *printer;
    const struct sample *sample; /* NULL outside a filter's call */
    struct plugin_sample told;
    struct plugin_place ip; /* these two have no size until they are asked for */
    struct plugin_place addr;
    struct thread_name name;
    struct map build_ids; /* by dso */
    struct arena arena;
};

extern const struct plugin_services plugin_services;

/* Makes the sample the current one, and fills `told`. */
void plugin_context_enter(struct plugin_context *context, const struct sample *sample);

void plugin_context_deinit(struct plugin_context *context);

#endif
