/* The part of planning that completes the events, and adds those that the recorder needs. */
#ifndef PTSCOPE_RECORD_PLAN_ATTRS_H
#define PTSCOPE_RECORD_PLAN_ATTRS_H

#include "record/options.h"

/* The request has its source, target, buffers and the user's events. `features` are the kernel's.
 */
MUST_USE struct error *record_plan_attrs(const struct record_options *options, unsigned features,
                                         struct record_request *request);

#endif
