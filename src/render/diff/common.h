/* What the forms of a diff's answer share. */
#ifndef PTSCOPE_RENDER_DIFF_COMMON_H
#define PTSCOPE_RENDER_DIFF_COMMON_H

#include "analysis/diff/diff.h"
#include "render/answers.h"

/* Fails if a function is named that neither recording has. */
MUST_USE struct error *diff_expect_function(const struct diff *diff,
                                            struct function_table *functions);

/* Replaces what `names` held with a stack's names. Returns false if memory ran out. */
MUST_USE bool diff_stack_names(const struct diff_stack *stack, struct name_path *names);

/* Appends the sentences with which the text begins, one line each. */
void diff_write_verdict(const struct diff *diff, struct text *out);

/* Whether the lengths of the named function's calls are of one kind in both recordings. */
static inline bool diff_has_lengths(const struct diff *diff)
{
    return diff->has_time || (!totals_have_time(&diff->recordings[BEFORE].totals) &&
                              !totals_have_time(&diff->recordings[AFTER].totals));
}

#endif
