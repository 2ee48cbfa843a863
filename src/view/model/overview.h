/*
 * The overview: all that one pass of the whole recording keeps for the page.
 *
 * Its sketch answers for every window that is too wide to decode at once. A narrower one is
 * decoded on demand, and takes from the sketch only the calls that reach beyond it; see window.h.
 */
#ifndef PTSCOPE_VIEW_MODEL_OVERVIEW_H
#define PTSCOPE_VIEW_MODEL_OVERVIEW_H

#include "view/model/sketcher.h"

struct overview {
    struct sketch_job job; /* It describes a pass over the whole recording. */
    struct pass_totals totals;
    bool is_timed;
    uint64_t origin; /* The time at which the axis starts. */
    uint64_t length;
    double time_per_instruction; /* The mean. It is 1 if the axis counts instructions. */

    struct lanes lanes;
    struct sketch sketch;
    struct sketch runs;  /* Of inlined code. See inlined_runs.h. */
    struct sketch waits; /* When stacks were parked. See window.h. */
    point_list sleeps;
    struct missing_binaries missing;
    struct lengths lengths;
    struct range_totals range_totals;
    VEC(uint32_t) ranks; /* For each function's index, its position in the totals. */
};

/* The recording, and what the options point to, must outlive the overview. */
MUST_USE struct error *overview_create(const struct recording *recording,
                                       const struct pass_options *options, size_t max_calls,
                                       struct overview **overview);

void overview_destroy(struct overview *overview);

/* Returns the options for one more pass over the whole, which makes no notes and shows no progress.
 */
static inline struct pass_options overview_options(const struct overview *overview,
                                                   struct interruption interruption)
{
    struct pass_options options = overview->job.options;
    options.progress = (struct progress){0};
    options.interruption = interruption;
    options.notes = NULL;
    return options;
}

#define NO_RANK UINT32_MAX

/* Returns a function's rank, or NO_RANK if the overview has not met it. */
static inline uint32_t overview_rank(const struct overview *overview,
                                     const struct function *function)
{
    return function->index < overview->ranks.count ? overview->ranks.items[function->index]
                                                   : NO_RANK;
}

/* Returns the shift of the coarser of the two sketches that windows are made from. */
static inline int overview_shift(const struct overview *overview)
{
    return MAX(overview->sketch.span_shift, overview->runs.span_shift);
}

/* Returns a length above which every call crosses a line of the grids with that shift. */
static inline double overview_grain(const struct overview *overview, int shift)
{
    return shift > 0 ? (double)(1ULL << shift) * MAX(overview->time_per_instruction, 1.0) : 0;
}

/*
 * Decides where an instant is drawn.
 *
 * A trace's clock moves only at timing packets, so many calls begin and end at one tick. To tell
 * them apart, a thread's instants at one tick are spread out after it by their instructions, at the
 * trace's mean speed, or closer if they would reach the next tick. This is for drawing only, and
 * never enters a duration.
 */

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
