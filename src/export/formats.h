/* The formats, and what their writers share. */
#ifndef PTSCOPE_EXPORT_FORMATS_H
#define PTSCOPE_EXPORT_FORMATS_H

#include "base/map.h"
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

/* Returns, by each function's index, the instruction at its entry, or else its first that was
 * counted, or else NULL. The caller frees the array, which is NULL if memory ran out. */
const struct instruction_count **find_function_heads(const struct counted *counted);

/* Whether coverage is about a binary: --binary names it or, without that, it is not the system's.
 * Like the choices below, this rests on paths and counts alone, so a merge makes the same one. */
bool is_covered(const struct module *module, const struct export_options *options);

/* Refuses a --binary that names nothing that ran, and a trace in which nothing did. */
MUST_USE struct error *check_binaries(const struct counted *counted);

/* Returns the busiest program, preferring the user's to the system's, or NULL if none ran. */
const struct counted_module *find_main_program(const struct counts *counts);

/* Chooses for a format that holds one binary: that of --binary, or else the main program. */
MUST_USE struct error *choose_binary(const struct counted *counted,
                                     const struct counted_module **chosen);

/* Numbers strings from 1 as they come, for formats that spell each out once. All zeros is empty. */
struct numbering {
    struct interner strings;
    struct text scratch;
    bool failed; /* Memory ran out. */
};

struct numbered {
    uint64_t number;
    const char *new_text; /* The escaped string the first time, and NULL after that. */
};

struct numbered numbering_add(struct numbering *numbering, const char *string);

void numbering_deinit(struct numbering *numbering);

#endif
