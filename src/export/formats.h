/* The formats, and what their writers share. */
#ifndef PTSCOPE_EXPORT_FORMATS_H
#define PTSCOPE_EXPORT_FORMATS_H

#include "export/export.h"

extern const struct export_format autofdo_format;
extern const struct export_format bolt_format;
extern const struct export_format callgrind_format;
extern const struct export_format chrome_format;
extern const struct export_format folded_format;
extern const struct export_format lcov_format;
extern const struct export_format perfetto_format;
extern const struct export_format pprof_format;
extern const struct export_format sqlite_format;

/*
 * By a function's index, the instruction at its entry, or else the first that was counted, or else
 * NULL. The caller frees the array, which is NULL if memory ran out.
 */
const struct instruction_count **find_function_heads(const struct counted *counted);

#endif
