/* One worker's totals: a tally for each distinct thread, place and call chain. */
#ifndef PTSCOPE_PERF_REPORT_FOLD_H
#define PTSCOPE_PERF_REPORT_FOLD_H

#include "base/interner.h"
#include "perf/report/plan.h"

/* A symbol or, where there is none or source lines are wanted, one address. */
struct site {
    const char *dso_title; /* these two are the table's, once it has met the site */
    const char *line_title;
    struct tally *recent; /* the last with this site as its own, and no chain */
    struct site *twin;    /* in the fold that absorbs this one */

    struct dso *dso; /* the key starts here; NULL if nothing is mapped */
    const struct symbol *symbol;
    uint64_t address; /* these two are 0 for a whole symbol */
    uint64_t offset;
    uint64_t level; /* perf's letter for the privilege: '.', 'k' or 'H' */
};

struct tally_key {
    const char *comm;
    struct site *own;    /* of a branch, its target */
    struct site *source; /* NULL but for a branch */
    int32_t pid;
    int32_t tid;
    uint32_t serial;
    int32_t cpu; /* 0 unless it is a key */
    uint32_t event;
    uint16_t cycles;
    uint8_t prediction;
    bool is_hidden; /* it counts in the total, but in no row */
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
    struct site *frames[]; /* in the order that graphs show them */
};

struct fold;

/* NULL if memory ran out. */
struct fold *fold_create(const struct report_plan *plan);

/* Accepts NULL. */
void fold_destroy(struct fold *fold);

MUST_USE struct error *fold_add(struct fold *fold, const struct sample_list *list);

/* Adds the other's totals, and destroys it. */
MUST_USE struct error *fold_absorb(struct fold *fold, struct fold *other);

/* Each object is a `struct tally`. */
const struct interner *fold_tallies(const struct fold *fold);

uint64_t fold_errors(const struct fold *fold);

/* Each worker meets most call chains, so their folds are united before any row is made. */

/* Any may be NULL. Leaves all their totals in the first, and NULL for each that it destroyed. */
MUST_USE struct error *folds_unite(struct fold **folds, unsigned count);

#endif
