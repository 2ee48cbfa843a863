/*
 * Which binaries an export is about. The choice rests on paths and counts alone, so that a merge of
 * partial results makes the same one.
 */
#ifndef PTSCOPE_EXPORT_BINARIES_H
#define PTSCOPE_EXPORT_BINARIES_H

#include "export/export.h"

/* For coverage: those that --binary names, or else all but the system's own. */
bool is_covered(const struct module *module, const struct export_options *options);

/* Refuses a --binary that names nothing that ran, and a trace in which nothing did. */
MUST_USE struct error *check_binaries(const struct counted *counted);

/* The busiest program, and rather one of the user's than of the system's. NULL if none ran. */
const struct counted_module *find_main_program(const struct counts *counts);

/* For a format that holds one binary: the one that --binary names, or else the main program. */
MUST_USE struct error *choose_binary(const struct counted *counted,
                                     const struct counted_module **chosen);

#endif
