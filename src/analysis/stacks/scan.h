/* Finds the ops of a batch. It needs nothing from any other batch. */
#ifndef PTSCOPE_ANALYSIS_STACKS_SCAN_H
#define PTSCOPE_ANALYSIS_STACKS_SCAN_H

#include "analysis/stacks/sites.h"
#include "analysis/stacks/stack_op.h"

/* Replaces what the list held. Steps of the given kinds, and errors, become ops too. */
MUST_USE struct error *scan_batch(const struct batch_view *view, uint32_t steps,
                                  struct site_table *sites, struct op_list *list);

void op_list_deinit(struct op_list *list);

#endif
