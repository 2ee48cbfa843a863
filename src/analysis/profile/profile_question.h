/* What `ptscope profile` asks, and the rows of its tables. */
#ifndef PTSCOPE_ANALYSIS_PROFILE_PROFILE_QUESTION_H
#define PTSCOPE_ANALYSIS_PROFILE_PROFILE_QUESTION_H

#include "analysis/pass/question.h"
#include "analysis/profile/aggregates.h"

/* The values of these two are stored in partial results. */
enum profile_view {
    BY_FUNCTION,
    BY_DSO,
    BY_THREAD,
    BY_LINE,
    CALLERS_OF,
    CALLEES_OF,
};

enum profile_order {
    ORDER_SELF,
    ORDER_TOTAL,
    ORDER_CALLS,
    ORDER_TIME,
    ORDER_TOTAL_TIME,
};

/* A row of a table. The fields that its view does not tell apart are NULL. */
struct profile_row {
    const struct function *function;
    const struct function *other; /* The caller or the callee. NULL below the bottom of a stack. */
    const struct module *module;
    const struct traced_thread *thread;
    const char *file; /* It is untrusted. */
    uint32_t line;
    struct tally_sum sum;
    uint64_t rank;
};

struct profile_rows {
    VEC(struct profile_row) list;
};

struct profile_query {
    const struct profile *profile;
    const struct counts *counts; /* BY_LINE needs these, with lines and time. */
    enum profile_view view;
    enum profile_order order;
    bool shows_inlined;
    struct function_table *functions;
    const char *function; /* As typed, for CALLERS_OF and CALLEES_OF. */
    uint64_t limit;       /* The most rows to show, or 0 for all. */
};

struct profile_question {
    struct profile_query query; /* Whoever renders the answer sets `functions`, in a copy. */
    bool has_limit;
    struct aggregates sums;
};

extern const struct question_ops profile_question_ops;

/* Lists all rows of `view`, which need not be the query's. Free them even if this fails. */
MUST_USE struct error *profile_rows_init(const struct profile_query *query, enum profile_view view,
                                         struct profile_rows *rows);

static inline size_t profile_rows_shown(const struct profile_query *query,
                                        const struct profile_rows *rows)
{
    return query->limit ? MIN(query->limit, rows->list.count) : rows->list.count;
}

#endif
