/* The call tree of a recording, or of a shard of one, as a part of a partial result. */
#ifndef PTSCOPE_ANALYSIS_PROFILE_TREE_PART_H
#define PTSCOPE_ANALYSIS_PROFILE_TREE_PART_H

#include "analysis/core/wire.h"
#include "analysis/profile/profile.h"

/* Decodes the recording. `also` may be NULL, or a visitor of batches alone. */
MUST_USE struct error *tree_part_write(const struct recording *recording,
                                       const struct pass_options *options,
                                       const struct visitor *also, struct pass_totals *totals,
                                       struct text *out);

/* Reads one part from each shard of a recording, in order, and adds their stacks to the tree. */
MUST_USE struct error *tree_part_merge(struct wire *shards, size_t count, struct call_tree *tree);

/* The same for a profile. */
MUST_USE struct error *tree_part_merge_flat(struct wire *shards, size_t count,
                                            struct profile *profile);

#endif
