/*
 * Thins out the errors for a binary that cannot be found, as perf does.
 *
 * perf reports one error after it has learnt that the file is missing, and no more. It learns
 * that from an error; from printing a sample there, since it then looks for the instruction; or
 * from the mapping of a vdso, for whose word size it tries the process's files until one opens.
 */
#ifndef PTSCOPE_SAMPLES_MISSING_CODE_H
#define PTSCOPE_SAMPLES_MISSING_CODE_H

#include "base/map.h"
#include "pipeline/pipeline.h"

/* Both are sets of dsos. Start with all zeros. */
struct missing_code {
    struct map opened;
    struct map reported;
};

/* Takes each slice in order, and removes the steps of the errors that are not to be shown. */
MUST_USE struct error *missing_code_filter(struct missing_code *missing,
                                           const struct decode_setup *setup,
                                           const struct slice *slice);

void missing_code_deinit(struct missing_code *missing);

#endif
