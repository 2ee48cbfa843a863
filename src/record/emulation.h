/* The part of planning that refuses what the software source cannot do, and says why. */
#ifndef PTSCOPE_RECORD_EMULATION_H
#define PTSCOPE_RECORD_EMULATION_H

#include "record/options.h"

MUST_USE struct error *emulation_check_options(const struct record_options *options);

/* Takes the user's events. Marks what each counts, and gives it a period if it has none. */
MUST_USE struct error *emulation_plan_events(const struct record_options *options,
                                             struct event_list *list);

/*
 * For the finished attrs. Takes out the registers that a PEBS record lacks: perf would print the
 * values of the later ones under their names.
 */
MUST_USE struct error *emulation_limit_registers(struct event_list *list);

#endif
