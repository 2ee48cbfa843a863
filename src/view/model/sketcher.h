/*
 * Decodes a recording, or a window of it, into a sketch. sketcher.c follows the calls, tracks.c
 * and delays.c make the points, and window_join.c joins a window's sketch with the overview's.
 */
#ifndef PTSCOPE_VIEW_MODEL_SKETCHER_H
#define PTSCOPE_VIEW_MODEL_SKETCHER_H

#include <errno.h>
#include <stdbool.h>

#include "base/error.h"
#include "view/model/range_totals.h"
#include "view/model/sketch.h"

/* The frames that a pass leaves open, in the form that narrowing_to_times() takes. */
struct open_frames {
    span_list running;
    span_list parked;
};

/* The binaries whose code ran but was not found, in no order. */
struct missing_binaries {
    pthread_mutex_t lock;
    VEC(struct dso *) dsos;
};

struct sketch_job {
    const struct recording *recording;
    struct pass_options options;
    enum timebase timebase;
    struct extent extent;
    struct lanes *lanes;
    const point_list *sleeps; /* See sleeps_list(). */
    /* Fail with EAGAIN if a restored thread starts in a stub, whose call is in no frame yet. */
    bool avoids_stubs;
    struct open_frames *open; /* If set, it gets the frames that are left open. */
    struct sketch *runs;      /* If set, it gets the runs of inlined code. */

    /* If these five are set, the same pass fills them too. */
    struct range_totals *range_totals;
    struct call_tree *tree; /* It gets the stacks of the flame graph. */
    struct lengths *lengths;
    struct sketch *waits; /* When stacks were parked. See window.h. */
    struct missing_binaries *missing;
};

/* Makes the pass, and leaves the sketch settled. */
MUST_USE struct error *sketch_recording(const struct sketch_job *job, struct sketch *sketch,
                                        struct pass_totals *totals);

/*
 * Joins the settled sketch of a window with the overview's, and leaves its spans in no order.
 *
 * The window lies between two lines of the overview's grid of times. Calls that cross a line come
 * from the overview, which saw their callers, their starts and their ends. The rest come from the
 * window. Its pass counted each thread's instructions from 0, so one call that both have says what
 * must be added to its counts, and to those of its runs of inlined code. Of those too, the ones
 * that stick out of the window come from the overview.
 */
MUST_USE struct error *join_window(const struct sketch *whole, const span_list *whole_runs,
                                   const struct extent *extent, struct sketch *window,
                                   span_list *runs);

/* Returns the kinds of step that tracks are made from. The kernel's records give the others. */
uint32_t tracks_steps(const struct recording *recording);

/* Adds the page faults and the pauses that the software source reports in a batch. */
MUST_USE struct error *tracks_add_delays(const struct sketch_job *job,
                                         const struct batch_view *view, point_list *points);

/* Adds the points of a CALL_STEP. Any worker may call this. */
MUST_USE struct error *tracks_add_step(const struct sketch_job *job, const struct call_event *event,
                                       struct instant at, point_list *points);

/* Lists the points of all C-state tracks, and makes their lanes. */
MUST_USE struct error *sleeps_list(const struct sketch_job *job, point_list *points);

/* Adds the sleeps, and the switches, samples, losses and snapshots of the threads that a pass met.
 */
MUST_USE struct error *tracks_add_records(const struct sketch_job *job, struct sketch *sketch);

#endif
