/*
 * The timeline's frames for inlined functions.
 *
 * A stay in inlined code may outlast any batch, so no worker sees all of it. A pass therefore only
 * makes *runs*: spans of consecutive instructions in one scope, which also end at every stack op
 * and stamp, and so are the same wherever batches are cut. They have a sketch of their own, since
 * they far outnumber the calls. A window then joins its runs, and the calls that were made from
 * inlined code, into frames.
 */
#ifndef PTSCOPE_VIEW_MODEL_INLINED_RUNS_H
#define PTSCOPE_VIEW_MODEL_INLINED_RUNS_H

#include "analysis/core/inlined.h"
#include "view/model/op_flow.h"
#include "view/model/sketch.h"

/* One worker's. The caller sets the first three members and the walk's `functions`. */
struct run_finder {
    const struct extent *extent;
    enum timebase timebase;
    int shift; /* Only the runs that cross a line of this grid are kept. */

    struct inlined_walk walk;
    struct op_flow flow;
    span_list runs; /* The function of a run is its scope. */
};

void run_finder_deinit(struct run_finder *finder);

MUST_USE struct error *run_finder_begin_batch(struct run_finder *finder,
                                              const struct batch_view *view);

/* Adds the runs that follow some ops. `lane` and `stay` are those of the shown stack, if any. */
MUST_USE struct error *run_finder_take(struct run_finder *finder, const struct paired_ops *ops,
                                       struct timeline_lane *lane, const struct stack_stay *stay);

/*
 * Replaces a window's calls by all its frames: sorted, each inside its caller, and with its depth
 * as its `level`. `shift` is that of the coarser of the two lists. An inlined frame goes on across
 * any gap that is less than the spacing of that grid.
 */
MUST_USE struct error *spans_nest(span_list *calls, const span_list *runs, int shift,
                                  const struct extent *extent);

#endif
