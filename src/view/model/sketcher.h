/* Decodes a recording, or a window of it, into a sketch. */
#ifndef PTSCOPE_VIEW_MODEL_SKETCHER_H
#define PTSCOPE_VIEW_MODEL_SKETCHER_H

#include "view/model/account.h"
#include "view/model/interruption.h"
#include "view/model/lengths.h"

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

#endif
