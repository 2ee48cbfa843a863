/*
 * Finds which functions ran, so that a name which means none of them gets a true error.
 *
 * The function table cannot say that. A worker scans a chunk before its seam is checked, so the
 * table also has the functions of guesses that were thrown away. The worker therefore only lists
 * the functions of a batch's ops, and they are marked once the pass has taken that batch.
 *
 * This is done only in a pass that watches functions, and only until one of those has run.
 */
#ifndef PTSCOPE_ANALYSIS_PASS_FUNCTION_RUNS_H
#define PTSCOPE_ANALYSIS_PASS_FUNCTION_RUNS_H

#include "analysis/stacks/stack_op.h"

typedef VEC(const struct function *) unmarked_functions;

struct function_runs {
    struct function_table *table;
    atomic_bool is_needed;
    atomic_bool has_any;          /* Some function has been marked. */
    atomic_size_t first_unmarked; /* No function of the table before this one awaits its mark. */
};

void function_runs_init(struct function_table *table, struct function_runs *runs);

/* Lists the functions of some ops that have no mark yet. Any thread may call it. */
MUST_USE struct error *function_runs_list(const struct function_runs *runs,
                                          const struct op_list *ops, unmarked_functions *unmarked);

/* Marks the list of a batch that is known to be right. Only the calling thread may call it. */
void function_runs_mark(struct function_runs *runs, const unmarked_functions *unmarked);

/* Ends the pass. If no watched function ran, this gathers more names to suggest. */
MUST_USE struct error *function_runs_finish(const struct function_runs *runs);

#endif
