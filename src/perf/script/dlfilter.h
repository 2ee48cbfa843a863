/* --dlfilter: a shared object, written for perf, that sees each sample and may hide it. */
#ifndef PTSCOPE_PERF_SCRIPT_DLFILTER_H
#define PTSCOPE_PERF_SCRIPT_DLFILTER_H

#include "perf/script/printer.h"

enum dlfilter_stage {
    DLFILTER_EARLY, /* before every other filter */
    DLFILTER_LATE,
    DLFILTER_STAGES,
};

struct dlfilter;

/* A bare name is looked for in the working directory, in perf's folder, and then as a library. */
MUST_USE struct error *dlfilter_create(const struct screen_options *options,
                                       struct dlfilter **filter);

/* Stops it if it has started. Accepts NULL. */
void dlfilter_destroy(struct dlfilter *filter);

bool dlfilter_has_stage(const struct dlfilter *filter, enum dlfilter_stage stage);

/* Its questions are answered from the printer's cache of places. */
MUST_USE struct error *dlfilter_start(struct dlfilter *filter, struct printer *printer);

/* Leaves `passes` alone if the filter lacks the stage. */
MUST_USE struct error *dlfilter_ask(struct dlfilter *filter, enum dlfilter_stage stage,
                                    const struct sample *sample, bool *passes);

/* The filters that a bare name can stand for, with their own descriptions. */
void dlfilter_list(bool is_verbose, struct text *out);

#endif
