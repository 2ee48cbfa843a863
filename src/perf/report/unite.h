/* Each worker meets most call chains, so their folds are united before any row is made. */
#ifndef PTSCOPE_PERF_REPORT_UNITE_H
#define PTSCOPE_PERF_REPORT_UNITE_H

#include "perf/report/fold.h"

/* Any may be NULL. Leaves all their totals in the first, and NULL for each that it destroyed. */
MUST_USE struct error *folds_unite(struct fold **folds, unsigned count);

#endif
