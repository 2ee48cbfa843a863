/* Decodes a recording, or a window of it, into a sketch. */
#ifndef PTSCOPE_VIEW_MODEL_SKETCHER_H
#define PTSCOPE_VIEW_MODEL_SKETCHER_H

#include <errno.h>
#include <stdbool.h>

#include "base/error.h"
#include "view/model/account.h"
#include "view/model/lengths.h"

/* A reason to give up a pass, such as Ctrl-C, or a page that no longer waits for the answer. */

struct interruption {
    bool (*has_come)(void *context); /* or NULL. Any thread may ask it */
    void *context;
};

/* Fails with EINTR once it has come. */
static inline MUST_USE struct error *interruption_check(struct interruption interruption)
{
    if (interruption.has_come && interruption.has_come(interruption.context))
        return error_from_errno(EINTR, "decoding stopped");
    return NULL;
}

/* What is asked of a timeline. The times are the recording's, and both are inside. */
struct extent {
    uint64_t from;
    uint64_t to;
    const bool *lanes; /* by index, whether each is wanted; NULL for all */
};

static inline bool extent_holds(const struct extent *extent, const struct timeline_lane *lane,
                                uint64_t from, uint64_t to)
{
    return to >= extent->from && from <= extent->to &&
           (!extent->lanes || extent->lanes[lane->index]);
}

/* The frames that a pass leaves open, as narrowing_to_times() takes them at any time. */
struct open_frames {
    span_list running;
    span_list parked;
};

struct sketch_job {
    const struct recording *recording;
    struct pass_options options;
    struct interruption interruption;
    struct extent extent;
    struct lanes *lanes;
    /* Fail with EAGAIN if a restored thread starts in a stub, whose call is in no frame yet. */
    bool avoids_stubs;
    struct open_frames *open; /* or NULL */

    /* What else to make in the same pass; all or none. */
    struct account *account;
    struct call_tree *tree; /* as account_add_recording() gives it */
    struct lengths *lengths;
    struct sketch *waits; /* see narrowing.h */
};

/* Leaves the sketch settled. */
MUST_USE struct error *sketch_recording(const struct sketch_job *job, struct sketch *sketch,
                                        struct pass_totals *totals);

/*
 * Joins the spans of a window's pass with the overview's.
 *
 * The window lies between two lines of the overview's grid of times. Calls that cross a line come
 * from the overview, which saw their callers, their starts and their ends. The rest come from the
 * window. Its pass counted each thread's instructions from 0, so one call that both have says
 * what must be added to its counts.
 */

/* `window` is the settled sketch of the extent. Its spans are left in no order. */
MUST_USE struct error *stitch(const struct sketch *whole, const struct extent *extent,
                              struct sketch *window);

/* The points of the tracks beside the calls, from the trace's steps and the kernel's records. */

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
