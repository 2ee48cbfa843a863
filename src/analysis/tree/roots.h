/*
 * The frames that are found only when something returns to them.
 *
 * A format that is written in order of time must open those first. So a quick pass goes ahead of
 * the one that writes, and learns what each root of a stack will turn out to be.
 */
#ifndef PTSCOPE_ANALYSIS_TREE_ROOTS_H
#define PTSCOPE_ANALYSIS_TREE_ROOTS_H

#include "analysis/pass/pass.h"

struct root {
    uint32_t number; /* as a call event has it */
    uint32_t outer;  /* that of its own caller */
    uint32_t depth;  /* how many are known from here outwards, with this one */
    const struct function *function;
};

/* All zeros is empty. */
struct roots {
    VEC(struct root) list; /* by number */
    struct pass_totals totals;
};

/* `steps` are those that the later pass will ask for. Deinitialise the roots even after an error.
 */
MUST_USE struct error *roots_init(const struct recording *recording,
                                  const struct pass_options *options, uint32_t steps,
                                  struct roots *roots);

/* NULL if nothing ever returns to it. */
const struct root *roots_find(const struct roots *roots, uint32_t number);

void roots_deinit(struct roots *roots);

#endif
