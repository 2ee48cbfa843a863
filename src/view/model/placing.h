/*
 * Decides where an instant is drawn.
 *
 * A trace's clock moves only at timing packets, so many calls begin and end at one tick. To tell
 * them apart, a thread's instants at one tick are spread out after it by their instructions, at the
 * trace's mean speed, or closer if they would reach the next tick. This is for drawing only, and
 * never enters a duration.
 */
#ifndef PTSCOPE_VIEW_MODEL_PLACING_H
#define PTSCOPE_VIEW_MODEL_PLACING_H

#include "view/model/overview.h"

struct tick {
    uint64_t time;
    uint64_t first; /* These two count instructions. */
    uint64_t last;
};

/* One lane's ticks. Start with `time_per_instruction` set, and the rest as zeros. */
struct placing {
    double time_per_instruction;
    VEC(struct tick) ticks;
};

/* Learns the ticks of a lane's spans and points, in place of those that it had. */
MUST_USE struct error *placing_learn(struct placing *placing, struct span_run spans,
                                     struct point_run points);

/* Returns how far after its time an instant that it has learnt is drawn. */
double placing_shift(const struct placing *placing, struct instant instant);

void placing_deinit(struct placing *placing);

/* Moves the extent's start back to any tick whose instants are drawn inside it. */
MUST_USE struct error *placing_widen(const struct overview *overview, struct extent *extent);

/* Sets each lane's `begin` and `end`. They cross if the overview has nothing of the lane. */
MUST_USE struct error *placing_bound_lanes(struct overview *overview);

#endif
