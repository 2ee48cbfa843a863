#ifndef PTSCOPE_PERF_REPORT_PRINT_H
#define PTSCOPE_PERF_REPORT_PRINT_H

#include "perf/report/table.h"

/* Writes what `out` holds, and then a sorted table. Leaves `out` empty. */
MUST_USE struct error *print_table(struct text *out, const struct table *table, int fd);

#endif
