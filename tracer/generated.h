/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Saves code that a decoder could not find in a file. Valgrind translates a block before it first
 * runs, and again when a check at its start finds that it has changed; each time, the block's
 * bytes go to the recorder, dated between the trace before and the trace after.
 */
#ifndef PTSCOPE_TRACER_GENERATED_H
#define PTSCOPE_TRACER_GENERATED_H

#include "valgrind_core.h"

void generated_init(void);

/* For each block that is being translated, and so is about to run. */
void generated_save(Addr start, size_t size);

/* Has every block saved again when it next runs: a new process has a jitdump of its own. */
void generated_forget(void);

#endif
