/*
 * The calls in a recording, or in a shard of one, as a part of a partial result.
 *
 * A part has the thread switches, if it is the first shard, and then a *reading* for each fit of
 * the name, since only the merge can tell whether a function that fits exactly ran anywhere. A
 * reading has the whole calls as sums. That of a shard also has the journal, and what was spent in
 * each segment and in each call that a segment leaves open. The merge replays the journals to a
 * watcher.
 */
#ifndef PTSCOPE_ANALYSIS_LATENCY_LATENCY_PART_H
#define PTSCOPE_ANALYSIS_LATENCY_LATENCY_PART_H

#include "analysis/core/wire.h"
#include "analysis/latency/latency.h"

/* Decodes the recording. */
MUST_USE struct error *latency_part_write(const struct latency_options *asked,
                                          const struct recording *recording,
                                          const struct pass_options *options,
                                          struct pass_totals *totals, struct text *out);

/* Reads one part from each shard of a recording, in order, and adds their calls. */
MUST_USE struct error *latency_part_merge(const struct wire *shards, size_t count,
                                          struct function_table *functions,
                                          struct latency *latency);

#endif
