/*
 * The filters that must see each sample in order, one instruction at a time: --graph-function,
 * --switch-on, --switch-off and --dlfilter.
 */
#ifndef PTSCOPE_PERF_SCRIPT_SCREEN_H
#define PTSCOPE_PERF_SCRIPT_SCREEN_H

#include "perf/script/dlfilter.h"

struct screen {
    struct printer *printer; /* lends its cache of places */
    struct dlfilter *dlfilter;
    const struct event_layout *switch_on;
    const struct event_layout *switch_off;
    bool is_switched_off;
    struct map graphs; /* by thread */
    struct arena arena;
};

bool screen_is_needed(const struct screen_options *options);

/* `dlfilter` may be NULL. */
MUST_USE struct error *screen_init(struct printer *printer, struct dlfilter *dlfilter,
                                   struct screen *screen);

/* Also after a failure, and for all zeros. */
void screen_deinit(struct screen *screen);

MUST_USE struct error *screen_sample(struct screen *screen, const struct sample *sample,
                                     bool *passes);

#endif
