/*
 * A pass over a recording's streams, for questions that need neither call stacks nor an order
 * among streams. Unlike a survey, it also takes a recording without branches.
 *
 * Workers decode a few streams at a time. The calling thread is given each stream's pieces in
 * order, mingled with those of others in a way that must not reach any result.
 */
#ifndef PTSCOPE_ANALYSIS_PASS_STREAM_PASS_H
#define PTSCOPE_ANALYSIS_PASS_STREAM_PASS_H

#include "analysis/pass/survey.h"

struct stream_visitor {
    void *context;
    struct error *(*piece)(void *context, const struct piece *piece);
};

/* Leaves out the streams of CPUs that are not selected. Adds all but instructions and gaps. */
MUST_USE struct error *stream_pass(const struct decode_setup *setup,
                                   const struct survey_options *options,
                                   const struct stream_visitor *visitor,
                                   struct survey_totals *totals);

static inline size_t piece_stream_index(const struct piece *piece)
{
    return (size_t)(piece->stream - piece->setup->recording->streams);
}

/* Like piece_selects(), where the decoder was not told of the selected times. */
bool stream_pass_selects(const struct piece *piece, const struct mark *mark);

#endif
