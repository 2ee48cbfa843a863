/* Which nodes of a tree of calls are shown, and in what order. */
#ifndef PTSCOPE_RENDER_CALLS_SELECTION_H
#define PTSCOPE_RENDER_CALLS_SELECTION_H

#include "analysis/calls/calls_question.h"
#include "render/answers.h"

struct call_row {
    const struct folded_call *node;
    uint32_t depth;
    struct cost self; /* Its total, less that of all its callees. */
    /* Its callees that are not shown. Their `function` is NULL. */
    struct folded_call hidden;
};

struct call_rows {
    VEC(struct call_row) list; /* Each comes before its callees. */
    bool is_cut;               /* Some were left out only for lack of room. */
};

/*
 * Lists the nodes that the options select. If `room` is not 0, it keeps only the longest, so that
 * they fit so many lines with one more for each that hides callees.
 */
MUST_USE struct error *call_rows_init(const struct calls_question *question,
                                      const struct folded_tree *tree, size_t room,
                                      struct call_rows *rows);

/* Returns the error for a function that has no calls, or NULL. */
MUST_USE struct error *calls_expect_any(const struct calls_question *question,
                                        struct function_table *functions);

#endif
