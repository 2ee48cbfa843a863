/*
 * The stacks with which the survey of a window starts.
 *
 * The overview's sketch has each thread's stack at every line of its grid. But a coroutine may run
 * within one cell of the grid on frames from long before, which then cross no line. So the overview
 * has a second sketch, of *waits*: a span for each frame of a parked stack, from when it was parked
 * to when it was taken up. In place of instructions, both ends have the serial number of that
 * parking. At a line of that sketch's grid, every stack is known.
 */
#ifndef PTSCOPE_OUTPUT_VIEW_SEEDS_H
#define PTSCOPE_OUTPUT_VIEW_SEEDS_H

#include "output/view/overview.h"

struct seeds {
    VEC(struct known_stack) stacks;
    VEC(struct frame) frames;
};

/* `time` lies on a line of both sketches. Call seeds_deinit() after a failure too. */
MUST_USE struct error *seeds_init(const struct overview *overview, uint64_t time,
                                  struct seeds *seeds);

void seeds_deinit(struct seeds *seeds);

#endif
