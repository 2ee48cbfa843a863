/*
 * A row's call chains, as a tree or a list.
 *
 * No tree is built. Once the chains are sorted, each node is a range of them, and its branches are
 * the ranges that agree on the next frame. Only the nodes that are shown are ever visited.
 */
#ifndef PTSCOPE_PERF_REPORT_GRAPH_H
#define PTSCOPE_PERF_REPORT_GRAPH_H

#include "perf/report/table.h"

/* Reorders the row's chains. */
void write_graph(struct text *out, const struct table *table, struct row *row);

#endif
