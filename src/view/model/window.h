/*
 * A window: some lanes between two times, at the detail that its pixels can show.
 *
 * If the overview's sketch is fine enough, the window is a part of it. If not, it is widened to two
 * lines of that sketch's grid, and decoded. The overview gives that pass its stacks
 * (narrowing.h), and the calls that reach beyond it (stitch.h).
 */
#ifndef PTSCOPE_VIEW_MODEL_WINDOW_H
#define PTSCOPE_VIEW_MODEL_WINDOW_H

#include "view/model/overview.h"

struct window_request {
    struct extent extent;
    double pixel;     /* how long one is; 0 for the best that the overview has, without a pass */
    size_t max_calls; /* and as many points */
};

/*
 * The window's spans and points are sorted. They may reach a little beyond the extent, and each
 * track starts with its last point before that. Deinitialise it after a failure too.
 * One thread at a time may call this.
 */
MUST_USE struct error *window_sketch(const struct overview *overview,
                                     const struct window_request *request, struct sketch *window);

/* Adds those that are open after all that has that time. One thread at a time, likewise. */
MUST_USE struct error *window_open_frames(const struct overview *overview, uint64_t time,
                                          struct open_frames *open);

#endif
