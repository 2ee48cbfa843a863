/*
 * Matches the functions of different builds of one binary, which have only their names in common.
 */
#ifndef PTSCOPE_ANALYSIS_CORE_BUILDS_H
#define PTSCOPE_ANALYSIS_CORE_BUILDS_H

#include "analysis/core/function.h"

/* For each function, the one that stands for it in all the builds. */
struct build_match {
    const struct function **stand_ins; /* By a function's index. NULL if no two match. */
};

/*
 * Binaries with one file name count as builds of one another, and so do those that have a function
 * which fits `shared_name`, unless that is NULL. Namesakes within a build are matched in the order
 * of their addresses. Free `stand_ins` even if this fails.
 */
MUST_USE struct error *build_match_init(struct function_table *table, const char *shared_name,
                                        struct build_match *match);

/* The function may be NULL. */
static inline const struct function *stand_in_for(const struct build_match *match,
                                                  const struct function *function)
{
    return function && match->stand_ins ? match->stand_ins[function->index] : function;
}

/* Orders functions by their names in the source, without what a compiler appends to a clone. */
int source_name_compare(const struct function *a, const struct function *b);

/* Returns the length of that name. */
size_t source_name_length(const struct function *function);

#endif
