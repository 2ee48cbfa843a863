/* The points of the tracks beside the calls, from the trace's steps and the kernel's records. */
#ifndef PTSCOPE_VIEW_MODEL_TRACKS_H
#define PTSCOPE_VIEW_MODEL_TRACKS_H

#include "view/model/sketcher.h"

enum {
    TRACKED_STEPS =
        STEP_BRANCH | STEP_CBR | STEP_MWAIT | STEP_PWRE | STEP_PWRX | STEP_PEBS | STEP_PTWRITE
};

/* For a CALL_STEP, on any worker. */
MUST_USE struct error *tracks_add_step(const struct sketch_job *job, const struct call_event *event,
                                       struct instant at, point_list *points);

/* Switches, PEBS samples and losses of trace. After the pass, for the threads that it met. */
MUST_USE struct error *tracks_add_records(const struct sketch_job *job, struct sketch *sketch);

#endif
