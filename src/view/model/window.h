/*
 * A window is some lanes between two times, at the detail that its pixels can show.
 *
 * If the overview's sketch is fine enough, the window is a part of it. If not, it is widened to two
 * lines of that sketch's grid, and decoded. The overview gives that pass the stacks that it starts
 * on, and the calls that reach beyond it. Only one thread at a time may decode a window.
 */
#ifndef PTSCOPE_VIEW_MODEL_WINDOW_H
#define PTSCOPE_VIEW_MODEL_WINDOW_H

#include "view/model/overview.h"

/*
 * A narrowing has the options for decoding a part of the trace, with the stacks where that begins.
 *
 * The overview's sketch has each thread's stack at every line of its grid. But a coroutine may run
 * within one cell of the grid on frames from long before, which then cross no line. So the overview
 * has a second sketch, of waits: a span for each frame of a parked stack, from when it was parked
 * to when it was taken up. In place of instructions, both ends have the serial number of that
 * parking. At a line of that sketch's grid, every stack is known. A narrowing must not move.
 */

struct narrowing {
    struct pass_options options;
    bool is_empty; /* The user has selected none of that time. */

    struct selection selection; /* It borrows the user's lists, and those of `own`. */
    struct selection own;
    VEC(struct known_stack) stacks;
    VEC(struct frame) frames;
};

/* Starts with all that the overview covers. It reports no progress and makes no notes. */
void narrowing_init(const struct overview *overview, struct interruption interruption,
                    struct narrowing *narrowing);

/* `running` has the calls that are under way at the range's start, and `waits` the parked ones. */
MUST_USE struct error *narrowing_to_times(struct narrowing *narrowing, struct time_range range,
                                          const span_list *running, const span_list *waits);

void narrowing_deinit(struct narrowing *narrowing);

/* Narrows to an extent, from so many lines of the overview's grid before it. */
MUST_USE struct error *narrowing_to_extent(struct narrowing *narrowing,
                                           const struct overview *overview,
                                           const struct extent *extent, uint64_t lines);

/*
 * Does a copy of the overview's job for a narrower extent. The sketches must be empty. `lines` gets
 * the value with which narrowing_to_extent() makes a pass that counts instructions as this one did.
 */
MUST_USE struct error *decode_extent(const struct overview *overview, struct sketch_job job,
                                     struct sketch *sketch, uint64_t *lines);

struct window_request {
    struct extent extent;
    double pixel;     /* The length of a pixel. With 0, nothing is decoded. */
    size_t max_calls; /* The same limit holds for points. */
    size_t max_runs;
    struct interruption interruption;
};

struct window {
    struct sketch sketch; /* Its spans are as spans_nest() leaves them, and its points sorted. */
    struct sketch runs;
};

/* The spans and points may reach a little beyond the extent, and each track starts with its last
 * point before that. Deinitialise the window even after a failure. */
MUST_USE struct error *window_init(const struct overview *overview,
                                   const struct window_request *request, struct window *window);

void window_deinit(struct window *window);

/* Adds the frames that are open once everything at that time has happened. */
MUST_USE struct error *window_open_frames(const struct overview *overview, uint64_t time,
                                          struct open_frames *open);

/* Decodes a range of a trace with timestamps. It counts what `profile --time` does, but knows the
 * callers from before. Deinitialise the totals even after a failure. */
MUST_USE struct error *period_totals(const struct overview *overview, struct time_range range,
                                     struct interruption interruption,
                                     struct range_totals *range_totals);

#endif
