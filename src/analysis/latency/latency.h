/*
 * The `latency` question: how long the calls of a function take (see docs/commands/latency.md).
 *
 * A watcher on each worker (watcher.h) follows the calls, and charges what they spend to parts,
 * which are callee paths and branches (parts.h). Finished calls go into sums (sums.h), from which
 * come the summary (summary.h) and the comparison of slow with typical calls (comparison.h).
 */
#ifndef PTSCOPE_ANALYSIS_LATENCY_LATENCY_H
#define PTSCOPE_ANALYSIS_LATENCY_LATENCY_H

#include "analysis/core/function.h"
#include "analysis/latency/watcher.h"
#include "analysis/pass/pass.h"
#include "analysis/pass/question.h"

/* One pass over a recording for `latency`, with a watcher on each worker. */

/* How finely a trace tells the time. Coarser kinds come later, and partials store the values. */
struct trace_clock {
    enum clock_kind {
        CLOCK_CYCLES,
        CLOCK_PERIODIC,
        CLOCK_SYNC_POINTS,
        CLOCK_NONE,
    } kind;
    uint64_t resolution; /* In nanoseconds, and 0 for the last two kinds. */
};

static inline struct trace_clock coarser_clock(struct trace_clock a, struct trace_clock b)
{
    return a.kind > b.kind || (a.kind == b.kind && a.resolution > b.resolution) ? a : b;
}

/* Each is the length of a call that set off a snapshot, or 0 if there is none. */
static inline uint64_t shorter_trigger(uint64_t a, uint64_t b)
{
    return a && b ? MIN(a, b) : MAX(a, b);
}

/* The caller sets the fields up to `totals`, and leaves the rest as zeros for the results. */
struct latency_fold {
    const struct latency_options *options;
    const struct switches *switches;
    struct part_table *parts;
    enum name_fit least_fit; /* Functions that fit the name this well are watched. */
    bool is_partial;         /* If not, a shard is treated like any range of time. */
    struct pass_totals totals;

    struct latency_sums sums;
    struct trace_clock clock; /* It is all zeros if there was no trace. */
    uint64_t trigger;
    /* A shard also gives the calls that its segments leave open, and its journal. */
    struct fragment_store fragments;
    struct text journal;
};

MUST_USE struct error *latency_fold_run(struct latency_fold *fold,
                                        const struct recording *recording,
                                        const struct pass_options *options);

void latency_fold_deinit(struct latency_fold *fold);

enum {
    USUAL_SLOWEST = 5,
    MOST_SLOWEST_CALLS = 1000000,
};

/* What holds for all the calls that have been added. */
struct latency_basis {
    enum name_fit fit; /* How their functions fit the name. FIT_NONE without calls. */
    struct trace_clock clock;
    bool has_switches;
    uint64_t trigger;
};

enum {
    MOST_WAKER_FRAMES = 64
};

/* The thread that a call waited for, and what that ran meanwhile. See waker.c. */
struct waker {
    const struct part *path; /* Where the call waited. */
    struct traced_thread thread;
    uint64_t wait; /* In nanoseconds, up to the release if the call was slow to get a CPU again. */
    uint64_t time; /* How much of the wait it spent in the innermost of these frames, or below. */
    const struct function *frames[MOST_WAKER_FRAMES]; /* The outermost comes first. */
    size_t frame_count;
};

/* The state of the question. */
struct latency {
    struct latency_options options;
    struct latency_basis basis;
    struct part_table parts;
    struct latency_sums sums;
    VEC(struct waker) wakers;
    struct arena arena;
};

extern const struct question_ops latency_question_ops;

/*
 * Takes sums that use the question's table of parts, as sums_take() does. A better fit of the name
 * replaces the rest.
 */
MUST_USE struct error *latency_add(struct latency *latency, struct latency_basis basis,
                                   struct latency_sums *sums);

/* Finds the threads that the slow calls of a recording waited for, in one more pass if any did. */
MUST_USE struct error *latency_find_wakers(struct latency *latency,
                                           const struct recording *recording,
                                           const struct pass_options *options,
                                           const struct switches *switches);

/*
 * Sets `result` to the latency or, if it has calls of several builds, to `joined`, in which those
 * add up by name. That borrows from the latency. The caller must destroy it even if this fails.
 */
MUST_USE struct error *latency_join_builds(const struct latency *latency,
                                           struct function_table *functions, struct latency *joined,
                                           const struct latency **result);

static inline bool latency_has_time(const struct latency *latency)
{
    return latency->basis.clock.kind != CLOCK_NONE;
}

/*
 * These are the question's `save` and `merge`.
 *
 * A part starts with the thread switches, if it is of the first shard. Only the merge can tell
 * whether a function that fits the name exactly ran anywhere, so a part then has one section for
 * each way that the name can fit. A section has the sums of the complete calls. That of a shard
 * also has the journal, and what was spent in each segment and in each call that a segment leaves
 * open.
 */
MUST_USE struct error *latency_part_write(void *state, const struct recording *recording,
                                          const struct pass_options *options,
                                          struct pass_totals *totals, struct text *out);
MUST_USE struct error *latency_part_merge(void *state, struct wire *shards, size_t count,
                                          struct function_table *functions);

#endif
