/*
 * The options for decoding a part of the trace, with the stacks that stand where it begins.
 *
 * The overview's sketch has each thread's stack at every line of its grid. But a coroutine may run
 * within one cell of the grid on frames from long before, which then cross no line. So the overview
 * has a second sketch, of *waits*: a span for each frame of a parked stack, from when it was parked
 * to when it was taken up. In place of instructions, both ends have the serial number of that
 * parking. At a line of that sketch's grid, every stack is known.
 */
#ifndef PTSCOPE_VIEW_MODEL_NARROWING_H
#define PTSCOPE_VIEW_MODEL_NARROWING_H

#include "view/model/overview.h"

/* It must not move. */
struct narrowing {
    struct pass_options options;
    bool is_empty; /* the user has selected none of that time, so there is nothing to pass */

    struct selection selection; /* the user's, but for the lists in `own` */
    struct selection own;
    VEC(struct known_stack) stacks;
    VEC(struct frame) frames;
};

/* Starts with all that the overview covers. It reports no progress and makes no notes. */
void narrowing_init(const struct overview *overview, struct narrowing *narrowing);

/* To the threads of those lanes, unless one is a CPU's. */
MUST_USE struct error *narrowing_to_lanes(struct narrowing *narrowing, const struct lanes *lanes,
                                          const bool *wanted);

/* `running` has the calls that are under way at the range's start, and `waits` the parked ones. */
MUST_USE struct error *narrowing_to_times(struct narrowing *narrowing, struct time_range range,
                                          const span_list *running, const span_list *waits);

void narrowing_deinit(struct narrowing *narrowing);

#endif
