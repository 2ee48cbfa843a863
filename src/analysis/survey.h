/*
 * A survey: one pass over a recording, on all workers and in bounded memory, for a visitor that
 * folds what it sees into one accumulator for each worker.
 *
 * Each piece is scanned for calls and returns on a worker, which pairs those that match. The
 * calling thread replays the few that are left, in order of time, and so knows every stack where
 * a piece begins. A worker then gives the piece's events to the visitor.
 */
#ifndef PTSCOPE_ANALYSIS_SURVEY_H
#define PTSCOPE_ANALYSIS_SURVEY_H

#include "analysis/stacks/moves.h"
#include "replay/replay.h"

/* Part `index`, from 0, of `count`. All zeros is the whole. */
struct shard {
    unsigned index;
    unsigned count;
};

struct progress {
    void (*report)(void *context, uint64_t done, uint64_t total); /* often; or NULL */
    void *context;
};

struct survey_options {
    const struct selection *selection; /* of times, CPUs and threads */
    struct pt_settings settings;
    struct replay_options replay;
    struct shard shard;
    struct progress progress;
    const struct notes *notes;
    struct function_table *functions;
    const struct known_stack *stacks; /* as they stand where the selected time begins; or NULL */
    size_t stack_count;
};

/* Some of a piece's moves. Those that the resolver has not decided are whole calls. */
struct paired_moves {
    const struct move_list *list;
    uint32_t first;
    uint32_t end;
    struct cost reached; /* in the piece, up to which all that was spent has been told */
    struct cost base;    /* added to a move's moment, gives the stack's */
};

/* Any function may be NULL. A worker is in one at a time, and an error ends the survey. */
struct visitor {
    void *context;
    /* Before the piece's events, and on the same worker. */
    struct error *(*piece)(void *context, unsigned worker, const struct piece *piece);
    /* A piece's events come in order, with no other piece's in between. */
    struct error *(*event)(void *context, unsigned worker, const struct call_event *event);
    /* The kinds of step to put in the batches and among the events, beside errors. */
    uint32_t steps;
    /*
     * Everything goes to worker 0, in order of time and then of stream, so the events of several
     * pieces mingle. That order is the same in every run. Only decoding is then parallel.
     */
    bool in_order;
    /* If set, a shard's events are those of its segments; this gets the rest (shard/journal.h). */
    struct text *journal;
    /*
     * A short cut for sums, which takes the place of the events of nearly all calls, and of every
     * step. The stack is that of the last event, and is again at the end. It moves `reached` on.
     */
    struct error *(*pairs)(void *context, unsigned worker, struct paired_moves *moves);
};

/* What every answer says of its ground. */
struct survey_totals {
    uint64_t instructions;
    uint64_t gaps;       /* trace errors, and places where the kernel lost trace */
    uint64_t first_time; /* both 0 without timestamps */
    uint64_t last_time;
    bool time_is_modelled;
    struct feed_counts counts;
};

/* What to say if there are no instructions. */
#define NOTHING_RAN "nothing ran in the trace, or in the part that the options select"

void survey_totals_add(struct survey_totals *totals, const struct survey_totals *more);

/* It must have Intel PT. */
bool recording_has_every_branch(const struct recording *recording);

/* These refuse a recording without Intel PT, or without every branch, as a survey does. */
MUST_USE struct error *survey_expect_trace(const struct recording *recording);
MUST_USE struct error *survey_expect_branches(const struct recording *recording);

/* Adds to `totals`. Refuses a trace without branches, unless the visitor asks for steps. */
MUST_USE struct error *survey(const struct recording *recording,
                              const struct survey_options *options, const struct visitor *visitor,
                              struct survey_totals *totals);

#endif
