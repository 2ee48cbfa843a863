/* The formats, and what their writers share. */
#ifndef PTSCOPE_EXPORT_FORMATS_H
#define PTSCOPE_EXPORT_FORMATS_H

#include "base/interner.h"
#include "base/text.h"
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

/*
 * Which binaries an export is about. The choice rests on paths and counts alone, so that a merge of
 * partial results makes the same one.
 */

/* For coverage: those that --binary names, or else all but the system's own. */
bool is_covered(const struct module *module, const struct export_options *options);

/* Refuses a --binary that names nothing that ran, and a trace in which nothing did. */
MUST_USE struct error *check_binaries(const struct counted *counted);

/* The busiest program, and rather one of the user's than of the system's. NULL if none ran. */
const struct counted_module *find_main_program(const struct counts *counts);

/* For a format that holds one binary: the one that --binary names, or else the main program. */
MUST_USE struct error *choose_binary(const struct counted *counted,
                                     const struct counted_module **chosen);

/* Numbers strings from 1 in the order that they come, for formats that spell each out once. */

/* All zeros is empty. */
struct numbering {
    struct interner strings;
    struct text scratch;
    bool failed; /* memory ran out */
};

struct numbered {
    uint64_t number;
    const char *new_text; /* the string as text_add_name() has it, but only the first time */
};

struct numbered numbering_add(struct numbering *numbering, const char *string);

void numbering_deinit(struct numbering *numbering);

#endif
