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

/*
 * The options for decoding a part of the trace, with the stacks that stand where it begins.
 *
 * The overview's sketch has each thread's stack at every line of its grid. But a coroutine may run
 * within one cell of the grid on frames from long before, which then cross no line. So the overview
 * has a second sketch, of *waits*: a span for each frame of a parked stack, from when it was parked
 * to when it was taken up. In place of instructions, both ends have the serial number of that
 * parking. At a line of that sketch's grid, every stack is known.
 */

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

/* The account of a period: of the time that the timeline shows, in place of the whole trace. */

/*
 * Decodes that range of a trace with timestamps. It counts what `profile --time` does, but knows
 * the callers from before. Deinitialise the account after a failure too.
 * One thread at a time may call this.
 */
MUST_USE struct error *period_account(const struct overview *overview, struct time_range range,
                                      struct interruption interruption, struct account *account);

#endif
