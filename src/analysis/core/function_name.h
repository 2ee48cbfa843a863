/*
 * Finds the functions that a user means by a name, which may come after "DSO:".
 *
 * A name fits loosely if it only lacks outer scopes, template arguments or a symbol version, or has
 * parameters. The user means those that fit best. A compiler's clone, such as NAME.isra.0, fits as
 * NAME does. So do the C library's variants for each kind of CPU, the offset of its entry, as
 * 0x1234, and while its recording is open, any alias.
 */
#ifndef PTSCOPE_ANALYSIS_CORE_FUNCTION_NAME_H
#define PTSCOPE_ANALYSIS_CORE_FUNCTION_NAME_H

#include "analysis/core/function.h"

/* Partial results hold the values. */
enum name_fit {
    FIT_NONE,
    FIT_LOOSE,
    FIT_EXACT,
};

enum name_fit function_fit(const struct function *function, const char *typed);

/* The best fit among the table's functions. If none fits, an error that has the nearest names. */
MUST_USE struct error *function_best_fit(struct function_table *table, const char *typed,
                                         enum name_fit *fit);

#endif
