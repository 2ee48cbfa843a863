/*
 * A drawing is one call that `latency` has timed, with all that ran in it, on an axis of its own.
 * That axis begins with the call and has none of the tracer's pauses, so each width is a length.
 */
#ifndef PTSCOPE_VIEW_MODEL_DRAWING_H
#define PTSCOPE_VIEW_MODEL_DRAWING_H

#include "view/model/window.h"

struct drawing_request {
    const struct timeline_lane *lane;
    const char *name; /* That of the call's function, as latency takes it. */
    uint64_t stamp;   /* The last one before the call. */
    uint64_t start;   /* These two are in TIMEBASE_CLOCK. Without timestamps, all three count */
    uint64_t end;     /* the thread's instructions. */
    struct interruption interruption;
};

struct drawing {
    span_list frames;  /* As spans_nest() leaves them, with the call itself at depth 0. */
    point_list faults; /* Each begins at its `at.time`. */
    int shift;         /* As in a sketch. */
};

/* Deinitialise the drawing even after a failure. */
MUST_USE struct error *drawing_init(const struct overview *overview,
                                    const struct drawing_request *request, struct drawing *drawing);

void drawing_deinit(struct drawing *drawing);

#endif
