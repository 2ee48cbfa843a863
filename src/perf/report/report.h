/*
 * Totals of a recording's samples, as `perf report --stdio` prints them.
 *
 * Each worker folds its samples into tallies, one for each distinct thread, place and call chain
 * (fold.h). The tallies, which are far fewer, are then added up into rows (table.h). Sums do not
 * depend on their order, and every tie is broken by content, so the workers never show in the text.
 */
#ifndef PTSCOPE_PERF_REPORT_REPORT_H
#define PTSCOPE_PERF_REPORT_REPORT_H

#include "perf/report/graph_style.h"
#include "perf/report/keys.h"
#include "samples/replay.h"

enum report_switch {
    SWITCH_AUTOMATIC,
    SWITCH_OFF,
    SWITCH_ON,
};

struct report_options {
    struct sample_options samples;
    struct pipeline_options pipeline;
    struct pt_settings settings;

    struct key_choice sort;
    struct key_choice fields;
    struct graph_style graph;
    enum report_switch graphs;   /* automatic: where there are call chains */
    enum report_switch branches; /* automatic: where there are stacks of last branches */
    enum report_switch groups;   /* automatic: as recorded; on: all in one if there are none */
    unsigned max_stack;
    double least_percent;
    const char *separator; /* NULL for aligned columns */
    const char *times;     /* as typed, for the heading */
    bool has_children;     /* where there are call chains */
    bool shows_samples;
    bool shows_period;
    bool hides_unresolved;
    bool percent_of_selected; /* else what is left out by thread or place counts in the total */
    bool is_quiet;
};

MUST_USE struct error *report_write(const struct recording *recording,
                                    const struct report_options *options, const struct notes *notes,
                                    int fd, struct seam_counts *counts);

#endif
