/* Finds the moves of a piece. It needs nothing from any other piece. */
#ifndef PTSCOPE_ANALYSIS_STACKS_SCAN_H
#define PTSCOPE_ANALYSIS_STACKS_SCAN_H

#include "analysis/stacks/moves.h"
#include "analysis/stacks/sites.h"

/* Replaces what the list held. Steps of the given kinds, and errors, become moves too. */
MUST_USE struct error *scan_piece(const struct piece *piece, uint32_t steps,
                                  struct site_table *sites, struct move_list *list);

void move_list_deinit(struct move_list *list);

#endif
