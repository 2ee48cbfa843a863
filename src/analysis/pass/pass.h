/*
 * A pass: one pass over a recording, on all workers and in bounded memory, for a visitor that
 * folds what it sees into one accumulator for each worker.
 *
 * Each batch is scanned for calls and returns on a worker, which pairs those that match. The
 * calling thread replays the few that are left, in order of time, and so knows every stack where
 * a batch begins. A worker then gives the batch's events to the visitor.
 */
#ifndef PTSCOPE_ANALYSIS_PASS_PASS_H
#define PTSCOPE_ANALYSIS_PASS_PASS_H

#include "analysis/stacks/visitor.h"
#include "samples/replay.h"

/* Part `index`, from 0, of `count`. All zeros is the whole. */
struct shard {
    unsigned index;
    unsigned count;
};

struct progress {
    void (*report)(void *context, uint64_t done, uint64_t total); /* often; or NULL */
    void *context;
};

struct pass_options {
    const struct selection *selection; /* of times, CPUs and threads */
    struct pt_settings settings;
    struct pipeline_options pipeline;
    struct shard shard;
    struct progress progress;
    const struct notes *notes;
    struct function_table *functions;
    const struct known_stack *stacks; /* as they stand where the selected time begins; or NULL */
    size_t stack_count;
};

/* What every answer says of its ground. */
struct pass_totals {
    uint64_t instructions;
    uint64_t gaps;       /* trace errors, and places where the kernel lost trace */
    uint64_t first_time; /* both 0 without timestamps */
    uint64_t last_time;
    bool time_is_modelled;
    struct seam_counts counts;
};

/* What to say if there are no instructions. */
#define NOTHING_RAN "nothing ran in the trace, or in the part that the options select"

void pass_totals_add(struct pass_totals *totals, const struct pass_totals *more);

/* It must have Intel PT. */
bool recording_has_every_branch(const struct recording *recording);

/* These refuse a recording without Intel PT, or without every branch, as a pass does. */
MUST_USE struct error *pass_expect_trace(const struct recording *recording);
MUST_USE struct error *pass_expect_branches(const struct recording *recording);

/* Adds to `totals`. Refuses a trace without branches, unless the visitor asks for steps. */
MUST_USE struct error *pass_run(const struct recording *recording,
                                const struct pass_options *options, const struct visitor *visitor,
                                struct pass_totals *totals);

#endif
