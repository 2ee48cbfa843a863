/* One worker's totals: a tally for each distinct thread, place and call chain. */
#ifndef PTSCOPE_PERF_REPORT_FOLD_H
#define PTSCOPE_PERF_REPORT_FOLD_H

#include "base/map.h"
#include "perf/report/plan.h"

/* A symbol or, where there is none or source lines are wanted, one address. */
struct site {
    const char *dso_title; /* The table sets these two once it has met the site. */
    const char *line_title;
    struct row *row; /* The last row that the site has been in, and that row's table. */
    const struct table *row_table;
    struct tally *recent; /* The last tally at this site that has no chain. */
    struct site *twin;    /* The same site in the fold that absorbs this one. */

    struct dso *dso; /* The key starts here. It is NULL if nothing is mapped. */
    const struct symbol *symbol;
    uint64_t address; /* These two are 0 for a whole symbol. */
    uint64_t offset;
    uint64_t level; /* perf's letter for the privilege: '.', 'k' or 'H'. */
};

struct tally_key {
    const char *comm;
    struct site *own;    /* The sample's site. For a branch, that is its target. */
    struct site *source; /* NULL except for a branch. */
    int32_t pid;
    int32_t tid;
    uint32_t serial;
    int32_t cpu; /* It is 0 unless the report sorts by it. */
    uint32_t event;
    uint16_t cycles;
    uint8_t prediction;
    bool is_hidden; /* It counts in the total, but in no row. */
};

enum prediction {
    PREDICTION_UNKNOWN,
    PREDICTION_RIGHT,
    PREDICTION_WRONG,
};

struct tally {
    uint64_t samples;
    uint64_t period;
    uint64_t first_time;
    size_t depth;
    struct tally_key key;
    struct site *frames[]; /* In the order that graphs show them. */
};

struct fold;

/* Returns NULL if memory ran out. */
struct fold *fold_create(const struct report_plan *plan);

void fold_destroy(struct fold *fold);

MUST_USE struct error *fold_add(struct fold *fold, const struct sample_list *list);

/* Adds the other's totals, and destroys it. */
MUST_USE struct error *fold_absorb(struct fold *fold, struct fold *other);

/* Each object is a `struct tally`. */
const struct interner *fold_tallies(const struct fold *fold);

uint64_t fold_errors(const struct fold *fold);

/* Unites the workers' folds, since each meets most call chains. Any may be NULL. All totals end up
 * in the first, and each fold that was destroyed becomes NULL. */
MUST_USE struct error *folds_unite(struct fold **folds, unsigned count);

#endif
