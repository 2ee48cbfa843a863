/*
 * Which part of a recording a shard has: one stretch of time, on every stream.
 *
 * The stretches are cut so that each has about as many bytes of trace. A trace without timestamps
 * is cut between its streams.
 */
#ifndef PTSCOPE_ANALYSIS_PASS_BOUNDS_H
#define PTSCOPE_ANALYSIS_PASS_BOUNDS_H

#include "analysis/pass/pass.h"

/* Sets the batch's two horizons. */
MUST_USE struct error *shard_find_bounds(struct shard shard, struct batch_view *view);

/* Where to start decoding, to be in step with a whole run when the shard begins; or NO_OFFSET. */
uint64_t shard_find_start(const struct batch_view *view, const struct stream *stream);

#endif
