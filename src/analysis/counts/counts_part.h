/* The counts of a recording, or of a shard of one, as a block in a part of a partial result. */
#ifndef PTSCOPE_ANALYSIS_COUNTS_COUNTS_PART_H
#define PTSCOPE_ANALYSIS_COUNTS_COUNTS_PART_H

#include "analysis/core/wire.h"
#include "analysis/counts/counts.h"

/* Leaves the counts empty, for the next recording. */
void counts_part_write(struct counts *counts, struct text *out);

/* Reads one block from each shard of a recording, and adds them to the counts. */
MUST_USE struct error *counts_part_merge(struct wire *shards, size_t count, struct counts *counts);

#endif
