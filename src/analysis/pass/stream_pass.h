/*
 * A pass over a recording's streams, for questions that need neither call stacks nor an order
 * among streams. Unlike a pass, it also takes a recording without branches.
 *
 * Workers decode a few streams at a time. The calling thread is given each stream's batches in
 * order, mingled with those of others in a way that must not reach any result.
 */
#ifndef PTSCOPE_ANALYSIS_PASS_STREAM_PASS_H
#define PTSCOPE_ANALYSIS_PASS_STREAM_PASS_H

#include "analysis/pass/pass.h"

struct stream_visitor {
    void *context;
    struct error *(*batch)(void *context, const struct batch_view *view);
};

/* Leaves out the streams of CPUs that are not selected. Adds all but instructions and gaps. */
MUST_USE struct error *stream_pass(const struct decode_setup *setup,
                                   const struct pass_options *options,
                                   const struct stream_visitor *visitor,
                                   struct pass_totals *totals);

static inline size_t batch_stream_index(const struct batch_view *view)
{
    return (size_t)(view->stream - view->setup->recording->streams);
}

/* Like mark_is_selected(), where the decoder was not told of the selected times. */
bool stream_pass_selects(const struct batch_view *view, const struct mark *mark);

#endif
