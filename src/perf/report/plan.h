/* A plan says what a report will count and show, given the options and what was recorded. */
#ifndef PTSCOPE_PERF_REPORT_PLAN_H
#define PTSCOPE_PERF_REPORT_PLAN_H

#include "perf/report/report.h"
#include "samples/synthesized.h"

struct report_plan {
    const struct report_options *options;
    struct sample_options samples; /* What makes up the totals. */
    struct selection shown;        /* Which of those samples get rows. It owns nothing. */
    struct decode_setup setup;
    struct synthesized_events made;

    struct key_list order;
    struct key_list columns;
    size_t max_stack;
    bool counts_branches;
    bool has_children;
    bool has_graphs;
    bool callers_first;
};

/* Deinitialise it even if this fails. It cannot move. */
MUST_USE struct error *report_plan_init(const struct recording *recording,
                                        const struct report_options *options, bool ignores_order,
                                        const struct notes *notes, struct report_plan *plan);

void report_plan_deinit(struct report_plan *plan);

/* The events are numbered: the file's, then one for each kind of synthesized sample. */
static inline size_t plan_event_count(const struct report_plan *plan)
{
    return plan->setup.recording->file->event_count + SAMPLE_SYNTHESIZED_KINDS;
}

static inline const struct perf_event *plan_event(const struct report_plan *plan, size_t number)
{
    const struct perf_file *file = plan->setup.recording->file;
    return number < file->event_count ? &file->events[number]
                                      : &plan->made.events[number - file->event_count];
}

/* Returns the one name that the selection leaves in a column, which is then dropped, or NULL. */
const char *plan_sole_value(const struct report_plan *plan, enum report_key key);

#endif
