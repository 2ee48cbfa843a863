/* The samples that a PEBS record in a piece stands for: one for each of its events. */
#ifndef PTSCOPE_ANALYSIS_CORE_PIECE_PEBS_H
#define PTSCOPE_ANALYSIS_CORE_PIECE_PEBS_H

#include "analysis/core/piece.h"

/* Where the record has no address, the sample has the step's. Where it has no time, that is 0. */
typedef struct error *pebs_visitor(void *context, const struct perf_sample *sample);

/* The mark's step must have STEP_PEBS. */
MUST_USE struct error *piece_visit_pebs(const struct piece *piece, const struct mark *mark,
                                        pebs_visitor *visit, void *context);

#endif
