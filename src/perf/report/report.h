/*
 * Totals of a recording's samples, as `perf report --stdio` prints them.
 *
 * Each worker folds its samples into tallies, one for each distinct thread, place and call chain
 * (fold.h). The tallies, which are far fewer, are then added up into rows (table.h). Sums do not
 * depend on their order, and every tie is broken by content, so the workers never show in the text.
 */
#ifndef PTSCOPE_PERF_REPORT_REPORT_H
#define PTSCOPE_PERF_REPORT_REPORT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "base/text.h"
#include "machine/recording.h"
#include "samples/replay.h"

/* What a report can sort by and show. */

enum report_key {
    KEY_CHILDREN,
    KEY_OVERHEAD,
    KEY_SAMPLES,
    KEY_PERIOD,
    KEY_LAST_TOTAL = KEY_PERIOD,

    KEY_COMM,
    KEY_THREAD,
    KEY_CPU,
    KEY_DSO,
    KEY_SYMBOL,
    KEY_SOURCE_LINE,
    KEY_IPC, /* An empty column that perf adds after the word "symbol". */

    KEY_DSO_FROM,
    KEY_FIRST_OF_BRANCH = KEY_DSO_FROM,
    KEY_DSO_TO,
    KEY_SYMBOL_FROM,
    KEY_SYMBOL_TO,
    KEY_MISPREDICT,
    KEY_CYCLES,
    KEY_COUNT
};

/* A list has each key at most once. All zeros is an empty list. */
struct key_list {
    enum report_key keys[KEY_COUNT];
    size_t count;
    unsigned members; /* A bit for each key. */
};

/* The value of --sort or --fields. All zeros is none. */
struct key_choice {
    struct key_list list;
    bool extends; /* It began with '+', and so follows the default keys. */
};

static inline bool key_list_has(const struct key_list *list, enum report_key key)
{
    return list->members >> key & 1;
}

void key_list_add(struct key_list *list, enum report_key key);
void key_list_add_all(struct key_list *list, const struct key_list *more);

/* As in perf, any start of a key's name will do. */
MUST_USE struct error *key_choice_parse(const char *text, struct key_choice *choice);

const char *key_name(enum report_key key);
const char *key_title(enum report_key key);

/* perf report's -g option: how to show call chains. */

#define GRAPH_DEFAULT_LEAST_PERCENT 0.5

struct graph_style {
    enum {
        GRAPH_ABSOLUTE,
        GRAPH_FRACTAL, /* Each percentage is of the branch above. */
        GRAPH_FLAT,
        GRAPH_FOLDED,
        GRAPH_NONE,
    } shape;
    enum {
        ORDER_AUTOMATIC,
        ORDER_CALLER, /* The outermost frame comes first. */
        ORDER_CALLEE,
    } order;
    enum {
        VALUE_PERCENT,
        VALUE_PERIOD,
        VALUE_COUNT,
    } value;
    double least_percent;
    uint64_t most_branches; /* It is 0 for no limit. */
};

/* Changes what the words and numbers name, and leaves the rest. */
MUST_USE struct error *graph_style_parse(const char *text, struct graph_style *style);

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
    enum report_switch graphs;   /* Automatic means where there are call chains. */
    enum report_switch branches; /* Automatic means where there are last branches. */
    enum report_switch groups;   /* Automatic means as recorded. On makes one if there is none. */
    unsigned max_stack;
    double least_percent;
    const char *separator; /* NULL for aligned columns. */
    const char *times;     /* As typed, for the heading. */
    bool has_children;     /* It applies only where there are call chains. */
    bool shows_samples;
    bool shows_period;
    bool hides_unresolved;
    bool percent_of_selected; /* If not, the total also has other threads and places. */
    bool is_quiet;
};

MUST_USE struct error *report_write(const struct recording *recording,
                                    const struct report_options *options, const struct notes *notes,
                                    int fd, struct seam_counts *counts);

/* Appends the text of `perf report --stats`: the records by type, and the samples by event. */
MUST_USE struct error *stats_write(struct text *out, const struct recording *recording);

uint64_t count_lost_samples(const struct perf_file *file);

#endif
