/* Folded stacks with two weights, `a;b;c BEFORE AFTER`, for a differential flame graph. */
#ifndef PTSCOPE_EXPORT_FOLDED_DIFF_H
#define PTSCOPE_EXPORT_FOLDED_DIFF_H

#include "render/answers.h"

/* It takes the state of the `diff` question. */
answer_writer diff_write_folded;

#endif
