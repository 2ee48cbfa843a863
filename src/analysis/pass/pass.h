/*
 * The two passes that an analysis can make over a recording. Both run on the pipeline's driver, on
 * all workers and in bounded memory.
 *
 * pass_run() knows the call stacks. A worker scans each batch for calls and returns, and pairs
 * those that match. The calling thread resolves the few that are left, in order of time, and so
 * knows every stack. Another worker then gives the batch's events to the analysis's visitor, which
 * adds them to an accumulator of that worker's own.
 *
 * pass_run_streams() is for an analysis that needs neither stacks nor an order among streams.
 */
#ifndef PTSCOPE_ANALYSIS_PASS_PASS_H
#define PTSCOPE_ANALYSIS_PASS_PASS_H

#include "analysis/stacks/visitor.h"
#include "pipeline/pipeline.h"

/* Part number `index`, counted from 0, of `count` parts. All zeros means the whole recording. */
struct shard {
    unsigned index;
    unsigned count;
};

struct progress {
    void (*report)(void *context, uint64_t done, uint64_t total); /* Called often. May be NULL. */
    void *context;
};

/* A reason to give up a pass, such as Ctrl-C, or a client that no longer waits for the answer. */
struct interruption {
    bool (*has_come)(void *context); /* It may be NULL. */
    void *context;
};

/* Fails with EINTR once the interruption has come. */
MUST_USE struct error *interruption_check(struct interruption interruption);

struct pass_options {
    const struct selection *selection; /* Only its times, CPUs and threads apply. */
    struct pt_settings settings;
    struct pipeline_options pipeline;
    struct shard shard;
    struct progress progress;
    struct interruption interruption; /* The calling thread checks it before each batch. */
    const struct notes *notes;
    struct function_table *functions;
    /* The stacks where the selected time begins, if an earlier pass has found them. */
    const struct known_stack *stacks;
    size_t stack_count;
    /* If the recording is an excerpt of another, this is the other. Otherwise it is NULL. */
    const struct recording *whole;
};

/* What every answer says about the trace that it was made from. */
struct pass_totals {
    uint64_t instructions;
    uint64_t gaps;       /* Counts the places where trace is missing or cannot be decoded. */
    uint64_t first_time; /* Both times are 0 if the trace has no timestamps. */
    uint64_t last_time;
    uint64_t paused; /* The nanoseconds that the software tracer took for itself. */
    bool time_is_modelled;
    bool is_from_tracer; /* The software source measured the time, and so slowed the program. */
    struct seam_counts counts;
};

/* What to say if there are no instructions. */
#define NOTHING_RAN "nothing ran in the trace, or in the part that the options select"

void pass_totals_add(struct pass_totals *totals, const struct pass_totals *more);

/* Adds what is known only once a pass has ended: its seams, and where its time is from. */
void pass_totals_finish(struct pass_totals *totals, const struct recording *recording,
                        const struct batch_source *source);

/* The recording must have an Intel PT event. */
bool recording_has_every_branch(const struct recording *recording);

/* These return the error that a pass gives for a recording without a trace, or without branches. */
MUST_USE struct error *pass_expect_trace(const struct recording *recording);
MUST_USE struct error *pass_expect_branches(const struct recording *recording);

/* Adds to `totals`. A trace that lacks branches is refused, unless the visitor asks for steps. */
MUST_USE struct error *pass_run(const struct recording *recording,
                                const struct pass_options *options, const struct visitor *visitor,
                                struct pass_totals *totals);

struct stream_visitor {
    void *context;
    struct error *(*batch)(void *context, const struct batch_view *view);
};

/*
 * Visits each stream's batches in order, on the calling thread. A few streams take turns, in a way
 * that must not affect any result. Streams of CPUs that are not selected are left out. The caller
 * must count the instructions and the gaps, and this adds the rest of the totals.
 */
MUST_USE struct error *pass_run_streams(const struct decode_setup *setup,
                                        const struct pass_options *options,
                                        const struct stream_visitor *visitor,
                                        struct pass_totals *totals);

/* Like mark_is_selected(), for pass_run_streams(), whose decoder does not know the selection. */
bool stream_pass_selects(const struct batch_view *view, const struct mark *mark);

/*
 * A shard is one interval of time on every stream. The intervals are cut so that each has about as
 * many bytes of trace. A trace without timestamps is cut between its streams instead. This sets the
 * view's `shard_start` and `shard_end`.
 */
MUST_USE struct error *shard_find_bounds(struct shard shard, struct batch_view *view);

/*
 * Returns an offset from which a decoder reaches the shard's start in the same state as one that
 * decoded the whole stream, or NO_OFFSET if the shard has nothing of the stream.
 */
uint64_t shard_find_start(const struct batch_view *view, const struct stream *stream);

#endif
